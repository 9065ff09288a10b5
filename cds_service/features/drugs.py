"""Inputs that come from the drug list."""

from msgspec.structs import replace

from cds_service.chart.drugs import Drug
from cds_service.features.inputs import Input, known, unknown
from cds_service.features.moment import Moment
from cds_service.features.registry import DRUGS, OPERATIONS, feature
from cds_service.fhir.dates import NEVER
from cds_service.terminology.drugs import NO_DRUG, NOT_A_DRUG

# "Resume after surgery" is said of a home drug, not of a post-operative one.
_BEFORE = {"premedication", "home"}
_SEDATIVES = {"benzodiazepine", "z_drug", "hypnotic"}
_ONLY_INPATIENT = "the chart holds inpatient orders only, and no home drugs"
_NO_END_DATE = "a finished drug has no end date, so it may have been current then"


def current_of_class(moment: Moment, name: str) -> list[Drug]:
    return [d for d in moment.drugs_of_class(name) if moment.is_current(d)]


def drugs_unread(moment: Moment, name: str) -> str:
    """Why the drug list cannot show that no drug of that class is taken; empty if it can."""
    if why := moment.unread(*DRUGS) or _unidentified(moment, moment.possible_drugs):
        return why
    doubtful = moment.drugs_of_class(name)
    return _NO_END_DATE if any(moment.is_current(drug) is None for drug in doubtful) else ""


def _unidentified(moment: Moment, drugs: list[Drug]) -> str:
    found = any(not d.product.identified and moment.is_current(d) is not False for d in drugs)
    return "a drug could not be identified" if found else ""


def is_intraoperative(drug: Drug) -> bool:
    said = "intraoperative" in drug.context and not drug.context & _BEFORE
    return said or "procedural" in drug.product.classes


def _count(moment: Moment, drugs: list[Drug], why: str = "", note: str = "") -> Input:
    """Of those, the distinct ones in current use; a lower bound if any may be missing."""
    current = [drug for drug in drugs if moment.is_current(drug)]
    names = {drug.product.identity for drug in current}
    doubtful = {drug.product.identity for drug in drugs if moment.is_current(drug) is None} - names
    if why := moment.unread(*DRUGS) or why or (_NO_END_DATE if doubtful else ""):
        return unknown(why, current, at_least=len(names - {""}))
    return known(len(names), current, note)


def _begun(moment: Moment) -> list[Drug]:
    return [
        drug
        for drug in moment.possible_drugs
        if drug.start <= moment.known_until(drug)
        and drug.state != "intended"
        and NOT_A_DRUG not in drug.product.classes
    ]


@feature(*DRUGS)
def medication_count(moment: Moment) -> Input:
    long_term = [d for d in _begun(moment) if not (d.inpatient or d.as_needed or d.short_course)]
    # A course that ended years ago does not show that the home drugs were listed.
    recorded = moment.possible_drugs or moment.recorded_drugs
    only_inpatient = any(drug.inpatient for drug in recorded) and all(
        drug.inpatient or drug.product is NO_DRUG for drug in recorded
    )
    return _count(moment, long_term, _ONLY_INPATIENT if only_inpatient else "")


@feature(*DRUGS)
def oral_drug_count(moment: Moment) -> Input:
    drugs = [drug for drug in _begun(moment) if drug.product.oral is not False]
    assumed = any(drug.product.oral is None and moment.is_current(drug) for drug in drugs)
    return _count(moment, drugs, note="a drug with no stated form is taken as oral" * assumed)


@feature(*DRUGS)
def sedative_count(moment: Moment) -> Input:
    drugs = [*moment.possible_drugs, *moment.chart.signed_drugs]
    sedatives = [d for d in drugs if d.product.classes & _SEDATIVES and not is_intraoperative(d)]
    return _count(moment, sedatives, _unidentified(moment, drugs))


@feature(*DRUGS, *OPERATIONS)
def benzodiazepine(moment: Moment) -> Input:
    """Home use or premedication."""
    signed = [] if moment.operation and moment.operation.begun else moment.chart.signed_drugs
    drafts = [drug for drug in signed if "benzodiazepine" in drug.product.classes]
    found = [
        d for d in [*current_of_class(moment, "benzodiazepine"), *drafts] if _before(moment, d)
    ]
    if any(drug in drafts for drug in found):
        # Nothing is newer than the order being signed.
        return replace(known(True, found), as_of=NEVER)
    if found:
        return known(True, found)
    why = drugs_unread(moment, "benzodiazepine") or _unidentified(moment, signed)
    return unknown(why) if why else known(False)


def _before(moment: Moment, drug: Drug) -> bool:
    if drug.context & _BEFORE:
        return True
    rescue = bool(drug.context & {"seizure", "epilepsy"}) and (drug.as_needed or drug.short_course)
    return not (
        rescue
        or _starts_after(moment, drug)
        or is_intraoperative(drug)
        or "postoperative" in drug.context
    )


def _starts_after(moment: Moment, drug: Drug) -> bool:
    if moment.operation is None:
        return False
    # An operation that is late may begin later still.
    return drug.start > max(moment.rules.calendar.latest(moment.operation.start), moment.visible)
