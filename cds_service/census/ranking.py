"""Who comes first, and why."""

import math

from msgspec.structs import replace

from cds_service.advice.daily import DailyRisk
from cds_service.advice.risk import bundle_bands
from cds_service.advice.situation import Situation
from cds_service.fhir.dates import NEVER
from cds_service.fhir.resources import Condition
from cds_service.models.result import UNDETERMINED, Daily
from cds_service.store.census import Entry

_BANDS = {
    "medium": "",
    UNDETERMINED: "risk may be high",
    "high": "high risk",
    "very-high": "very high risk",
}
_SHOWN = "at_risk", "card_for_operation", "high_bundle"


def ranked(entry: Entry, situation: Situation, daily: Daily | str | None) -> Entry:
    """`daily` is the active model's result, or why it has none; None without a model."""
    result = daily if isinstance(daily, Daily) else None
    # Admissions only help to date other facts, so their loss alone moves nobody.
    unread = situation.unread if situation.moment.chart.gaps.keys() - {"Encounter"} else []
    if isinstance(daily, str):
        unread.append(f"no 24-hour risk, as {daily}")
    if entry.screen == "unknown" and not unread:
        unread.append("some screens")
    entry = replace(
        entry,
        reasons=tuple(_reasons(entry, situation)),
        drugs=tuple(dict.fromkeys(situation.risky_drugs)),
        unread=tuple(unread),
        daily=result and DailyRisk.of(result),
    )
    entry.group = _group(entry, situation, result)
    if entry.daily and entry.daily.above is None and entry.group in ("delirium", "high"):
        # The model knows no diagnosis or operation, so a low figure would falsely reassure.
        entry.daily = replace(entry.daily, probability=None)
    # Whom the model could not score comes before those whom it could.
    entry.score = (
        0.5 + math.atan(result.order) / math.pi if result else 1 + _by_rules(entry, situation)
    )
    return entry


def _group(entry: Entry, situation: Situation, daily: Daily | None) -> str:
    if entry.screen == "positive" or situation.moment["delirium_now"].value:
        return "delirium"
    # A model that only ranks gives no band.
    is_above = daily and daily.probability is not None and daily.above_threshold
    if is_above or bundle_bands(situation) & {"high", "very-high"}:
        return "high"
    if entry.unread:
        return "unread"
    if daily:
        return "ranked" if daily.probability is None else "below"
    is_raised = entry.drugs or _band(situation) or situation.factors.leading_to(*_SHOWN)
    return "raised" if is_raised else "other"


def _by_rules(entry: Entry, situation: Situation) -> float:
    """From 0 to just under 1. Each measure only breaks the ties of those before it."""
    factors = situation.factors
    measures = (
        ["", *_BANDS].index(_band(situation)),
        len(factors.leading_to("high_bundle")),
        len(factors.leading_to(*_SHOWN)),
        len(entry.drugs),
        entry.age or 0,
    )
    return sum(min(n, 127) / 128.0**place for place, n in enumerate(measures, 1))


def _band(situation: Situation) -> str:
    """The operation's, if it is above low. One that no model covers counts as medium."""
    operation, highest = situation.moment.operation, situation.highest
    if operation is None or (operation.kind and operation.kind.minor):
        return ""
    band = highest.level if highest else "medium"
    return band if band in _BANDS else ""


def _reasons(entry: Entry, situation: Situation) -> list[str]:
    moment, factors = situation.moment, situation.factors
    now, found = moment["delirium_now"], []
    if now.value and any(source.startswith("Observation") for source in now.evidence):
        found.append("positive screen in the past day")
    elif now.value:
        found.append("diagnosis of delirium")
    elif entry.screen == "positive":
        found.append("the last screen was positive")
    if operation := moment.operation:
        name = operation.kind.name if operation.kind else "an operation of unknown kind"
        day = moment.rules.calendar.day(operation.start) if operation.start < NEVER else None
        when = ("done" if operation.begun else "planned") + (f" {day.day} {day:%b}" if day else "")
        found.append(f"{name} ({', '.join(filter(None, [when, _BANDS.get(_band(situation))]))})")
    found += [name for name in factors.leading_to(*_SHOWN) if name != factors.get("delirium_now")]
    if not moment.chart.gaps and moment.unread(Condition):
        found.append("no diagnosis or home drug is on record")
    return found
