"""The command line. Each command imports what it needs, so that all of them start fast."""

import os
from pathlib import Path
from typing import Any

import click

from cds_service.cli.census import census
from cds_service.cli.labelling import label
from cds_service.cli.options import batch_options, config_option
from cds_service.cli.training import train, validate
from cds_service.errors import BadInput
from cds_service.memory import collect_seldom

_PORT = click.IntRange(0, 65535)

needed_config_option = click.option(
    "--config",
    "config_file",
    required=True,
    type=click.Path(path_type=Path),
    help="The site's TOML file.",
)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BadInput as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="delirium-cds")
def main() -> None:
    """Delirium risk and prevention advice, over CDS Hooks and FHIR."""
    # Our arrays are small, and numpy's idle threads cost as much CPU as importing it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_seldom()


@main.command()
@click.option("--server", metavar="URL", help="Take the patients from this FHIR R4 server.")
@click.option("--port", default=8080, show_default=True, type=_PORT, help="0 picks a free one.")
def demo(server: str | None, port: int) -> None:
    """Run a mock EHR and the service on this machine."""
    from cds_service.web.demo import run

    run(server, port)


@main.command()
@needed_config_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, type=_PORT, help="For plain HTTP.")
@click.option("--workers", default=1, show_default=True, type=click.IntRange(1), help="Processes.")
def serve(config_file: Path, host: str, port: int, workers: int) -> None:
    """Answer CDS Hooks calls. Also serves the app, the worklist and the model pages."""
    from cds_service import config
    from cds_service.hooks import logs, serve
    from cds_service.web import site

    logs.configure()
    serve.serve(site.create_app, config.load(config_file), host, port, workers)


@main.command()
@needed_config_option
def doctor(config_file: Path) -> None:
    """Check the configuration, keys, store and FHIR servers. Exits with 1 if any fails."""
    from cds_service.cli.doctor import run

    if not run(config_file):
        raise SystemExit(1)


@main.command()
@config_option
def prefetch(config_file: Path | None) -> None:
    """Print the prefetch keys and queries, to type into an EHR."""
    from cds_service import config
    from cds_service.assess import Assessor
    from cds_service.hooks.discovery import prefetch_templates

    for key, query in prefetch_templates(Assessor(config.load(config_file)).queries).items():
        click.echo(f"{key}\t{query}")


@main.command()
@config_option
@click.option("--since", metavar="DATE", help="Only calls from then on.")
@click.option("--until", metavar="DATE", help="Only calls before then.")
@click.option("--client", metavar="ISSUER", help="Only this client's calls.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def report(**options: Any) -> None:
    """Count the cards shown, accepted and overridden, by topic."""
    from cds_service.cli.stored import report

    report(**options)


@main.command()
@click.argument("uuid", required=False)
@click.option("--patient", metavar="ID", help="Instead of a card, all about this patient.")
@config_option
def explain(**options: Any) -> None:
    """Print the audit of a card. It holds the inputs, evidence, versions and feedback."""
    from cds_service.cli.stored import explain

    explain(**options)


@main.command()
@config_option
@click.option("--since", metavar="DATE", help="Only from then on.")
@click.option("--until", metavar="DATE", help="Only before then.")
@click.option("--client", metavar="ISSUER", help="Only this client's users.")
@click.option("--user", metavar="REFERENCE", help="Only this user, as in Practitioner/123.")
@click.option("--patient", metavar="ID", help="Only what showed or marked this patient.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON lines, with the patients' ids.")
def audit(**options: Any) -> None:
    """Show who used the worklist. That is views, prints, exports, ticks and refusals."""
    from cds_service.cli.stored import worklist_audit

    worklist_audit(**options)


@main.group()
def store() -> None:
    """Back up or restore the service's records."""


@store.command()
@click.argument("file", type=click.Path(path_type=Path))
@config_option
def backup(file: Path, config_file: Path | None) -> None:
    """Copy the store, as it is at one instant, to a new FILE. The service may be running."""
    from cds_service.cli.stored import back_up

    back_up(file, config_file)


@store.command()
@click.argument("file", type=click.Path(path_type=Path))
@config_option
def restore(file: Path, config_file: Path | None) -> None:
    """Fill an empty store from a backup."""
    from cds_service.cli.stored import restore

    restore(file, config_file)


@main.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--server", metavar="URL", help="Read from this FHIR server instead of files.")
@click.option(
    "--patient", "patients", metavar="ID", multiple=True, help="Only this patient; may be repeated."
)
@config_option
@click.option("--at", metavar="INSTANT", help="As of then, e.g. 2027-01-04T09:00:00Z; default now.")
@click.option("--surgery", metavar="TEXT", help="Assume that this operation is planned.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per patient.")
@batch_options
def assess(**options: Any) -> None:
    """Assess the patients in FHIR files, or on a server.

    PATH is a Bundle, a resource or NDJSON, gzipped or not, or a folder of them. A server's
    bearer token is taken from DELIRIUM_CDS_TOKEN.
    """
    from cds_service.cli.assessing import run

    run(**options)


main.add_command(census)
main.add_command(train)
main.add_command(validate)
main.add_command(label)


@main.group()
def models() -> None:
    """List, show or import risk models."""


@models.command("list")
@config_option
def list_models(config_file: Path | None) -> None:
    """List the installed models."""
    from cds_service.cli.model_info import print_list

    print_list(config_file)


@models.command("show")
@click.argument("model_id", metavar="ID")
@config_option
def show_model(model_id: str, config_file: Path | None) -> None:
    """Show a model's source, weights and limits."""
    from cds_service.cli.model_info import print_model

    print_model(model_id, config_file)


@models.command("import")
@click.argument("model_id", metavar="ID")
@click.argument("file", type=click.Path(path_type=Path))
@config_option
def import_model(model_id: str, file: Path, config_file: Path | None) -> None:
    """Install a model in models_dir. The configuration says which are active.

    FILE is the knee authors' .pkl (never unpickled) or XGBoost JSON, a CSV of licensed logistic
    weights, or a model.json from train or validate.
    """
    from cds_service.cli.model_import import run

    run(model_id, file, config_file)


@main.group()
def mappings() -> None:
    """See which codes can be read, or import RxNorm."""


@mappings.command()
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@config_option
@click.option("--at", metavar="INSTANT", help="As of then; default: each chart's last record.")
@click.option(
    "--out", type=click.Path(path_type=Path), help="Write the unknown codes to this new CSV."
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@batch_options
def coverage(**options: Any) -> None:
    """Show how much of an export can be read, and which codes to map."""
    from cds_service.cli.mapping_tools import coverage

    coverage(**options)


@mappings.command("import")
@click.argument("release", type=click.Path(path_type=Path))
@click.option("--out", default="rxnorm.csv", show_default=True, type=click.Path(path_type=Path))
def import_rxnorm(release: Path, out: Path) -> None:
    """Make a table of every drug in an RxNorm RELEASE: NLM's zip, or its unpacked folder."""
    from cds_service.cli.mapping_tools import import_rxnorm

    import_rxnorm(release, out)
