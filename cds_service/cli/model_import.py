"""The models import command."""

import json
from pathlib import Path

import click

from cds_service import config
from cds_service.cli.report import printable, wrapped
from cds_service.models import safety
from cds_service.models.importing import imported, install
from cds_service.models.spec import Model
from cds_service.terminology.tables import Tables

_FOLDER = "models"


def run(name: str, file: Path, config_file: Path | None) -> None:
    settings = config.load(config_file)
    tables = Tables(Path(settings.tables_dir) if settings.tables_dir else None)
    folder = Path(settings.models_dir or (config_file.parent if config_file else Path()) / _FOLDER)
    model = imported(name, file, tables)
    in_use = bool(settings.models_dir) and name in settings.models
    path, previous = install(model, file, folder, in_use)
    click.echo(printable(f"Installed {name} (version {model.version}) as {path}"))
    if previous:
        click.echo(printable(f"The file that it replaces is kept as {previous}"))
    for text in _standing(model, in_use):
        click.echo(wrapped(text, "", ""))
    if needed := _settings_needed(model, settings):
        where = config_file or "the configuration"
        verb = "validate" if safety.unfit(model) else "use"
        click.echo(f"To {verb} it, put this in place of any such line at the top of {where}:")
        click.echo("\n".join(f"  {line}" for line in needed))


def _standing(model: Model, in_use: bool) -> list[str]:
    if reasons := safety.unfit(model):
        refusal = "serve and census will not start" if in_use else "it cannot be made active"
        return [f"It is unfit for patient care, so {refusal}: {'; '.join(reasons)}."]
    if model.recipe == "actions":
        return ["It serves `label --method actions` alone, and is never active."]
    lines = [f"Caution: {text}" for when, text in model.cautions.items() if when == "always"]
    if safety.ranks_only(model):
        lines.append("It only ranks patients: it gives no percentage or band.")
    if model.recipe == "daily":
        lines.append("Read the regulatory caution in `models show daily` before you use it.")
    if in_use:
        lines.append("The configuration lists it as active. Restart the service to use it.")
    return lines


def _settings_needed(model: Model, settings: config.Config) -> list[str]:
    lines = [] if settings.models_dir else [f'models_dir = "{_FOLDER}"']
    if not (model.id in settings.models or model.recipe == "actions" or safety.unfit(model)):
        lines.append(f"models = {json.dumps([*settings.models, model.id])}")
    return lines
