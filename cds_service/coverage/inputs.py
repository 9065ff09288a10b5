"""How often each input is known, and why not."""

from collections import Counter, defaultdict
from collections.abc import Iterator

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


def reasons(assessor: Assessor, records: Records, at: float | None) -> Iterator[tuple[str, str]]:
    """Each input, and why it is unknown. By default as of the chart's last record, however old."""
    instant = _last_record(records, assessor.calendar) if at is None else at
    assessment = assessor.assess(records, instant, exported_then=at is None)
    return ((name, given.why) for name, given in assessment.features.items())


def input_coverage(found: Counter[tuple[str, str]]) -> dict[str, InputCoverage]:
    by_input: dict[str, Counter[str]] = defaultdict(Counter)
    for (name, why), count in found.items():
        by_input[name][why] = count
    return {
        name: InputCoverage(counts.pop("", 0), dict(counts.most_common()))
        for name, counts in by_input.items()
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
