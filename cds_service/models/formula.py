"""What linear models and trees share: filling in inputs, and turning a score into a risk."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cds_service.models.spec import Linear, Model, Trees
from cds_service.models.spread import Array, Unknowns


class Estimate(NamedTuple):
    """Scores, before calibration."""

    score: float
    low: float
    high: float
    # The unknown inputs, by how much each could move the score.
    order: tuple[str, ...]
    shares: Array


class Formula(ABC):
    """Its rows hold its own inputs, in the order of `names`."""

    def __init__(self, model: Model, scorer: Linear | Trees) -> None:
        self.names = scorer.inputs
        places = {variable.name: place for place, variable in enumerate(model.inputs)}
        # Where its inputs are among the model's.
        self.columns = [places[name] for name in self.names]
        self.variables = [model.inputs[column] for column in self.columns]
        self.place = {name: place for place, name in enumerate(self.names)}
        self.defaults = np.array([v.default for v in self.variables], dtype=float)
        lowest = [-np.inf if v.lowest is None else v.lowest for v in self.variables]
        highest = [np.inf if v.highest is None else v.highest for v in self.variables]
        self._bounds = np.array([lowest, highest])
        self._bounded = bool(np.isfinite(self._bounds).any())
        self.slope, self.offset = scorer.platt.slope, scorer.platt.offset
        for step in model.recalibrations:
            self.slope *= step.slope
            self.offset = step.slope * self.offset + step.intercept

    @abstractmethod
    def scores(self, rows: Array) -> Array: ...

    @abstractmethod
    def explain(self, row: Array) -> tuple[float, Array]:
        """The score, and each input's share of it."""

    @abstractmethod
    def estimate(self, row: Array, unknowns: Unknowns, circumstances: frozenset[str]) -> Estimate:
        """For a pre-operative model. The row is filled in."""

    def central(
        self, rows: Array, at_least: Array, circumstances: Sequence[frozenset[str]]
    ) -> Array:
        """The `estimate`'s score, for many rows in which NaN is unknown."""
        return self.scores(self.filled(rows, at_least))

    def filled(self, rows: Array, at_least: Array | None = None) -> Array:
        defaults = self.defaults
        if at_least is not None:
            defaults = np.where(at_least > 0, np.maximum(defaults, at_least), defaults)
        return np.where(np.isnan(rows), defaults, rows)

    def clipped(self, rows: Array) -> Array:
        clipped: Array = rows.clip(*self._bounds) if self._bounded else rows
        return clipped

    def probabilities(self, scores: Array) -> Array:
        return logistic(self.slope * scores + self.offset)


def logistic(log_odds: Array) -> Array:
    probabilities: Array = (1 + np.tanh(log_odds / 2)) / 2
    return probabilities


def logit(probabilities: Array) -> Array:
    """A forest can be certain, which has no log odds."""
    held = probabilities.clip(1e-7, 1 - 1e-7)
    log_odds: Array = np.log(held / (1 - held))
    return log_odds
