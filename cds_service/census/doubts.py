"""Encounters that may put a patient in hospital, but cannot be told to."""

from collections.abc import Collection

from cds_service.chart.course import Course
from cds_service.chart.stays import OVER, VOID, class_of, inpatient, is_standard, stay_of
from cds_service.fhir.dates import ALWAYS, Calendar
from cds_service.fhir.resources import Encounter

_LONGEST_CLASS = 30


def doubts_of(course: Course, at: float, classes: Collection[str]) -> list[str]:
    """For a patient who is not known to be in hospital: a cause for each such Encounter."""
    records, found = course.records, []
    if records.patient.deceased_boolean or records.patient.deceased_date_time:
        return []
    encounters = records.of(Encounter)
    for one in records.owned([one for one in encounters if one.status not in OVER]):
        if one.status in VOID or (name := class_of(one, classes)) in classes or is_standard(name):
            continue
        stay = stay_of(one, Calendar(course.calendar.zone))
        if stay.start <= at and (at < stay.end or stay.under_way):
            what = f"the class {name[:_LONGEST_CLASS]!r}, which is not in inpatient_classes"
            found.append(f"an Encounter under way has {what if name else 'no class'}")
    if course.admissions and course.admissions[0].calendar.met_bad_date:
        for one in inpatient(records.owned(encounters), classes):
            stay = stay_of(one, calendar := Calendar(course.calendar.zone))
            if calendar.met_bad_date and stay.start <= at and not ALWAYS < stay.end <= at:
                found.append("malformed Encounter: a date is not valid")
    return found
