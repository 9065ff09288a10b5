"""Encounters that may put a patient in hospital, but cannot be told to."""

from collections.abc import Collection, Iterator

from cds_service.chart.admissions import unconfirmed
from cds_service.chart.course import Course
from cds_service.chart.stays import OVER, VOID, class_of, inpatient, is_standard, stay_of
from cds_service.config import Config
from cds_service.fhir.dates import ALWAYS, Calendar
from cds_service.fhir.resources import Encounter

# Most such patients are at home, so these alone do not mean that the list lacks anyone.
PLANNED = "an admission that is still planned, past its start"
UNENDED = "an admission of unknown status and no end, not begun in the past 30 days"

_LONGEST_CLASS = 64


def doubts_of(course: Course, at: float, config: Config) -> list[str]:
    """For a patient who is not known to be in hospital: a cause for each such Encounter."""
    records, classes = course.records, config.inpatient_classes
    if records.patient.deceased_boolean or records.patient.deceased_date_time:
        return []
    encounters = records.owned(records.of(Encounter))
    not_over = [one for one in encounters if one.status not in OVER]
    found = [*_unclassed(not_over, course, at, classes, config.outpatient_classes)]
    if course.admissions and course.admissions[0].calendar.met_bad_date:
        for one in inpatient(encounters, classes):
            stay = stay_of(one, calendar := Calendar(course.calendar.zone))
            if calendar.met_bad_date and stay.start <= at and not ALWAYS < stay.end <= at:
                found.append("malformed Encounter: a date is not valid")
    unsure = unconfirmed(not_over, classes, course.calendar.zone, at)
    return found + [cause_of(one) for one in unsure[-1:]]


def cause_of(admission: Encounter) -> str:
    return PLANNED if admission.status == "planned" else UNENDED


def note_on(cause: str, patients: int) -> str:
    return f"Not listed: {patients:,} patient{'s' * (patients != 1)} with {cause}."


def _unclassed(
    encounters: list[Encounter],
    course: Course,
    at: float,
    classes: Collection[str],
    outpatient: Collection[str],
) -> Iterator[str]:
    for one in encounters:
        if one.status in VOID or (name := class_of(one, classes)) in classes or is_standard(name):
            continue
        if class_of(one, outpatient) in outpatient:
            continue
        stay = stay_of(one, Calendar(course.calendar.zone))
        if stay.start <= at and (at < stay.end or stay.under_way):
            what = f"the class {name[:_LONGEST_CLASS]!r}" if name else "no class"
            fix = (
                "add it to inpatient_classes or outpatient_classes in the configuration"
                if name
                else 'if no such one is a stay, add "" to outpatient_classes in the configuration'
            )
            yield f"an Encounter under way has {what}; {fix}"
