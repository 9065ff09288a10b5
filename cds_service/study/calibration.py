"""Whether predicted risks match what happened, and the step that makes them."""

import math

import numpy as np

from cds_service.models.formula import logistic, logit
from cds_service.models.spec import Platt
from cds_service.study.arrays import Flags, Floats, Rows
from cds_service.study.metrics import both_classes, youden

# A step that slopes down would turn a model's ranking, and its reasons, upside down.
_LEAST_SLOPE = 0.01
_GROUPS = 10
_LEAST_IN_GROUP = 20


def log_losses(target: Floats | Flags, z: Floats) -> Floats:
    losses: Floats = np.logaddexp(0, z) - target * z
    return losses


def stepped(step: Platt, z: Floats) -> Floats:
    return step.slope * z + step.offset


def platt(y: Flags, z: Floats) -> Platt:
    """With Platt's targets, just inside 0 and 1, so that there is always a solution."""
    positive, negative = y.sum(), (~y).sum()
    target = np.where(y, (positive + 1) / (positive + 2), 1 / (negative + 2))
    step = _line(target, z)
    if step.slope >= _LEAST_SLOPE:
        return step
    return Platt(_LEAST_SLOPE, _shift(target, _LEAST_SLOPE * z))


def slope(y: Flags, probability: Floats) -> float:
    """1 is right. Below 1, high risks are too high and low ones too low."""
    return _line(y, logit(probability)).slope if both_classes(y) else math.nan


def in_the_large(y: Flags, probability: Floats) -> float:
    """What the log-odds lack. 0 is right; above it, risks are too low."""
    return _shift(y, logit(probability)) if both_classes(y) else math.nan


def cut_point(y: Flags, probability: Floats) -> float:
    """Youden's, placed halfway to the next score below: a model is positive above it."""
    lowest = youden(y, probability)
    return float(lowest + probability[probability < lowest].max(initial=0)) / 2


def groups(probability: Floats, rows: int) -> list[Rows]:
    """Tenths by risk, or fewer when there are few rows. Equal risks stay together."""
    count = min(max(rows // _LEAST_IN_GROUP, 1), _GROUPS)
    edges = np.quantile(probability, np.arange(1, count) / count)
    number = np.searchsorted(edges, probability)
    return [found for k in range(count) if len(found := np.flatnonzero(number == k))]


def errors(y: Flags, probability: Floats) -> tuple[float, float]:
    """The expected and the largest gap between a group's mean risk and its rate."""
    parts = groups(probability, len(y))
    gaps = [abs(y[rows].mean() - probability[rows].mean()) for rows in parts]
    return float(np.average(gaps, weights=[len(rows) for rows in parts])), float(max(gaps))


def _line(target: Floats | Flags, z: Floats) -> Platt:
    return Platt(*map(float, _regression(target, np.column_stack([z, np.ones(len(z))]), 0)))


def _shift(target: Floats | Flags, z: Floats) -> float:
    centre = float(z.mean())
    return float(_regression(target, np.ones((len(z), 1)), z - centre)[0]) - centre


def _regression(target: Floats | Flags, x: Floats, fixed: Floats | float) -> Floats:
    """Logistic regression by Newton's method, so that validating needs no scikit-learn."""
    weights = np.zeros(x.shape[1])
    for _ in range(50):
        z = x @ weights + fixed
        p = logistic(z)
        try:
            step = np.linalg.solve((x.T * (p * (1 - p))) @ x, x.T @ (target - p))
        except np.linalg.LinAlgError:
            break
        if np.abs(step).max() < 1e-7:
            return weights
        loss = log_losses(target, z).mean()
        while log_losses(target, z + x @ step).mean() > loss + 1e-12:
            step /= 2
        weights += step
    # The scores are all alike, or part the outcomes perfectly.
    return np.full(len(weights), math.nan)
