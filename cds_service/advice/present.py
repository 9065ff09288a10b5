"""The card on possible delirium now."""

from cds_service.advice.cards import Card, card
from cds_service.advice.situation import Situation
from cds_service.advice.text import line
from cds_service.features.cognition import SCREENS, current_delirium
from cds_service.features.moment import Moment
from cds_service.fhir.dates import ALWAYS

CAUSES = (
    "infection",
    "pain",
    "low oxygen",
    "dehydration, electrolytes and glucose",
    "urinary retention and constipation",
    "new drugs",
    "alcohol or sedative withdrawal",
)


def present_card(situation: Situation) -> Card:
    bundle = situation.wording.bundles.bundle({"high"}, situation.factors, situation.moment)
    return card(
        "deliriumPresent",
        "warning",
        [f"Possible delirium: {_seen(situation.moment)}. Assess the patient and look for causes"],
        [
            line("Check for", CAUSES),
            line("Drugs to review", situation.risky_drugs),
            *bundle.paragraphs,
            "*No risk is predicted for a patient who may be delirious already.*",
        ],
        bundle.suggestions,
    )


def _seen(moment: Moment) -> str:
    show = moment.rules.calendar.show
    evidence = set(moment["delirium_now"].evidence)
    screens = [r for r in moment.readings(*SCREENS) if r.positive and r.source in evidence]
    if screen := max(screens, key=lambda reading: (reading.time, reading.concept), default=None):
        measure = moment.rules.measures[screen.concept]
        what = (
            f"{measure.name} of {screen.value:g}" if measure.scale == "score" else "positive screen"
        )
        return f"{what} on {show(screen.time)}"
    dated = max((diagnosis.dated for diagnosis in current_delirium(moment)), default=ALWAYS)
    return f"diagnosed on {show(dated)}" if dated > ALWAYS else "diagnosed during this stay"
