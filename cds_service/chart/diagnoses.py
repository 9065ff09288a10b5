"""Conditions to diagnoses."""

from collections.abc import Callable

from cds_service.chart.facts import Diagnosis
from cds_service.fhir.datatypes import Period, codes_of
from cds_service.fhir.dates import ALWAYS, NEVER, Calendar
from cds_service.fhir.resources import Condition
from cds_service.terminology.diagnoses import Finding

_VOID = {"entered-in-error", "refuted"}
_PROVISIONAL = {"provisional", "differential", "unconfirmed"}
_OVER = {"resolved", "inactive"}
_NO_PERIOD = Period()

PeriodOfEncounter = Callable[[str], Period | None]


def is_void(condition: Condition) -> bool:
    return not _VOID.isdisjoint(codes_of(condition.verification_status))


def written_on(condition: Condition) -> str | None:
    return condition.recorded_date or condition.asserted_date or condition.date_recorded


def recorded_at(condition: Condition, calendar: Calendar, period_of: PeriodOfEncounter) -> float:
    """Billing codes are written at discharge, so an undated one counts from then."""
    written = written_on(condition) or onset_of(condition)
    return calendar.start(written or _stay(condition, period_of).end)


def diagnoses_of(
    condition: Condition,
    findings: tuple[Finding, ...],
    calendar: Calendar,
    period_of: PeriodOfEncounter,
) -> list[Diagnosis]:
    onset, recorded = onset_of(condition), recorded_at(condition, calendar, period_of)
    # The day on which a past event was written down does not date the event.
    undatable = condition.onset_string or condition.onset_age
    diagnosed = recorded if recorded > ALWAYS else calendar.start(_stay(condition, period_of).start)
    provisional = not _PROVISIONAL.isdisjoint(codes_of(condition.verification_status))
    return [
        Diagnosis(
            source=condition.source,
            recorded=recorded,
            by_name=finding.by_name,
            concept=finding.concept,
            dated=calendar.start(onset, ALWAYS if finding.past or undatable else diagnosed),
            ended=_ended(condition, calendar),
            past=finding.past,
            provisional=provisional or finding.suspected,
            encounter=condition.visit,
        )
        for finding in findings
    ]


def onset_of(condition: Condition) -> str | None:
    return condition.onset_date_time or (condition.onset_period or _NO_PERIOD).start


def _stay(condition: Condition, period_of: PeriodOfEncounter) -> Period:
    return (condition.visit and period_of(condition.visit)) or _NO_PERIOD


def _ended(condition: Condition, calendar: Calendar) -> float:
    status = codes_of(condition.clinical_status)
    if status & {"recurrence", "relapse"}:
        return NEVER
    period = condition.abatement_period or _NO_PERIOD
    undated = condition.abatement_string or condition.abatement_age or condition.abatement_boolean
    over = status & _OVER or undated
    ended = condition.abatement_date_time or period.end or period.start
    return calendar.start(ended, ALWAYS if over else NEVER)
