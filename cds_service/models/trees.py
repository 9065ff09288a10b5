"""Scores boosted trees and forests."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from cds_service.models.draws import Draws, draws_for
from cds_service.models.forest import Forest
from cds_service.models.formula import Estimate, Formula, logit
from cds_service.models.spec import Model, Trees
from cds_service.models.spread import EITHER, TAIL, Array, Unknowns


class TreeFormula(Formula):
    def __init__(self, model: Model, scorer: Trees) -> None:
        super().__init__(model, scorer)
        self._spec, self._forest = scorer, Forest(scorer)
        at_roots = self._forest.value[self._forest.roots].sum(keepdims=True)
        self._average = float(self._link(at_roots)[0])
        self._draws = lru_cache(maxsize=512)(self._draw)

    def scores(self, rows: Array) -> Array:
        """With NaN, by the branches for missing values."""
        return self._link(self._forest.totals(self.clipped(rows)))

    def explain(self, row: Array) -> tuple[float, Array]:
        total, shares = self._forest.explain(self.clipped(row))
        score = float(self._link(np.array([total]))[0])
        if self._spec.combine == "mean":
            # From probability to log odds, so that shares mean the same in every model.
            moved, trees = shares.sum(), len(self._spec.trees)
            shares *= (score - self._average) / moved if abs(moved) > 1e-9 else 4 / trees
        return score, shares

    def estimate(self, row: Array, unknowns: Unknowns, circumstances: frozenset[str]) -> Estimate:
        """A missing branch has learnt who goes unmeasured, so it is not used for one patient."""
        score, shares = self.explain(row)
        if not unknowns:
            return Estimate(score, score, score, (), shares)
        draws = self._draws(unknowns, circumstances)
        scores = self._scored(row, unknowns, draws.rows)
        ranked = np.sort(scores[draws.by_answer], axis=1)
        tail = int(TAIL * ranked.shape[1])
        variances = {
            name: math.inf if name in EITHER else variance
            for (name, _), variance in zip(unknowns, scores[draws.probes].var(axis=1), strict=True)
        }
        order = tuple(sorted(variances, key=lambda name: -variances[name]))
        low, high = float(ranked[:, tail].min()), float(ranked[:, -1 - tail].max())
        return Estimate(_median(ranked[0]), low, high, order, shares)

    def central(
        self, rows: Array, at_least: Array, circumstances: Sequence[frozenset[str]]
    ) -> Array:
        central, gaps = super().central(rows, at_least, circumstances), np.isnan(rows)
        for n in np.flatnonzero(gaps.any(axis=1)).tolist():
            unknowns = tuple((self.names[p], int(at_least[n, p])) for p in np.flatnonzero(gaps[n]))
            draws = self._draws(unknowns, circumstances[n])
            needed, places = np.unique(draws.by_answer[0], return_inverse=True)
            scores = self._scored(rows[n], unknowns, draws.rows[needed])
            central[n] = _median(np.sort(scores[places]))
        return central

    def _scored(self, row: Array, unknowns: Unknowns, values: Array) -> Array:
        rows = np.tile(row, (len(values), 1))
        rows[:, [self.place[name] for name, _ in unknowns]] = values
        return self.scores(rows)

    def _draw(self, unknowns: Unknowns, circumstances: frozenset[str]) -> Draws:
        variables = [(self.variables[self.place[name]], least) for name, least in unknowns]
        return draws_for(variables, circumstances)

    def _link(self, totals: Array) -> Array:
        spec = self._spec
        return logit(totals / len(spec.trees)) if spec.combine == "mean" else spec.base + totals


def _median(ranked: Array) -> float:
    """Of an even number, the higher of the middle two."""
    return float(ranked[len(ranked) // 2])
