"""Confidence intervals. Patients are drawn, not rows: one patient's days are much alike."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from cds_service.study.arrays import Patients, Rows

Interval = tuple[float, float]

ROUNDS = 1000
# Above this, intervals are narrow, and fewer draws place their ends well enough.
_MANY_ROWS = 2000
# With more of the draws undefined than this, those that remain would flatter the figure.
_MOST_UNDEFINED = 0.1


def intervals(
    patients: Patients,
    figures: Callable[[Rows], Mapping[str, float]],
    rounds: int | None = None,
    seed: int = 0,
) -> dict[str, Interval]:
    """The central 95% of each figure."""
    rounds = rounds or (ROUNDS // 4 if len(patients) > _MANY_ROWS else ROUNDS)
    drawn = [figures(rows) for rows in _resamples(patients, rounds, seed)]
    return {name: _central([found[name] for found in drawn]) for name in drawn[0]}


def _resamples(patients: Patients, rounds: int, seed: int) -> Iterator[Rows]:
    distinct, number = np.unique(patients, return_inverse=True)
    random, rows = np.random.default_rng(seed), np.arange(len(patients))
    for _ in range(rounds):
        times = np.bincount(random.choice(len(distinct), len(distinct)), minlength=len(distinct))
        yield np.repeat(rows, times[number])


def _central(values: list[float]) -> Interval:
    if np.isnan(values).mean() > _MOST_UNDEFINED:
        return math.nan, math.nan
    low, high = np.nanquantile(values, [0.025, 0.975])
    return float(low), float(high)
