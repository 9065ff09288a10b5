"""Runs a census, and tells a terminal or a log of it."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from cds_service import config
from cds_service.advice.text import sentence
from cds_service.assess import Assessor
from cds_service.census.patient import Line
from cds_service.census.plan import Plan, clients_for, plan_of
from cds_service.census.run import Taker
from cds_service.cli.loading import bars, instant_of, warn
from cds_service.cli.report import printable, wrapped
from cds_service.errors import BadInput
from cds_service.store.census import GROUPS, Entry, Summary, counts_of

MOST_SHOWN = 200


def run(
    paths: Sequence[Path],
    config_file: Path | None,
    at: str | None,
    client: str | None,
    keep: bool,
    as_json: bool,
    quiet: bool,
    **options: object,
) -> None:
    if as_json and quiet:
        raise BadInput("give either --json or --quiet")
    assessor = Assessor(config.load(config_file))
    instant = time.time() if at == "now" else instant_of(at, assessor.calendar)
    failures = []
    # One client's failure must not cost the others their lists.
    for one in (clients := clients_for(assessor.config, client, bool(paths))):
        try:
            _take(assessor, plan_of(assessor, one, paths, instant, keep), as_json, quiet, options)
        except BadInput as error:
            failures.append(f"{one.name}: {error}" if one and len(clients) > 1 else str(error))
    if failures:
        raise BadInput("\n".join(failures))


def _take(
    assessor: Assessor, plan: Plan, as_json: bool, quiet: bool, options: dict[str, object]
) -> None:
    first: list[Entry] = []

    def show(line: Line) -> None:
        if as_json:
            click.echo(line.json)
        elif not quiet:
            first.append(line.entry)
            if len(first) > 2 * MOST_SHOWN:
                _trim(first)

    with bars(printing=as_json) as progress:
        summary = Taker(assessor, plan, as_json, options | {"progress": progress}).take(show)
    _trim(first)
    warn(Counter(summary.damage))
    if summary.partial:
        click.echo("Warning: admissions were lost, so patients may be missing", err=True)
    if summary.exported:
        when = assessor.calendar.show(summary.exported)
        click.echo(f"Warning: the files are of {when}, so the hours since are missing", err=True)
    if not summary.patients:
        click.echo("Warning: nobody is in hospital; check --at and inpatient_classes", err=True)
    title = f"Census as of {assessor.calendar.show(plan.at)}: {counts_of(summary.wards)}"
    click.echo(click.style(title, bold=True), err=as_json)
    for text in _ranking(assessor, first, summary):
        click.echo(text)
    kept = (
        f"Not kept, as {plan.why_not_kept}."
        if plan.why_not_kept
        else f"Kept for {plan.owner.client}."
    )
    click.echo(printable(kept), err=as_json)


def _trim(entries: list[Entry]) -> None:
    entries.sort(key=lambda entry: (entry.priority, entry.patient))
    del entries[MOST_SHOWN:]


def _ranking(assessor: Assessor, entries: list[Entry], summary: Summary) -> Iterator[str]:
    for number, entry in enumerate(entries, 1):
        who = f"{entry.name} ({entry.patient})" if entry.name else entry.patient
        place = ", ".join(filter(None, [entry.hospital, entry.ward, entry.bed]))
        risk = entry.daily.words if entry.daily else ""
        head = " · ".join(filter(None, [GROUPS[entry.group], risk, who, place]))
        yield "\n" + wrapped(f"{number:>3}. {head}", "", "     ")
        last = f"on {assessor.calendar.show(entry.screened)}" if entry.screened else ""
        for heading, items in {
            "why": entry.reasons,
            "raises the 24-hour risk": entry.daily.drivers if entry.daily else (),
            "drugs to review": entry.drugs,
            "not known": entry.unread,
            "last screen": [f"{entry.screen} {last}".strip(), *["OVERDUE"] * entry.overdue],
        }.items():
            if items:
                yield wrapped(f"{sentence(heading)}: {'; '.join(items)}", "     ")
    if entries:
        more = summary.patients - len(entries)
        yield f"\nAnd {more:,} more, who are on the worklist and in --json." if more else ""
