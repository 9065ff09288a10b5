"""Options that several commands have."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

config_option = click.option(
    "--config", "config_file", type=click.Path(path_type=Path), help="The site's TOML file."
)


def batch_options(command: Command) -> Command:
    workers = click.option(
        "--workers",
        metavar="N",
        type=click.IntRange(1),
        help="Processes on this machine; default: its cores, for large input.",
    )
    scheduler = click.option(
        "--scheduler", metavar="ADDRESS", help="Do each patient's work on this Dask cluster."
    )
    return scheduler(workers(command))
