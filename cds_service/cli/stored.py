"""The commands that read, back up and restore the store."""

import json
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click
import msgspec

from cds_service import config
from cds_service.cli.loading import instant_of
from cds_service.cli.report import printable
from cds_service.errors import BadInput
from cds_service.fhir.dates import ALWAYS, NEVER, Calendar
from cds_service.store import audit, copying
from cds_service.store.answers import history_of
from cds_service.store.lists import explained
from cds_service.store.migrate import current
from cds_service.store.rounds import audit_of
from cds_service.store.usage import Topic, usage

_COLUMNS = "Shown", "Per 100 calls", "Quieted", "Accepted", "Overridden"


def report(
    config_file: Path | None,
    since: str | None,
    until: str | None,
    client: str | None,
    as_json: bool,
) -> None:
    settings = config.load(config_file)
    found = usage(current(settings.store), *_period(settings, since, until), client)
    calls = found.calls.total()
    summary: dict[str, Any] = {
        "calls": calls,
        "calls_by_hook": dict(sorted(found.calls.items())),
        "cards_per_100_calls": _per_100(sum(t.shown for t in found.topics.values()), calls),
        "topics": {name: _topic(topic, calls) for name, topic in sorted(found.topics.items())},
        "unmatched_feedback": found.unmatched,
    }
    click.echo(msgspec.json.encode(summary) if as_json else _table(summary))


def _period(settings: config.Config, since: str | None, until: str | None) -> tuple[float, float]:
    calendar = Calendar(ZoneInfo(settings.timezone) if settings.timezone else None)
    start, end = instant_of(since, calendar, "--since"), instant_of(until, calendar, "--until")
    return start or ALWAYS, end or NEVER


def _topic(topic: Topic, calls: int) -> dict[str, Any]:
    return {
        "shown": topic.shown,
        "per_100_calls": _per_100(topic.shown, calls),
        "quieted": topic.quieted,
        "accepted": topic.accepted,
        "accepted_percent": _per_100(topic.accepted, topic.shown),
        "overridden": topic.overridden,
        "overridden_percent": _per_100(topic.overridden, topic.shown),
        "override_reasons": dict(topic.reasons.most_common()),
    }


def _per_100(part: int, whole: int) -> float | None:
    return round(100 * part / whole, 1) if whole else None


def _table(summary: dict[str, Any]) -> str:
    hooks = ", ".join(f"{count:,} {hook}" for hook, count in summary["calls_by_hook"].items())
    lines = ["No calls were recorded."]
    if summary["calls"]:
        rate = summary["cards_per_100_calls"]
        lines = [f"Calls: {summary['calls']:,} ({hooks})", f"Cards per 100 calls: {rate}"]
    if summary["topics"]:
        lines += ["", _row("Topic", *_COLUMNS)]
    for name, topic in summary["topics"].items():
        decided = [
            f"{topic[outcome]:,} ({topic[f'{outcome}_percent'] or 0:.0f}%)"
            for outcome in ("accepted", "overridden")
        ]
        counts = f"{topic['shown']:,}", topic["per_100_calls"], f"{topic['quieted']:,}"
        lines.append(_row(name, *counts, *decided))
    for name, topic in summary["topics"].items():
        if reasons := topic["override_reasons"]:
            lines += ["", f"Why {name} was overridden:"]
            lines += [f"{count:>8,}  {printable(reason)}" for reason, count in reasons.items()]
    if unmatched := summary["unmatched_feedback"]:
        lines += ["", f"Cards with feedback that the audit does not hold: {unmatched:,}"]
    return "\n".join(lines)


def _row(name: str, *cells: object) -> str:
    return f"{name:<22}" + "".join(f"{cell!s:>15}" for cell in cells)


def explain(uuid: str | None, patient: str | None, config_file: Path | None) -> None:
    if bool(uuid) == bool(patient):
        raise BadInput("give either a card's uuid or --patient ID")
    engine = current(config.load(config_file).store)
    found = audit.find(engine, uuid and uuid.lower().removeprefix("urn:uuid:"), patient)
    histories = history_of(engine, patient or (found[0]["patient"] if found else ""))
    unplaced = dict(histories)
    for entry in found:
        for key, history in histories.items():
            # A hook call may name no server.
            if entry["client"] == key.client and entry["server"] in ("", key.server):
                entry |= history
                unplaced.pop(key, None)
        if run := entry["findings"].get("census"):
            entry["census"] = next(iter(explained(engine, entry["patient"], [run])), None)
    if patient:
        found += [key._asdict() | history for key, history in unplaced.items()]
        found += explained(engine, patient, None)
    if not found:
        raise BadInput(f"the audit holds nothing for {uuid or patient!r}")
    click.echo(json.dumps(found, indent=2))


def worklist_audit(
    config_file: Path | None,
    since: str | None,
    until: str | None,
    client: str | None,
    user: str | None,
    patient: str | None,
    as_json: bool,
) -> None:
    settings, event = config.load(config_file), None
    equal = {name: value for name, value in (("client", client), ("user_id", user)) if value}
    period = _period(settings, since, until)
    for event in audit_of(current(settings.store), *period, patient, equal):
        who = f"{event['user_name']} ({event['user_id']} of {event['client']})"
        text = f"{event['at']}  {event['action']:<15} {len(event['patients']):>6,} patients  {who}"
        click.echo(msgspec.json.encode(event) if as_json else printable(text))
    if event is None:
        click.echo("The audit holds no such use of the worklist.", err=True)


def back_up(file: Path, config_file: Path | None) -> None:
    counts = copying.back_up(config.load(config_file).store, file)
    click.echo(f"Wrote {file}: {_counted(counts)}. It holds patient data.")


def restore(file: Path, config_file: Path | None) -> None:
    click.echo(f"Restored {_counted(copying.restore(file, config.load(config_file).store))}.")


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {table.replace('_', ' ')}" for table, count in counts.items())
