"""The records that were surely made before an instant, for a study of past operations.

A card may trust a record with no hour or no date, since it exists when the card is made. In an
export it may have been written afterwards, and because of the outcome.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple, get_args

from cds_service.chart import diagnoses, drugs, interventions
from cds_service.chart.course import Course
from cds_service.chart.readings import taken_at
from cds_service.chart.records import Records, by_key
from cds_service.chart.series import Times
from cds_service.chart.usage import UseReader
from cds_service.fhir.datatypes import Period
from cds_service.fhir.dates import ALWAYS, NEVER, Calendar
from cds_service.fhir.resources import Condition, Encounter, Observation

# These may be the outcome, or have come with it. The other diagnoses last.
_SUDDEN = {"delirium", "seizure", "fall", "hip_fracture", "myocardial_infarction"}
_SUDDEN |= {"stroke", "cerebrovascular"}


class Earlier(NamedTuple):
    records: Records
    # Whether a lasting diagnosis with no date is among them.
    kept_undated: bool
    # Whether another diagnosis, or a drug, was left out for having no date.
    dropped_undated: bool


def known_before(course: Course, instant: float, plans: Collection[str] = ()) -> Earlier:
    """`plans` are the sources of orders and bookings that count whatever their date."""
    dating = _Dating(course)
    kept: defaultdict[type, list[Any]] = defaultdict(list)
    kept_undated = dropped_undated = False
    kept[Encounter] = course.records.of(Encounter)
    for kind, made_by in dating.rules.items():
        for record in course.records.owned(course.records.of(kind)):
            made = made_by(record)
            if ALWAYS < made < instant or (plans and record.source in plans):
                kept[kind].append(record)
            elif made == ALWAYS and kind is Condition and _lasts(record, course):
                kept[kind].append(record)
                kept_undated = True
            elif made == ALWAYS and isinstance(record, Condition | drugs.Taken):
                dropped_undated = True
    return Earlier(replace(course.records, resources=kept), kept_undated, dropped_undated)


def _lasts(condition: Condition, course: Course) -> bool:
    if not condition.code or diagnoses.is_void(condition):
        return False
    findings, illegible = course.terms.diagnoses.read(condition.code)
    return bool(findings) and not illegible and not any(f.concept in _SUDDEN for f in findings)


class _Dating:
    """The last instant at which each kind of record can have been made; ALWAYS if none tells."""

    def __init__(self, course: Course) -> None:
        # Its own, since a calendar remembers that it met a bad date.
        self._calendar = Calendar(course.calendar.zone)
        self._times = Times(self._calendar)
        self._uses = UseReader(course.records.medications, course.terms)
        self._encounters = by_key(course.records.of(Encounter))
        self._admissions = {key: one for one in course.admissions for key in one.keys}
        self.rules: dict[type[Any], Callable[[Any], float]] = {
            Condition: self._condition,
            Observation: self._observation,
            **dict.fromkeys(get_args(drugs.Taken), self._drug),
            **dict.fromkeys(get_args(interventions.Planned), self._service),
        }

    def _condition(self, condition: Condition) -> float:
        """A billing code's onset is often the admission, though it was written at discharge."""
        written = self._end(diagnoses.written_on(condition))
        known = written if written > ALWAYS else self._end_of_visit(condition.visit)
        return max(known, self._end(diagnoses.onset_of(condition)))

    def _observation(self, observation: Observation) -> float:
        return self._latest(self._times.placed(taken_at(observation), observation.issued)[0])

    def _drug(self, record: drugs.Taken) -> float:
        if (drug := drugs.drug_of(record, self._uses, self._calendar)) is None:
            return NEVER
        dates = [made for made in map(self._end, drug.dates) if made > ALWAYS]
        return dates[0] if dates else self._end_of_visit(drug.encounter)

    def _service(self, record: interventions.Planned) -> float:
        written, period = interventions.dates_of(record)
        return self._end(written or period.start or period.end)

    def _end_of_visit(self, key: str) -> float:
        if key not in self._encounters:
            return ALWAYS
        period = self._encounters[key].period or Period()
        if not period.end and key in self._admissions:
            return self._admissions[key].end if self._admissions[key].days else NEVER
        return self._end(period.end or period.start)

    def _end(self, date: str | None) -> float:
        return self._latest(self._calendar.end(date, ALWAYS))

    def _latest(self, instant: float) -> float:
        """Many exports write a date alone as its midnight."""
        return max(instant, self._calendar.latest(instant) - 0.001)
