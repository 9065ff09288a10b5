"""A linear model's weights as a clinician would put them."""

import math
from typing import NamedTuple

import numpy as np

from cds_service.advice.text import percent
from cds_service.models.predictor import Predictor
from cds_service.models.result import DECISION
from cds_service.models.spec import Linear, Term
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


def effects(
    model: Predictor, subjects: dict[str, str], measures: dict[str, Measure]
) -> list[Effect]:
    """From what raises the risk most to what lowers it most. A curve is read at the defaults."""
    formula, found = model.formulas[0], []
    for place, name in enumerate(formula.names):
        measure, rows = measures[name], np.tile(formula.defaults, (2, 1))
        usual = f"1 {measure.unit} higher" if measure.unit else "one point higher"
        step, change = _STEPS.get(name, (1, usual))
        rows[1, place] += step
        if measure.scale == "yes_no":
            rows[:, place], change = (0, 1), "yes instead of no"
        elif rows[1, place] > min(measure.highest, formula.variables[place].highest or math.inf):
            rows[:, place] -= step
        (log_odds,) = formula.slope * np.diff(formula.scores(rows))
        held = max(-_MOST_LOG_ODDS, min(log_odds, _MOST_LOG_ODDS))
        found.append(Effect(subjects[name], change, held))
    return sorted(found, key=lambda effect: -effect.log_odds)


class Equation(NamedTuple):
    title: str
    lines: tuple[str, str]
    # A term's value, weight, mean and SD, and its input's default.
    rows: list[tuple[str, float, float, float, float | None]]


def equations(model: Predictor) -> list[Equation]:
    """Of each variant that is linear."""
    spec, found = model.spec, []
    defaults = {variable.name: variable.default for variable in spec.inputs}
    titles = ["Formula without CRP", "Formula with CRP"] if spec.with_crp else ["Formula"]
    for title, scorer, formula in zip(titles, spec.scorers, model.formulas, strict=True):
        if isinstance(scorer, Linear):
            outcome = "Score" if model.ranks_only else "Risk"
            lines = (
                f"z = {scorer.intercept:g} + the sum of weight × (value − mean) / SD",
                f"{outcome} = 1 / (1 + exp(−({formula.slope:g} z {formula.offset:+g})))",
            )
            rows = [(_value(t), t.weight, t.mean, t.sd, defaults[t.input]) for t in scorer.terms]
            found.append(Equation(title, lines, rows))
    return found


def _value(term: Term) -> str:
    value = f"{term.input} {term.shift:+g}" if term.shift else term.input
    return value if term.transform == "none" else f"{term.transform}({value})"
