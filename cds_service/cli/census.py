"""The census command."""

from pathlib import Path
from typing import Any

import click

from cds_service.cli.options import batch_options, config_option


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@config_option
@click.option("--at", metavar="INSTANT", help="As of then, or `now`; default: the last 05:00.")
@click.option("--client", metavar="ISSUER", help="Only this client's census.")
@click.option("--keep", is_flag=True, help="Keep it, though it is past, worse or of other files.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per patient.")
@click.option("--quiet", is_flag=True, help="Print counts, and no patient or file: for a log.")
@batch_options
def census(**options: Any) -> None:
    """Rank everyone in hospital, and make that today's worklist.

    PATH is a Bundle, a resource or NDJSON, gzipped or not, or a folder of them. Without one, the
    source is the one under [clients.census].
    """
    from cds_service.cli.census_report import run

    run(**options)
