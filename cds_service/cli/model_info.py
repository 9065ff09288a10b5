"""The models commands."""

from pathlib import Path

import click

from cds_service import config
from cds_service.assess import Assessor
from cds_service.cli.report import printable, wrapped
from cds_service.errors import BadInput
from cds_service.terminology.tables import suggestion
from cds_service.web.models.attributes import source_attributes


def print_list(config_file: Path | None) -> None:
    assessor = Assessor(config.load(config_file))
    for name in dict.fromkeys([*assessor.config.models, *assessor.models]):
        if model := assessor.models.get(name):
            spec = model.spec
            state = "active" if name in assessor.config.models else "inactive"
            about = f"{spec.name}: {spec.outcome}, age {spec.min_age} and over"
            click.echo(printable(f"{name:<16}{state:<15}{about}"))
        else:
            click.echo(f"{name:<16}not installed")


def print_model(name: str, config_file: Path | None) -> None:
    models = Assessor(config.load(config_file)).models
    if name not in models:
        raise BadInput(f"no installed model is called {name!r}{suggestion(name, models)}")
    spec = models[name].spec
    source, platt = spec.source, spec.platt
    sections = {
        f"{spec.name} ({spec.id}, version {spec.version})": [
            f"{spec.outcome}, for ages {spec.min_age} and over."
        ],
        "Source": [
            source.citation,
            source.url,
            f"Weights: {source.weights}",
            f"Unknown inputs: {source.distributions}",
        ],
        "Formula": [
            f"z = {spec.intercept:g} + the sum of weight * (value - mean) / sd",
            f"P = 1 / (1 + exp(-({platt.slope:g} z {platt.offset:+g})))",
            f"{'input':<22}{'weight':>8}{'mean':>9}{'sd':>8}{'default':>9}",
            *(
                f"{t.input:<22}{t.weight:>8.2f}{t.mean:>9g}{t.sd:>8g}{t.default:>9g}"
                for t in spec.terms
            ),
        ],
        "Limits": [f"- {limit}" for limit in spec.limits],
    }
    for group, attributes in source_attributes(spec).items():
        sections[f"Source attributes: {group}"] = [
            f"{number}. {title}: {' '.join(paragraphs)}" for number, title, paragraphs in attributes
        ]
    for heading, lines in sections.items():
        click.secho(printable(heading), bold=True)
        click.echo("\n".join(map(wrapped, lines)) + "\n")
