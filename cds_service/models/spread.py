"""How far unknown terms could move a sum. It is exact on a fine grid, so it never varies."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from cds_service.models.spec import Spread

Array = NDArray[np.float64]
# Possible values, and the chance of each.
Distribution = tuple[Array, Array]

_TAIL = 0.025
_GRID = 0.002


def distribution(spread: Spread, at_least: float = 0) -> Distribution:
    if spread.counts:
        values = np.array(list(spread.counts), dtype=float)
        chances = np.array(list(spread.counts.values()), dtype=float)
    else:
        values = np.arange(
            spread.lowest, spread.highest + spread.step / 2, spread.step, dtype=float
        )
        chances = _beta_binomial(
            len(values) - 1, (spread.mean - spread.lowest) / spread.step, spread.sd / spread.step
        )
    possible = values >= at_least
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


def central_interval(terms: Iterable[Distribution]) -> tuple[float, float]:
    """The central 95% of the sum of independent terms."""
    lowest, total = 0.0, np.ones(1)
    for values, chances in terms:
        lowest += float(values.min())
        steps = np.rint((values - values.min()) / _GRID).astype(int)
        widened = np.zeros(len(total) + steps.max())
        for step, chance in zip(steps, chances, strict=True):
            widened[step : step + len(total)] += chance * total
        total = widened
    low, high = np.searchsorted(np.cumsum(total), [_TAIL, 1 - _TAIL])
    return lowest + int(low) * _GRID, lowest + int(high) * _GRID
