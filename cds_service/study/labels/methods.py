"""The methods that label an admission by a rule. None is unknown, which is never "no"."""

from collections.abc import Callable

from cds_service.chart.admissions import Admission
from cds_service.chart.facts import Diagnosis
from cds_service.errors import BadInput
from cds_service.fhir.dates import ALWAYS, DAY, NEVER
from cds_service.study.labels.counts import READ, UNREAD, Counts
from cds_service.terminology.actions import action_inputs

METHODS = ("icd", "kim", "keywords", "actions", "screen")
NAMES = {
    "icd": "ICD codes",
    "kim": "Kim",
    "keywords": "Keywords",
    "actions": "Clinician actions",
    "screen": "Screens",
}
# Of discharge.
_CODED_WITHIN = 30 * DAY


def icd(counts: Counts, admission: Admission) -> bool | None:
    chart = counts.course.chart
    firm = [d for d in chart.diagnoses.get("delirium", ()) if not (d.past or d.provisional)]
    said = {_is_of(admission, found, counts) for found in firm}
    if True in said:
        return True
    # Billing codes are written at discharge.
    return None if None in said or admission.end == NEVER or "Condition" in chart.gaps else False


def _is_of(admission: Admission, found: Diagnosis, counts: Counts) -> bool | None:
    time = found.dated if found.dated > ALWAYS else found.recorded
    if placed := counts.during([found.encounter], time):
        return placed is admission
    if time == ALWAYS:
        # One that names an Encounter which the export lacks may be from any other stay.
        return True if counts.course.admissions == [admission] and not found.encounter else None
    coded_late = time == found.recorded and admission.end <= time <= admission.end + _CODED_WITHIN
    return None if coded_late and not found.encounter else False


def kim(counts: Counts, admission: Admission) -> bool | None:
    """A code, or any antipsychotic."""
    coded = icd(counts, admission)
    antipsychotics = action_inputs(counts.course.terms.tables).get("actions.antipsychotic")
    if antipsychotics is None:
        raise BadInput("actions.csv: Kim's method needs the row for antipsychotic")
    if coded or counts.count(admission, antipsychotics):
        return True
    return coded if counts.is_whole(admission, "drug") else None


def keywords(counts: Counts, admission: Admission) -> bool | None:
    if counts.notes[admission].keys() - {READ, UNREAD}:
        return True
    return False if counts.is_whole(admission, "keyword") else None


def screen(counts: Counts, admission: Admission) -> bool | None:
    return counts.course.screened(admission.start, admission.end)


RULES: dict[str, Callable[[Counts, Admission], bool | None]] = {
    rule.__name__: rule for rule in (icd, kim, keywords, screen)
}
