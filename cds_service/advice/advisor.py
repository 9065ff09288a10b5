"""Which cards appear, and in which order."""

from cds_service.advice.bundles import BundleTable
from cds_service.advice.cards import Card, card
from cds_service.advice.drugs import drug_card, parkinsonism_card
from cds_service.advice.factors import FactorTable
from cds_service.advice.present import present_card
from cds_service.advice.risk import risk_card
from cds_service.advice.situation import Prediction, Situation, Wording
from cds_service.advice.text import line, listed
from cds_service.features.moment import PARTS, Moment
from cds_service.terminology.tables import Tables
from cds_service.terminology.terminology import Terminology


class Advisor:
    def __init__(self, tables: Tables, terms: Terminology) -> None:
        self._factors = FactorTable(tables, terms.diagnoses.concepts)
        bundles = BundleTable(tables, self._factors.names, terms.site)
        self.wording = Wording(tables, bundles, terms.drugs)

    def situation(
        self,
        moment: Moment,
        predictions: list[Prediction],
        not_applied: dict[str, str],
        signing: bool,
    ) -> Situation:
        factors = self._factors.of(moment)
        return Situation(moment, factors, predictions, not_applied, signing, self.wording)


def cards_for(situation: Situation) -> list[Card]:
    moment, factors = situation.moment, situation.factors
    if moment.chart.died <= moment.at:
        return []
    main = present_card(situation) if moment["delirium_now"].value else risk_card(situation)
    cards = [c for c in (parkinsonism_card(situation), main, drug_card(situation)) if c]
    if moment.chart.gaps:
        cards = [noting_gaps(shown, situation) for shown in cards]
        # Admissions only help to date other facts, so their loss alone is worth no card.
        matters = moment.chart.gaps.keys() - {"Encounter"}
        if matters and not cards and factors.keys() & {"operation", "older", "age_unknown"}:
            cards.append(_unassessed_card(moment, _unread(situation)))
    return cards


def noting_gaps(shown: Card, situation: Situation) -> Card:
    if situation.moment.chart.gaps:
        shown.detail = f"{_unread(situation)} The risk may be higher than shown.\n\n{shown.detail}"
    return shown


def _unread(situation: Situation) -> str:
    return line("Could not be read", situation.unread)


def _unassessed_card(moment: Moment, unread: str) -> Card:
    parts = listed(part for name, part in PARTS.items() if name in moment.chart.gaps)
    return card(
        "deliriumUnassessed",
        "info",
        [f"Delirium risk not assessed: {what} could not be read" for what in (parts, "the chart")],
        [
            unread,
            "This does not mean that there is no risk. Check the chart for dementia, earlier "
            "delirium, hip fracture, parkinsonism and sedating drugs.",
        ],
    )
