"""Where an admission's status leaves it open, the chart says whether the patient is there."""

from collections.abc import Collection

from msgspec.structs import replace

from cds_service.census.doubts import PLANNED, UNENDED, cause_of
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


def confirm_stay(course: Course, at: float, classes: Collection[str]) -> str:
    """Takes an unconfirmed admission for under way if the chart shows it. Gives the caveat."""
    records = course.records
    encounters = records.owned(records.of(Encounter))
    unsure = unconfirmed(encounters, classes, course.calendar.zone, at)
    if not (unsure and _is_charted(course, unsure[-1], at)):
        return ""
    records.resources[Encounter] = [
        _under_way(one) if one is unsure[-1] else one for one in encounters
    ]
    return f"may not be in hospital: {cause_of(unsure[-1])}"


def unsettled(doubts: list[str], records: Records) -> list[str]:
    """A chart that was read in part cannot show that the patient is away."""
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
