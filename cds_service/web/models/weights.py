"""A linear model's weights as a clinician would put them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from cds_service.advice.text import percent, sentence
from cds_service.models.result import DECISION
from cds_service.models.spec import Model, Term
from cds_service.terminology.values import Measure

# Where one unit is too small to mean anything, or has a better name: the step, and its words.
_STEPS = {
    "age_months": (60, "5 years older"),
    "age_years": (5, "5 years older"),
    "asa_class": (1, "one class higher"),
    "creatinine_clearance": (10, "10 mL/min higher"),
    "medication_count": (1, "one more"),
    "oral_drug_count": (1, "one more"),
    "sedative_count": (1, "one more"),
    "surgery_minutes": (60, "one hour longer"),
    "surgical_risk": (1, "one class higher"),
}
# Further out, the odds would overflow and the percentage cannot move.
_MOST_LOG_ODDS = 20


class Effect(NamedTuple):
    name: str
    change: str
    log_odds: float

    @property
    def odds(self) -> float:
        return math.exp(self.log_odds)

    @property
    def example(self) -> str:
        """What the change makes of a risk at the decision threshold."""
        odds = self.odds * DECISION / (1 - DECISION)
        return percent(odds / (1 + odds))


def effects(model: Model, measures: Mapping[str, Measure]) -> list[Effect]:
    """From what raises the risk most to what lowers it most."""
    found = [_effect(term, model.platt.slope, measures[term.input]) for term in model.terms]
    return sorted(found, key=lambda effect: -effect.log_odds)


def _effect(term: Term, slope: float, measure: Measure) -> Effect:
    usual = f"1 {measure.unit} higher" if measure.unit else "one point higher"
    step, change = _STEPS.get(
        term.input, (1, "yes instead of no" if measure.scale == "yes_no" else usual)
    )
    log_odds = max(-_MOST_LOG_ODDS, min(slope * term.weight * step / term.sd, _MOST_LOG_ODDS))
    return Effect(sentence(measure.name.removesuffix(" in months")), change, log_odds)
