"""All that the methods and their report need to know of one admission."""

from dataclasses import dataclass

from cds_service.assess import Assessor
from cds_service.chart.admissions import Admission
from cds_service.chart.course import Course
from cds_service.chart.person import person_of
from cds_service.chart.records import Records
from cds_service.features.daily import daily_values
from cds_service.fhir.dates import ALWAYS
from cds_service.study.labels.counts import READ, UNREAD, Counts
from cds_service.study.labels.lacking import lists_in
from cds_service.study.labels.methods import RULES


@dataclass(slots=True)
class Evidence:
    encounter: str
    patient: str
    start: float
    age: float | None
    sex: str
    language: str
    days: float | None
    discharged_to: str
    died: bool
    # By method. "actions" is added once there is a model.
    labels: dict[str, bool | None]
    # The actions model's inputs; one that is unknown is absent.
    counts: dict[str, float]
    notes_read: int
    notes_unread: int
    # Those of which the patient's chart holds any entry.
    lists: frozenset[str]


def dated_course(site: Assessor, records: Records) -> Course:
    """Unlike `site.course` it has no today, so the same records give the same rows on any day."""
    return Course(records, site.terms, site.calendar.zone, site.config.inpatient_classes)


def evidence_in(assessor: Assessor, records: Records) -> list[Evidence]:
    return evidence_of(dated_course(assessor, records))


def evidence_of(course: Course) -> list[Evidence]:
    counts = Counts(course)
    return [_of_admission(counts, admission) for admission in course.admissions]


def _of_admission(counts: Counts, admission: Admission) -> Evidence:
    course, records = counts.course, counts.course.records
    person, dated = person_of(records.patient), admission.start > ALWAYS
    return Evidence(
        encounter=admission.id,
        patient=records.patient.key,
        start=admission.start,
        age=daily_values(course, admission.start, ["age_years"]).get("age_years")
        if dated
        else None,
        sex=person.sex,
        language=person.language,
        days=admission.days,
        discharged_to=admission.discharged_to,
        died=admission.died,
        labels={name: rule(counts, admission) for name, rule in RULES.items()},
        counts=counts.of(admission),
        notes_read=counts.notes[admission][READ],
        notes_unread=counts.notes[admission][UNREAD],
        lists=lists_in(records),
    )
