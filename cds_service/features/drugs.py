"""Inputs that come from the drug list."""

from msgspec.structs import replace

from cds_service.chart.facts import Drug
from cds_service.features.inputs import Input, known, unknown
from cds_service.features.moment import Moment
from cds_service.features.registry import DRUGS, OPERATIONS, feature
from cds_service.fhir.dates import DAY, NEVER

_NO_END_DATE = "a finished drug has no end date, so it may have been current then"


def current_of_class(moment: Moment, name: str) -> list[Drug]:
    return [d for d in moment.recorded_drugs if name in d.product.classes and moment.is_current(d)]


def drugs_unread(moment: Moment, name: str) -> str:
    """Why the drug list cannot show that no drug of that class is taken; empty if it can."""
    if why := moment.unread(*DRUGS):
        return why
    for drug in moment.recorded_drugs:
        if not drug.product.identified and moment.is_current(drug) is not False:
            return "a drug could not be identified"
    doubtful = (d for d in moment.recorded_drugs if name in d.product.classes)
    return _NO_END_DATE if any(moment.is_current(drug) is None for drug in doubtful) else ""


def is_intraoperative(drug: Drug) -> bool:
    said = "intraoperative" in drug.context and "premedication" not in drug.context
    return said or "procedural" in drug.product.classes


@feature(*DRUGS)
def medication_count(moment: Moment) -> Input:
    drugs = [d for d in moment.recorded_drugs if "not_a_drug" not in d.product.classes]
    long_term = [
        d
        for d in drugs
        if not (d.inpatient or d.as_needed or d.short_course or d.state == "intended")
        and d.start <= moment.visible
    ]
    current = [drug for drug in long_term if moment.is_current(drug)]
    names = {drug.product.identity for drug in current}
    doubtful = {d.product.identity for d in long_term if moment.is_current(d) is None} - names
    why = moment.unread(*DRUGS)
    if not why and "" in names:
        why = "a drug record names no drug that could be read"
    elif not why and doubtful:
        why = _NO_END_DATE
    elif not why and drugs and all(drug.inpatient for drug in drugs):
        why = "the chart holds inpatient orders only, and no home drugs"
    return unknown(why, current, at_least=len(names - {""})) if why else known(len(names), current)


@feature(*DRUGS, *OPERATIONS)
def benzodiazepine(moment: Moment) -> Input:
    """Home use or premedication."""
    signed = [] if moment.operation and moment.operation.begun else moment.signed_drugs
    drafts = [drug for drug in signed if "benzodiazepine" in drug.product.classes]
    found = [
        d for d in [*current_of_class(moment, "benzodiazepine"), *drafts] if _before(moment, d)
    ]
    if any(drug in drafts for drug in found):
        # Nothing is newer than the order being signed.
        return replace(known(True, found), as_of=NEVER)
    if found:
        return known(True, found)
    if any(not drug.product.identified for drug in signed):
        return unknown("a drug being signed could not be identified")
    why = drugs_unread(moment, "benzodiazepine")
    return unknown(why) if why else known(False)


def _before(moment: Moment, drug: Drug) -> bool:
    if "premedication" in drug.context:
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
    start = moment.operation.start
    # An operation known only by its day may begin at any hour of it; one that is late, later still.
    if start < NEVER and moment.rules.calendar.is_midnight(start):
        start += DAY
    return drug.start > max(start, moment.visible)
