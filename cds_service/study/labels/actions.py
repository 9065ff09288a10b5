"""Labels from the clinician-actions model (Coombes et al. 2021)."""

from collections.abc import Mapping, Sequence

import numpy as np

from cds_service.models.predictor import Predictor

_ADULT = 18
_LONGEST_STAY = 31  # days


def why_not_fitted_on(age: float | None, days: float | None) -> str:
    """Empty for an admission of the paper's population."""
    if days is None:
        return "the admission has not ended, or lacks a date"
    if age is None or age < _ADULT:
        return f"under {_ADULT}, or of unknown age"
    return f"a stay of {_LONGEST_STAY} days or more" if days >= _LONGEST_STAY else ""


def label_with(model: Predictor, counts: Mapping[str, float]) -> bool | None:
    return labels_with(model, [counts])[0]


def labels_with(model: Predictor, rows: Sequence[Mapping[str, float]]) -> list[bool | None]:
    """Yes above the cut-point, on what was read. No only if every count is known."""
    names = model.names
    matrix = np.array([[counts.get(name, 0) for name in names] for counts in rows], dtype=float)
    above = model.predict(matrix.reshape(len(rows), len(names))) > (model.spec.threshold or 0.5)
    return [
        True if positive else False if counts.keys() >= set(names) else None
        for positive, counts in zip(above, rows, strict=True)
    ]
