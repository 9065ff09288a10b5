"""What the commands that read charts share."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import click

from cds_service.errors import BadInput
from cds_service.fhir.dates import ALWAYS, Calendar
from cds_service.sources.export import Export
from cds_service.sources.files import find_files, read_file

T = TypeVar("T")


def read_export(paths: Sequence[Path]) -> Export:
    pages = {path: read_file(path) for path in progress(find_files(paths), "Reading")}
    export = Export({path: page for path, page in pages.items() if page})
    for path in (path for path, page in pages.items() if page is None):
        if path in paths:
            raise BadInput(f"{path}: not FHIR: it has no resourceType")
        export.skipped[f"{path}: a file that is not FHIR"] += 1
    if not export.patients:
        raise BadInput(f"{', '.join(map(str, paths[:3]))}: no readable Patient resource")
    return export


def instant_of(text: str | None, calendar: Calendar, option: str = "--at") -> float | None:
    if text is None:
        return None
    instant = calendar.start(text) if len(text) >= len("2027-01-04") else ALWAYS
    if instant == ALWAYS:
        raise BadInput(f"{option} {text!r}: write an instant like 2027-01-04T09:00:00Z")
    return instant


def progress(items: Sequence[T], label: str, printing: bool = False) -> Iterator[T]:
    """A bar on a terminal, unless results are scrolling past on it anyway."""
    hidden = len(items) < 2 or not sys.stderr.isatty() or (printing and sys.stdout.isatty())
    with click.progressbar(
        items, label=label, file=sys.stderr, hidden=hidden, show_pos=True
    ) as bar:
        yield from bar
