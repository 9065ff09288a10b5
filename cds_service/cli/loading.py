"""What the commands that read charts share."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from cds_service.errors import BadInput
from cds_service.fhir.dates import ALWAYS, Calendar

if TYPE_CHECKING:
    from cds_service.batch.results import Done, Failed, Progress
    from cds_service.batch.run import Batch

T = TypeVar("T")

_MOST_WARNINGS = 20


def collect(batch: "Batch[T]", paths: Sequence[Path]) -> list[T]:
    with values(batch, paths) as found:
        return list(found)


@contextmanager
def values(
    batch: "Batch[T]", paths: Sequence[Path], printing: bool = False
) -> Iterator[Iterator[T]]:
    """Shows progress, and warns of damage and of each patient for whom the job failed."""
    with bars(printing) as batch.progress, batch.files(paths) as results:
        yield succeeded(results)
    warn(batch.account.skipped)


def succeeded(results: Iterable["Done[T] | Failed"]) -> Iterator[T]:
    from cds_service.batch.results import Failed

    for result in results:
        if isinstance(result, Failed):
            _warn(f"patient {result.patient!r} is left out: {result.why}")
        else:
            yield result.value


def warn(skipped: Counter[str]) -> None:
    for cause, count in skipped.most_common(_MOST_WARNINGS):
        _warn(f"{cause} ({count} skipped)")
    if len(skipped) > _MOST_WARNINGS:
        _warn(f"and {len(skipped) - _MOST_WARNINGS} more like these")


def _warn(text: str) -> None:
    from cds_service.cli.report import printable

    click.echo(printable(f"Warning: {text}"), err=True)


def instant_of(text: str | None, calendar: Calendar, option: str = "--at") -> float | None:
    if text is None:
        return None
    instant = calendar.start(text) if len(text) >= len("2027-01-04") else ALWAYS
    if instant == ALWAYS:
        raise BadInput(f"{option} {text!r}: write an instant like 2027-01-04T09:00:00Z")
    return instant


def progress(items: Sequence[T], label: str, printing: bool = False) -> Iterator[T]:
    with bars(printing) as show:
        for done, item in enumerate(items):
            show(label, done, len(items))
            yield item
        show(label, len(items), len(items))


@contextmanager
def bars(printing: bool = False) -> Iterator["Progress"]:
    """A bar for each stage on a terminal, unless results are scrolling past on it anyway."""
    shown = sys.stderr.isatty() and not (printing and sys.stdout.isatty())
    current: dict[str, Any] = {}

    def show(stage: str, done: int, total: int) -> None:
        if stage not in current:
            stack.close()
            current.clear()
            hidden = total < 2 or not shown
            current[stage] = stack.enter_context(
                click.progressbar(
                    length=total, label=stage, file=sys.stderr, hidden=hidden, show_pos=True
                )
            )
        current[stage].update(done - current[stage].pos)

    with ExitStack() as stack:
        yield show
