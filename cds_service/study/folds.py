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
    """Patients who never, sometimes and always had delirium are dealt out in turn."""
    check_outcomes(patients, y, count)
    _, number = np.unique(patients, return_inverse=True)
    share = np.bincount(number, y) / np.bincount(number)
    kind = np.ceil(share) + np.floor(share)
    order = np.lexsort((np.random.default_rng(seed).random(len(kind)), kind))
    fold = (np.argsort(order) % count)[number]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(count)]


def by_date(patients: Patients, instants: Floats, cut: float) -> Split:
    """Fit on the rows before the instant. Test on the patients who have none before it."""
    earlier = instants < cut
    return np.flatnonzero(earlier), np.flatnonzero(~np.isin(patients, patients[earlier]))
