"""How well scores match outcomes. A figure that the data cannot give is NaN."""

import math
from typing import NamedTuple

import numpy as np

from cds_service.study.arrays import Flags, Floats


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


class Confusion(NamedTuple):
    tp: int
    fp: int
    fn: int
    tn: int

    @classmethod
    def of(cls, y: Flags, positive: Flags) -> "Confusion":
        cells = y & positive, ~y & positive, y & ~positive, ~y & ~positive
        return cls(*(int(np.count_nonzero(cell)) for cell in cells))

    @property
    def sensitivity(self) -> float:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> float:
        return ratio(self.tn, self.tn + self.fp)

    @property
    def ppv(self) -> float:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def npv(self) -> float:
        return ratio(self.tn, self.tn + self.fn)

    @property
    def alerts(self) -> float:
        return ratio(self.tp + self.fp, sum(self))

    @property
    def kappa(self) -> float:
        tp, fp, fn, tn = self
        return ratio(2 * (tp * tn - fn * fp), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))

    def net_benefit(self, threshold: float) -> float:
        """True alerts per row, less the false ones at the exchange rate the threshold implies."""
        return ratio(self.tp - self.fp * threshold / (1 - threshold), sum(self))


def _sweep(y: Flags, score: Floats) -> tuple[Floats, Floats, Floats]:
    """Each distinct score from the top, with the true and false positives at or above it."""
    values, place = np.unique(-score, return_inverse=True)
    true, false = (np.bincount(place[rows], minlength=len(values)) for rows in (y, ~y))
    return -values, np.cumsum(true, dtype=float), np.cumsum(false, dtype=float)


def both_classes(y: Flags) -> bool:
    return bool(y.any() and not y.all())


def roc(y: Flags, score: Floats) -> tuple[Floats, Floats]:
    """The false-positive rate and the sensitivity."""
    _, true, false = _sweep(y, score)
    return np.append(0, false / false[-1]), np.append(0, true / true[-1])


def auroc(y: Flags, score: Floats) -> float:
    if not both_classes(y):
        return math.nan
    false_rate, sensitivity = roc(y, score)
    return float(np.trapezoid(sensitivity, false_rate))


def precision_recall(y: Flags, score: Floats) -> tuple[Floats, Floats]:
    """The sensitivity and the PPV."""
    _, true, false = _sweep(y, score)
    return true / true[-1], true / (true + false)


def average_precision(y: Flags, score: Floats) -> float:
    if not both_classes(y):
        return math.nan
    sensitivity, ppv = precision_recall(y, score)
    return float(np.diff(sensitivity, prepend=0) @ ppv)


def youden(y: Flags, score: Floats) -> float:
    """The score from which calling rows positive makes sensitivity plus specificity greatest."""
    values, true, false = _sweep(y, score)
    return float(values[np.argmax(true / true[-1] - false / false[-1])])


def brier(y: Flags, probability: Floats) -> float:
    return ratio(float(np.sum((probability - y) ** 2)), len(y))
