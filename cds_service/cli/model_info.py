"""The models commands."""

from pathlib import Path

import click

from cds_service import config
from cds_service.assess import Assessor
from cds_service.cli.report import printable, wrapped
from cds_service.errors import BadInput
from cds_service.models.predictor import Predictor
from cds_service.terminology.tables import suggestion
from cds_service.web.models import standing
from cds_service.web.models.attributes import source_attributes
from cds_service.web.models.reliance import reliance, subjects
from cds_service.web.models.weights import equations


def print_list(config_file: Path | None) -> None:
    assessor = Assessor(config.load(config_file))
    for name in dict.fromkeys([*assessor.config.models, *assessor.models]):
        if model := assessor.models.get(name):
            marks = {"unfit": model.unfit, "ranks only": model.ranks_only}
            state = "active" if name in assessor.config.models else "inactive"
            state = ", ".join([state, *filter(marks.get, marks)])
            about = f"{model.spec.name}: {standing.purpose(model.spec).rstrip('.')}"
            click.echo(printable(f"{name:<15} {state:<14} {about}"))
        else:
            click.echo(f"{name:<16}not installed")


def print_model(name: str, config_file: Path | None) -> None:
    assessor = Assessor(config.load(config_file))
    if (model := assessor.models.get(name)) is None:
        hint = suggestion(name, assessor.models)
        if not (hint or assessor.config.models_dir):
            hint = "; to see imported models, give a --config that sets models_dir"
        raise BadInput(f"no installed model is called {name!r}{hint}")
    spec, source = model.spec, model.spec.source
    sections = {
        f"{spec.name} ({spec.id}, version {spec.version})": [
            standing.purpose(spec),
            standing.threshold(spec, assessor.config.daily_threshold),
            *standing.notices(spec),
        ],
        "Source": [
            source.citation,
            source.url,
            source.weights and f"Weights: {source.weights}",
            source.distributions and f"Unknown inputs: {source.distributions}",
        ],
        **{
            title: [f"{key}: {fact}" for key, fact in facts.items()]
            for title, facts in standing.provenance(spec).items()
        },
        **_weights(model, assessor),
        "Limits": [f"- {limit}" for limit in spec.limits],
    }
    for group, attributes in source_attributes(spec).items():
        sections[f"Source attributes: {group}"] = [
            f"{number}. {title}: {' '.join(paragraphs)}" for number, title, paragraphs in attributes
        ]
    for heading, lines in sections.items():
        click.secho(printable(heading), bold=True)
        click.echo("\n".join(map(wrapped, filter(None, lines))) + "\n")


def _weights(model: Predictor, assessor: Assessor) -> dict[str, list[str]]:
    sections = {}
    if model.spec.recipe != "daily":
        for title, lines, rows in equations(model):
            width = max(22, *(len(row[0]) + 1 for row in rows))
            head = f"{'value':<{width}}{'weight':>11}{'mean':>11}{'sd':>11}{'default':>11}"
            body = [f"{r[0]:<{width}}{''.join(f'{n:>11.5g}' for n in r[1:])}" for r in rows]
            sections[title] = [*lines, head, *body]
    if not sections:
        found = reliance(model.spec.scorer, subjects(model.spec, assessor.terms))
        sections[f"Each input's share of {found.basis}"] = [
            *(f"{share:.2f}  {name}" for name, share in found.shares),
            f"It uses {found.others} more." if found.others else "",
        ]
    return sections
