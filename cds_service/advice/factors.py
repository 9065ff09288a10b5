"""The patient's risk factors, and what the risk-factors table says each one leads to."""

from collections.abc import Callable, Iterable

from cds_service.features.diagnoses import ongoing
from cds_service.features.moment import Moment
from cds_service.features.registry import FEATURES
from cds_service.features.surgery import is_emergency
from cds_service.terminology.tables import Row, Tables

EFFECTS = (
    "at_risk",
    "card_for_operation",
    "card_for_minor_operation",
    "high_bundle",
    "named_beside_model",
    "keeps_sedative",
)


def _at_least(name: str) -> Callable[[Moment, float], float | bool]:
    def test(moment: Moment, threshold: float) -> float | bool:
        value = moment[name].value
        return value is not None and value >= threshold and value

    return test


def _major_surgery(moment: Moment, age: float) -> float | bool:
    return (moment["surgical_risk"].value or 0) > 1 and _at_least("age_years")(moment, age)


def _low_albumin(moment: Moment, threshold: float) -> float | bool:
    value = moment["albumin"].value
    return value is not None and value < threshold and value


# It returns False, True, or the number to show after the factor's name.
Test = Callable[[Moment], float | bool]

_WITH_THRESHOLD = {
    "older": _at_least("age_years"),
    "high_asa": _at_least("asa_class"),
    "major_surgery": _major_surgery,
    "low_albumin": _low_albumin,
}
_PLAIN: dict[str, Callable[[Moment], bool]] = {
    "age_unknown": lambda moment: moment["age_years"].value is None,
    "emergency_surgery": is_emergency,
    "operation": lambda moment: moment.operation is not None,
}
# No model asks about these, so a doubt would otherwise vanish from the card.
_GRAVE_IF_SUSPECTED = {"hip_fracture", "parkinsonism", "delirium_history"}


class Factors(dict[str, str]):
    """Those that hold, each with its name for a card, the weightiest first."""

    def __init__(self, effects: dict[str, set[str]]) -> None:
        self._effects = effects

    def leading_to(self, *effects: str) -> list[str]:
        found = [f for f in self if not self._effects[f].isdisjoint(effects)]
        # The lesser of two overlapping factors adds nothing to read.
        repeats = {"dementia": "cognitive_impairment", "older": "major_surgery"}
        hidden = {repeats.get(factor) for factor in found}
        return [self[factor] for factor in found if factor not in hidden]

    def would_lead_to(self, effect: str, factors: Iterable[str]) -> bool:
        return any(effect in self._effects.get(factor, ()) for factor in factors)


class FactorTable:
    def __init__(self, tables: Tables, diagnoses: set[str]) -> None:
        known = {*_WITH_THRESHOLD, *_PLAIN, *FEATURES, *diagnoses}
        self._rows: list[tuple[str, str, Test]] = []
        self._effects: dict[str, set[str]] = {}
        for row in tables.checked("risk-factors", "factor", "name", "threshold", *EFFECTS):
            factor = row.one_of("factor", known)
            self._effects[factor] = {effect for effect in EFFECTS if row.yes(effect)}
            self._rows.append((factor, row["name"], self._test_of(factor, row)))
        self.names = set(self._effects)

    def of(self, moment: Moment) -> Factors:
        factors = Factors(self._effects)
        for factor, name, test in self._rows:
            if (held := test(moment)) is not False:
                factors[factor] = name if held is True else f"{name} {held:.3g}"
            elif factor in _GRAVE_IF_SUSPECTED and (given := moment[factor]).why and given.evidence:
                factors[factor] = f"possible {name}"
        return factors

    def _test_of(self, factor: str, row: Row) -> Test:
        if factor in _WITH_THRESHOLD:
            test, threshold = _WITH_THRESHOLD[factor], row.number("threshold")
            return lambda moment: test(moment, threshold)
        if factor in _PLAIN:
            return _PLAIN[factor]
        if factor in FEATURES:
            return lambda moment: moment[factor].value is True
        # Past seizures or withdrawal are as good a reason to keep a sedative as present ones.
        found = Moment.diagnoses if "keeps_sedative" in self._effects[factor] else ongoing
        return lambda moment: factor in moment.chart.diagnoses and bool(found(moment, factor))
