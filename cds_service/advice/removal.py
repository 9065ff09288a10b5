"""When it is safe to offer to remove a draft. Stopping a regular sedative can cause seizures."""

from cds_service.advice.situation import DrugRule, Situation
from cds_service.chart.drugs import FINISHED, Drug
from cds_service.features.drugs import medication_count
from cds_service.features.moment import Moment
from cds_service.features.registry import DRUGS
from cds_service.fhir.dates import DAY, NEVER
from cds_service.fhir.resources import NO_ID, Condition

RECENT_USE = 90 * DAY
# In hospital these are given for procedures, seizures or withdrawal, not for sleep.
_NOT_FOR_SLEEP = {"chlordiazepoxide", "clobazam", "clomethiazole", "clonazepam", "midazolam"}


def may_remove(situation: Situation, drug: Drug, rule: DrugRule) -> bool:
    return (
        drug.state == "draft"
        and not drug.source.endswith(NO_ID)
        and _is_only_for_sleep(situation, drug)
        and _is_new(situation.moment, rule)
        and not _has_reason_to_keep(situation)
    )


def _is_only_for_sleep(situation: Situation, drug: Drug) -> bool:
    context = drug.context
    parts = situation.wording.rules_of_parts(drug.product).values()
    return (
        all(part and part.removable_if_new_to for part in parts)
        and drug.product.ingredients.isdisjoint(_NOT_FOR_SLEEP)
        and drug.product.oral is not False
        and not drug.urgent
        and context.isdisjoint({"home", "premedication", "other_purpose", "systemic"})
        and ("sleep" in context or "reason_given" not in context)
    )


def _has_reason_to_keep(situation: Situation) -> bool:
    chart = situation.moment.chart
    orders = [*chart.interventions, *chart.signed_services]
    return (
        bool(situation.factors.leading_to("keeps_sedative"))
        or any("keeps_sedative" in order.service.marks for order in orders)
        or any(
            situation.factors.would_lead_to("keeps_sedative", drug.context)
            for drug in [*situation.moment.recorded_drugs, *chart.signed_drugs]
        )
        # Signed beside adrenaline, an antihistamine is for anaphylaxis.
        or any("epinephrine" in drug.product.ingredients for drug in chart.signed_drugs)
    )


def _is_new(moment: Moment, rule: DrugRule) -> bool:
    answers = moment.readings(*rule.removable_if_new_to, within=RECENT_USE)
    return (
        not moment.unread(Condition, *DRUGS)
        and _lists_every_drug(moment)
        and not any(answer.positive for answer in answers)
        and not any(_may_be_recent_use(moment, drug, rule) for drug in moment.recorded_drugs)
    )


def _lists_every_drug(moment: Moment) -> bool:
    """A count that someone stated says nothing of which drugs they are."""
    listed, stated = medication_count(moment).value, moment["medication_count"].value
    return listed is not None and stated is not None and stated <= listed


def _may_be_recent_use(moment: Moment, drug: Drug, rule: DrugRule) -> bool:
    if drug.state in FINISHED:
        # It may have been taken until its record last changed, whatever its end date says.
        dates = [date for date in (drug.end, drug.updated) if date < NEVER]
        if dates and max(dates) < moment.at - RECENT_USE:
            return False
    product = drug.product
    return not (product.identified and rule.removable_if_new_to.isdisjoint(product.classes))
