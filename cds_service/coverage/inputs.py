"""How often each input is known, and why not."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct

from cds_service.assess import Assessor
from cds_service.chart.records import Records
from cds_service.fhir.dates import ALWAYS, Calendar
from cds_service.fhir.resources import (
    Condition,
    Encounter,
    MedicationRequest,
    MedicationStatement,
    Observation,
    Procedure,
    ServiceRequest,
)


class InputCoverage(Struct):
    known: int = 0
    # How many patients have each reason.
    unknown: dict[str, int] = {}


def input_coverage(
    assessor: Assessor, patients: Iterable[Records], at: float | None
) -> dict[str, InputCoverage]:
    """Without an instant, each chart is read as of its own last record, however old the export."""
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for records in patients:
        instant = _last_record(records, assessor.calendar) if at is None else at
        assessment = assessor.assess(records, instant, exported_then=at is None)
        for name, given in assessment.features.items():
            reasons[name][given.why] += 1
    return {
        name: InputCoverage(counts.pop("", 0), dict(counts.most_common()))
        for name, counts in reasons.items()
    }


def _last_record(records: Records, calendar: Calendar) -> float | None:
    dates = {
        *(c.recorded_date or c.onset_date_time for c in records.of(Condition)),
        *(o.issued or o.effective_date_time for o in records.of(Observation)),
        *(
            e.period.end or e.period.start
            for e in records.of(Encounter)
            if e.period and e.status != "planned"
        ),
        *(r.authored_on for r in records.of(MedicationRequest)),
        *(r.authored_on for r in records.of(ServiceRequest)),
        *(s.date_asserted for s in records.of(MedicationStatement)),
        *(p.performed_date_time for p in records.of(Procedure)),
    }
    last = max(map(calendar.start, dates), default=ALWAYS)
    return last if last > ALWAYS else None
