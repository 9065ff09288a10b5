"""Where an admission's status leaves it open, the chart says whether the patient is there."""

from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from cds_service.assess import Assessor
from cds_service.census.doubts import PLANNED, UNENDED, cause_of, doubts_of
from cds_service.census.patient import Line, Visit
from cds_service.chart.admissions import unconfirmed
from cds_service.chart.course import Course
from cds_service.chart.readings import taken_at
from cds_service.chart.records import Records
from cds_service.fhir.datatypes import Period
from cds_service.fhir.dates import ALWAYS, DAY, HOUR
from cds_service.fhir.resources import Encounter, Observation

UNREAD_STAY = "not all Encounters can be read, so the patient may be in hospital"

_LATELY = 3 * DAY
# Longer than a visit to a clinic.
_STAYING = 12 * HOUR


@dataclass(frozen=True)
class Round:
    visit: Visit

    def __call__(self, assessor: Assessor, records: Records) -> Line | list[str]:
        """The patient's line, or each doubt that the site has not settled."""
        if isinstance(found := self.visit(assessor, records), Line):
            return found
        course, config, at = assessor.course(records), assessor.config, self.visit.at
        doubts = doubts_of(course, at, config.inpatient_classes, config.outpatient_classes)
        encounters = records.owned(records.of(Encounter))
        unsure = unconfirmed(encounters, config.inpatient_classes, course.calendar.zone, at)
        if unsure and _is_charted(course, unsure[-1], at):
            records.resources[Encounter] = [
                _under_way(one) if one is unsure[-1] else one for one in encounters
            ]
            if assessor.course(records).admission_at(at):
                line = self.visit(assessor, records)
                assert isinstance(line, Line)
                return _with_reason(line, f"may not be in hospital: {cause_of(unsure[-1])}")
        if "Observation" in records.gaps:
            untold = "{}, of a patient whose Observations are incomplete"
            doubts = [untold.format(why) if why in (PLANNED, UNENDED) else why for why in doubts]
        return doubts + [UNREAD_STAY] * ("Encounter" in records.gaps)


def _is_charted(course: Course, admission: Encounter, at: float) -> bool:
    """As an inpatient is, since it began and since any discharge."""
    start = course.calendar.start((admission.period or Period()).start)
    closed = (one.end for one in course.admissions if admission not in one.encounters)
    left = max((end for end in closed if end <= at), default=ALWAYS)
    since = max(start, left, at - _LATELY)
    if course.screens.verdict(since, at) is not None:
        return True
    taken = (course.times.start(taken_at(one)) for one in course.records.of(Observation))
    times = [time for time in taken if since <= time <= at]
    return bool(times) and (since == start or max(times) - min(times) >= _STAYING)


def _under_way(admission: Encounter) -> Encounter:
    period = Period((admission.period or Period()).start)
    return replace(admission, status="in-progress", period=period)


def _with_reason(line: Line, reason: str) -> Line:
    line.entry.reasons += (reason,)
    if not line.json:
        return line
    shown = msgspec.json.decode(line.json)
    shown["census"]["reasons"] = line.entry.reasons
    return line._replace(json=msgspec.json.encode(shown))
