"""Scores a linear model."""

import math
from functools import lru_cache

import numpy as np

from cds_service.models.formula import Estimate, Formula
from cds_service.models.spec import Linear, Model
from cds_service.models.spread import EITHER, Array, Unknowns, central_interval, likely, variance


class LinearFormula(Formula):
    def __init__(self, model: Model, scorer: Linear) -> None:
        super().__init__(model, scorer)
        self._intercept = scorer.intercept
        terms = sorted(scorer.terms, key=lambda term: self.place[term.input])
        self._of = np.array([self.place[term.input] for term in terms])
        self._firsts = np.searchsorted(self._of, range(len(self.names)))
        numbers = np.array([(t.weight, t.mean, t.sd, t.shift) for t in terms], dtype=float)
        self._weight, self._mean, self._sd, self._shift = numbers.T.copy()
        self._squares = [n for n, term in enumerate(terms) if term.transform == "square"]
        self._logs = [n for n, term in enumerate(terms) if term.transform == "log"]
        self._plain = len(terms) == len(self.names) and not (
            self._squares or self._logs or self._shift.any()
        )
        # What the unknowns leave open depends on which they are, not on the patient's values.
        self._open = lru_cache(maxsize=4096)(self._left_open)

    def shares(self, rows: Array) -> Array:
        """Of each input, over all its terms."""
        values = self.clipped(rows)
        if self._plain:
            return self._weighted(values)
        values = values[..., self._of] + self._shift
        values[..., self._squares] **= 2
        values[..., self._logs] = np.log(values[..., self._logs])
        return np.add.reduceat(self._weighted(values), self._firsts, axis=-1)

    def _weighted(self, values: Array) -> Array:
        # Adding zero turns -0.0 into 0.0.
        weighted: Array = self._weight * (values - self._mean) / self._sd + 0.0
        return weighted

    def scores(self, rows: Array) -> Array:
        scores: Array = self._intercept + np.ascontiguousarray(self.shares(rows)).sum(axis=-1)
        return scores

    def explain(self, row: Array) -> tuple[float, Array]:
        shares = self.shares(row)
        return self._intercept + float(shares.sum()), shares

    def estimate(self, row: Array, unknowns: Unknowns, circumstances: frozenset[str]) -> Estimate:
        score, shares = self.explain(row)
        below, above, order = self._open(unknowns, circumstances)
        return Estimate(score, score + below, score + above, order, shares)

    def _left_open(
        self, unknowns: Unknowns, circumstances: frozenset[str]
    ) -> tuple[float, float, tuple[str, ...]]:
        """How far the unknown inputs may lie from their defaults, and they by how much."""
        low = high = 0.0
        drawn, variances = [], {}
        for name, at_least in unknowns:
            if name in EITHER:
                ends = self._changes(name, at_least, np.array([0.0, 1.0])).tolist()
                low, high, variances[name] = low + min(ends), high + max(ends), math.inf
            else:
                values, chances = likely(self.variables[self.place[name]], at_least, circumstances)
                drawn.append((self._changes(name, at_least, values), chances))
                variances[name] = variance(drawn[-1])
        below, above = central_interval(drawn)
        return low + below, high + above, tuple(sorted(variances, key=lambda n: -variances[n]))

    def _changes(self, name: str, at_least: int, values: Array) -> Array:
        place, rows = self.place[name], np.tile(self.defaults, (len(values) + 1, 1))
        rows[:, place] = [max(self.defaults[place], at_least), *values]
        shares = self.shares(rows)[:, place]
        changes: Array = shares[1:] - shares[0]
        return changes
