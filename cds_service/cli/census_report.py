"""Runs a census, and tells a terminal or a log of it."""

import re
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
from cds_service.store.census import GROUPS, Entry, Summary, counts_of, is_aged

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
        sources = paths or [*map(Path, one.census.paths if one and one.census else ())]
        try:
            _take(assessor, plan_of(assessor, one, paths, instant, keep), as_json, quiet, options)
        except BadInput as error:
            why = _without_files(str(error), sources) if quiet else str(error)
            failures.append(f"{one.name}: {why}" if one and len(clients) > 1 else why)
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
        taker = Taker(assessor, plan, as_json, options | {"progress": progress})
        summary = taker.take(show)
    _trim(first)
    damage = Counter[str]()
    for cause, count in summary.damage.items():
        damage[_without_files(cause, plan.paths) if quiet else cause] += count
    warn(damage)
    for text in _warnings(assessor, plan, summary):
        click.echo(f"Warning: {text}", err=True)
    title = f"Census as of {assessor.calendar.show(plan.at)}: {counts_of(summary.wards)}"
    click.echo(click.style(title, bold=True), err=as_json)
    for text in summary.notes:
        click.echo(text, err=as_json)
    for text in _ranking(assessor, first, summary):
        click.echo(text)
    kept = (
        f"Not kept, as {plan.why_not_kept}"
        if plan.why_not_kept
        else f"Kept for {plan.owner.client}"
    )
    if taker.later:
        when = assessor.calendar.show(taker.later)
        kept += f", but the list is still the later one of {when} (--at now renews it)"
    click.echo(printable(f"{kept}."), err=as_json)


def _warnings(assessor: Assessor, plan: Plan, summary: Summary) -> Iterator[str]:
    if summary.partial:
        yield "not all admissions could be found or read, so patients may be missing"
    if summary.exported is not None and is_aged(summary.exported, plan.at):
        when = assessor.calendar.show(summary.exported)
        yield f"the files are of {when}, so the hours since are missing"
    if summary.unscored:
        yield f"the daily model was not used, as {summary.unscored}; the order is by the rules"
    if not summary.patients:
        yield "nobody is in hospital; check --at and inpatient_classes"


def _without_files(text: str, sources: Sequence[Path]) -> str:
    """A file may be named after its patient."""
    for path in sources:
        if path.is_file():
            text = text.replace(str(path.absolute()), "a file").replace(str(path), "a file")
        else:
            inside = r"[/\\](?:.*?\.(?i:jsonl?|ndjson|xml|gz)|.*?)(?=: |$)"
            text = re.sub(re.escape(str(path.absolute())) + inside, "a file", text, flags=re.S)
    return text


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
