"""Ways to hold rows out. None puts a patient on both sides."""

import numpy as np

from cds_service.errors import BadInput
from cds_service.study.arrays import Flags, Floats, Patients, Rows

# The rows to fit on, and those to test on.
Split = tuple[Rows, Rows]


def check_outcomes(patients: Patients, y: Flags, least: int = 1) -> None:
    """At least that many patients must have had delirium, and as many a row without it."""
    if not len(y):
        raise BadInput("no outcomes: nobody in the data has a known outcome")
    if y.all() or not y.any():
        kind = "positive" if y.any() else "negative"
        raise BadInput(f"one class: all {len(y):,} known outcomes are {kind}")
    positive, negative = len(np.unique(patients[y])), len(np.unique(patients[~y]))
    if min(positive, negative) < least:
        raise BadInput(
            f"too few patients for the folds: {positive:,} with delirium and {negative:,} "
            f"without, where {least} of each are needed"
        )


def by_patient(patients: Patients, y: Flags, count: int = 5, seed: int = 0) -> list[Split]:
    """With much the same rate of delirium in each fold.

    A fold with more of it is scored by a model that saw less, which pulls the pooled AUROC down.
    """
    check_outcomes(patients, y, count)
    _, number = np.unique(patients, return_inverse=True)
    sizes, events = np.bincount(number), np.bincount(number, y)
    excess = events - sizes * y.mean()
    # At random among those who always had delirium, then sometimes, then never.
    kind = (events == 0).astype(int) + (events < sizes)
    order = np.lexsort((np.random.default_rng(seed).random(len(kind)), kind))
    dealt, totals = np.empty(len(kind), dtype=int), np.zeros(count)
    for hand in np.split(order, range(count, len(order), count)):
        lacking = totals.argsort(kind="stable")[: len(hand)]
        ranked = hand[np.argsort(-excess[hand], kind="stable")]
        dealt[ranked] = lacking
        totals[lacking] += excess[ranked]
    fold = dealt[number]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(count)]


def by_date(patients: Patients, instants: Floats, cut: float) -> Split:
    """Fit on the rows before the instant. Test on the patients who have none before it."""
    earlier = instants < cut
    return np.flatnonzero(earlier), np.flatnonzero(~np.isin(patients, patients[earlier]))
