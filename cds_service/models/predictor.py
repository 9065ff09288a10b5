"""A model that is ready to score: one patient for a card, or many for a study."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from cds_service.features.inputs import Input
from cds_service.models import safety
from cds_service.models.formula import Formula
from cds_service.models.linear import LinearFormula
from cds_service.models.recipes import PREOPERATIVE
from cds_service.models.result import Ranking, Result
from cds_service.models.spec import Linear, Model
from cds_service.models.spread import EITHER, Array
from cds_service.models.trees import TreeFormula


class Predictor:
    def __init__(self, spec: Model) -> None:
        self.spec = spec
        self.names = tuple(variable.name for variable in spec.inputs)
        self.unfit = safety.unfit(spec)
        self.ranks_only = safety.ranks_only(spec)

    @cached_property
    def formulas(self) -> list[Formula]:
        """The usual one, and then any for a known CRP."""
        return [
            LinearFormula(self.spec, s) if isinstance(s, Linear) else TreeFormula(self.spec, s)
            for s in self.spec.scorers
        ]

    def score(
        self, inputs: Mapping[str, Input], circumstances: Collection[str] = ()
    ) -> Result | Ranking:
        """For a pre-operative model."""
        has_crp = self.spec.with_crp is not None and inputs["crp"].value is not None
        formula, row, unknowns = self.formulas[has_crp], [], []
        for variable in formula.variables:
            given = inputs[variable.name]
            if (value := given.value) is None:
                value = max(variable.default or 0, given.at_least)
                unknowns.append((variable.name, given.at_least))
            row.append(value)
        found = formula.estimate(np.array(row, float), tuple(unknowns), frozenset(circumstances))
        probability, low, high = formula.probabilities(np.array(found[:3])).tolist()
        ask = tuple([name for name in found.order if not inputs[name].declined])
        shares = dict(zip(formula.names, found.shares.tolist(), strict=True))
        above = self.spec.threshold is not None and probability > self.spec.threshold
        if self.ranks_only:
            return Ranking(self.spec.id, self.rank(probability), ask, shares, above)
        divided = not EITHER.isdisjoint(found.order)
        return Result(self.spec.id, probability, (low, high), ask, shares, divided, above)

    def predict(
        self,
        matrix: Array,
        at_least: Array | None = None,
        circumstances: Sequence[Collection[str]] | None = None,
    ) -> Array:
        """What serving gives as `probability`. The columns are `names`, and NaN is unknown."""
        matrix = np.asarray(matrix, dtype=float)
        if self.spec.recipe not in PREOPERATIVE:
            formula = self.formulas[0]
            return formula.probabilities(formula.scores(formula.filled(matrix[:, formula.columns])))
        at_least = np.zeros_like(matrix) if at_least is None else np.asarray(at_least, dtype=float)
        has_crp = np.zeros(len(matrix), bool)
        if self.spec.with_crp:
            has_crp = ~np.isnan(matrix[:, self.names.index("crp")])
        probabilities = np.empty(len(matrix))
        for variant, formula in enumerate(self.formulas):
            rows = np.flatnonzero(has_crp == variant)
            cells = np.ix_(rows, np.array(formula.columns))
            held = [frozenset(circumstances[n] if circumstances else ()) for n in rows.tolist()]
            scores = formula.central(matrix[cells], at_least[cells], held)
            probabilities[rows] = formula.probabilities(scores)
        return probabilities

    def rank(self, probability: float) -> float:
        """Among equal scores, the middle. It never claims that nobody scores higher."""
        quantiles = self.spec.quantiles
        below = (bisect_left(quantiles, probability) + bisect_right(quantiles, probability)) / 2
        return round(below / (len(quantiles) + 1), 3)
