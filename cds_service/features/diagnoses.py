"""Inputs that come from the problem list."""

from collections.abc import Sequence

from msgspec.structs import replace

from cds_service.chart.facts import Diagnosis, Fact
from cds_service.features.drugs import current_of_class, drugs_unread
from cds_service.features.inputs import Input, known, unknown
from cds_service.features.moment import Moment
from cds_service.features.registry import DIAGNOSES, DRUGS, OPERATIONS, feature
from cds_service.fhir.dates import ALWAYS, DAY
from cds_service.fhir.resources import Condition, Observation

MORSE_WITHIN = 30 * DAY
SELDOM_ENDS = "the diagnosis is marked as over, though this disease seldom ends"
UNCONFIRMED = "the diagnosis is not confirmed"

# The Charlson items of the SURGE-Ahead paper, with the points for each form. Dementia adds one.
_CHARLSON: tuple[dict[str, int], ...] = (
    {"myocardial_infarction": 1},
    {"heart_failure": 1},
    {"peripheral_vascular": 1},
    {"stroke": 1, "cerebrovascular": 1},
    {"chronic_pulmonary": 1},
    {"liver_mild": 1, "liver_severe": 3},
    {"diabetes": 1, "diabetes_complicated": 2},
    {"renal": 2},
)
_COMORBIDITIES = tuple(concept for forms in _CHARLSON for concept in forms)
_COUNT_WHEN_PAST = {"myocardial_infarction", "stroke"}


def ongoing(moment: Moment, *concepts: str) -> list[Diagnosis]:
    return [diagnosis for diagnosis in moment.diagnoses(*concepts) if diagnosis.ended > moment.at]


def yes_or_no(found: Sequence[Fact], unread: str) -> Input:
    """Yes on any firm fact. No only if nothing is suspected and every list was read whole."""
    if firm := [f for f in found if not (isinstance(f, Diagnosis) and f.provisional)]:
        return known(True, firm)
    if found:
        return unknown(UNCONFIRMED, found)
    return unknown(unread) if unread else known(False)


@feature(*DIAGNOSES, *DRUGS)
def parkinsonism(moment: Moment) -> Input:
    concepts = "parkinson_disease", "lewy_body"
    found: list[Fact] = [*ongoing(moment, *concepts), *current_of_class(moment, "levodopa")]
    if not found and (closed := moment.diagnoses(*concepts)):
        return unknown(SELDOM_ENDS, closed)
    return yes_or_no(found, moment.unread(Condition) or drugs_unread(moment, "levodopa"))


@feature(*DIAGNOSES, *OPERATIONS)
def hip_fracture(moment: Moment) -> Input:
    if operation := moment.operation:
        repair = operation.kind and operation.kind.id == "hip_fracture_repair"
        if repair or any("hip_fracture" in record.reasons for record in operation.records):
            return known(True, operation.records)
    since = moment.at - moment.window("hip_fracture")
    fractures = moment.diagnoses("hip_fracture")
    # One marked as mended by the repair still counts; one that healed long ago does not.
    recent = [d for d in fractures if d.dated >= since and not ALWAYS < d.ended < since]
    undated = [d for d in fractures if d.dated == ALWAYS and not d.past and d.ended > moment.at]
    if undated and not recent:
        return unknown("a hip fracture is recorded without a date", undated)
    return yes_or_no(recent, moment.unread(Condition))


@feature(*DIAGNOSES, *DRUGS)
def neurologic_disorder(moment: Moment) -> Input:
    concepts = "parkinson_disease", "epilepsy", "headache_disorder", "neurologic_disorder"
    other = yes_or_no(ongoing(moment, *concepts), moment.unread(Condition))
    if other.value:
        return other
    demented = moment["dementia"]
    return other if demented.value is False else replace(demented, declined=False)


@feature(*DIAGNOSES)
def depression(moment: Moment) -> Input:
    return yes_or_no(
        [d for d in ongoing(moment, "depression") if not d.past], moment.unread(Condition)
    )


def comorbidities(moment: Moment) -> list[Diagnosis]:
    """The Charlson diagnoses that count, beside dementia."""
    return [
        d
        for d in moment.diagnoses(*_COMORBIDITIES)
        if not d.provisional
        and (d.concept in _COUNT_WHEN_PAST or (d.ended > moment.at and not d.past))
    ]


@feature(*DIAGNOSES)
def multimorbidity(moment: Moment) -> Input:
    evidence = comorbidities(moment)
    present = {diagnosis.concept for diagnosis in evidence}
    items = [forms for forms in _CHARLSON if not present.isdisjoint(forms)]
    score = sum([max(map(forms.__getitem__, present.intersection(forms))) for forms in items])
    if moment["dementia"].value:
        score += 1
        evidence += ongoing(moment, "dementia")
    if why := moment.unread(Condition):
        return unknown(why, evidence, at_least=score)
    return known(score, evidence)


@feature(*DIAGNOSES, measures=("morse_history",), window=90)
def recent_fall(moment: Moment) -> Input:
    since = moment.at - moment.window("recent_fall")
    falls = [d for d in moment.diagnoses("fall") if d.dated >= since and not d.provisional]
    morse = moment.latest("morse_history", MORSE_WITHIN)
    if falls or (morse and morse.positive):
        return known(True, [*falls, *([morse] if morse and morse.positive else [])])
    if morse and not moment.chart.gaps.keys() & {Condition.__name__, Observation.__name__}:
        return known(False, [morse])
    return unknown(moment.unread(Observation) or "no fall is recorded, which does not rule one out")
