"""How far unknown terms could move a sum. It is exact on a fine grid, so it never varies."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from cds_service.models.spec import MOST_VALUES, Spread, Variable

Array = NDArray[np.float64]
# Possible values, and the chance of each.
Distribution = tuple[Array, Array]

# An unknown input's name, and the least that it can be.
Unknowns = tuple[tuple[str, int], ...]

TAIL = 0.025
# These say whether there is dementia, which weighs so much that a range covers both answers.
EITHER = frozenset({"dementia", "cognitive_impairment", "neurologic_disorder"})
_GRID = 0.002
_MOST_STEPS = 25_000


def likely(variable: Variable, at_least: int, circumstances: Collection[str]) -> Distribution:
    shifted = (spread for when, spread in variable.unknown_if.items() if when in circumstances)
    return distribution(next(shifted, variable.unknown or Spread()), at_least)


def distribution(spread: Spread, at_least: float = 0) -> Distribution:
    if spread.counts:
        values = np.array(list(spread.counts), dtype=float)
        chances = np.array(list(spread.counts.values()), dtype=float)
    elif not 2 <= (spread.highest - spread.lowest) / spread.step <= MOST_VALUES:
        raise ValueError("no such grid")
    else:
        values = np.arange(
            spread.lowest, spread.highest + spread.step / 2, spread.step, dtype=float
        )
        chances = _beta_binomial(
            len(values) - 1, (spread.mean - spread.lowest) / spread.step, spread.sd / spread.step
        )
    possible = (values >= at_least) & (chances > 0)
    if not possible.any():
        return np.array([at_least], dtype=float), np.ones(1)
    return values[possible], chances[possible] / chances[possible].sum()


def _beta_binomial(n: int, mean: float, sd: float) -> Array:
    """Bounded, skewed where it must be, and with exactly that mean and deviation."""
    p = mean / n
    correlation = (sd**2 / (n * p * (1 - p)) - 1) / (n - 1)
    if not (0 < p < 1 and 0 < correlation < 1):
        raise ValueError("no such distribution")
    a, b = p * (1 / correlation - 1), (1 - p) * (1 / correlation - 1)
    lg = math.lgamma
    logs = np.array([lg(k + a) + lg(n - k + b) - lg(k + 1) - lg(n - k + 1) for k in range(n + 1)])
    chances: Array = np.exp(logs - logs.max())
    return chances


def variance(term: Distribution) -> float:
    values, chances = term
    return float(chances @ (values - chances @ values) ** 2)


def central_interval(terms: Sequence[Distribution]) -> tuple[float, float]:
    """The central 95% of the sum of independent terms."""
    grid = max(_GRID, sum(float(np.ptp(values)) for values, _ in terms) / _MOST_STEPS)
    lowest, total = 0.0, np.ones(1)
    for values, chances in terms:
        lowest += float(values.min())
        steps = np.rint((values - values.min()) / grid).astype(int)
        widened = np.zeros(len(total) + steps.max())
        for step, chance in zip(steps, chances, strict=True):
            widened[step : step + len(total)] += chance * total
        total = widened
    low, high = np.searchsorted(np.cumsum(total), [TAIL, 1 - TAIL])
    return lowest + int(low) * grid, lowest + int(high) * grid
