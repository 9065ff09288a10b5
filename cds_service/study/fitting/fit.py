"""One learner, fitted with one setting."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from cds_service.models.formula import logit
from cds_service.study.arrays import Floats, Rows
from cds_service.study.fitting.design import Table, View

if TYPE_CHECKING:
    from cds_service.study.fitting.search import Search


class Setting(NamedTuple):
    # Places among the design's columns.
    columns: tuple[int, ...]
    # A linear model's C: the smaller, the more its weights are shrunk.
    c: float = 1


@dataclass(frozen=True)
class Learner:
    id: str
    name: str
    role: Literal["paper", "comparator", "regularised"]
    # An unfitted classifier, from a seed and C.
    make: Callable[[int, float], Any]
    view: View
    # What a model file holds it as. Without a form it is compared, and never chosen.
    form: Literal["linear", "xgboost", "sklearn trees"] | None
    cs: tuple[float, ...] = (1,)
    # Whether squares and logs are candidates.
    curved: bool = False
    select: Callable[["Search", Setting], Setting] | None = None


class Part(NamedTuple):
    columns: tuple[int, ...]
    estimator: Any

    def margins(self, table: Table, view: View, rows: Rows) -> Floats:
        """The library's own scores, as log odds or a distance, before calibration."""
        cells = _cells(table, view, rows, self.columns)
        if hasattr(self.estimator, "decision_function"):
            return np.asarray(self.estimator.decision_function(cells), dtype=float)
        return logit(self.estimator.predict_proba(cells)[:, 1].astype(float))


class Fit:
    """Where CRP is one input among others, there is a part without it and then one with it."""

    def __init__(
        self, learner: Learner, setting: Setting, table: Table, rows: Rows, seed: int
    ) -> None:
        self.learner, self.setting, self.design = learner, setting, table.design
        usual = tuple(n for n in setting.columns if self.design.columns[n].input != "crp")
        # C weighs the summed loss, so fewer rows need a greater one to be shrunk alike.
        c = setting.c * len(table.cohort) / len(rows)
        self.parts = [
            Part(columns, learner.make(seed, c))
            for columns in dict.fromkeys([usual or setting.columns, setting.columns])
        ]
        for columns, estimator in self.parts:
            with warnings.catch_warnings():
                # Whether it got far enough is for the held-out rows to say.
                warnings.simplefilter("ignore", ConvergenceWarning)
                estimator.fit(_cells(table, learner.view, rows, columns), table.cohort.y[rows])

    def margins(self, table: Table, rows: Rows | None = None) -> Floats:
        rows = np.arange(len(table.cohort)) if rows is None else rows
        view = self.design.serves(self.learner.view)
        found = [part.margins(table, view, rows) for part in self.parts]
        if len(found) == 1:
            return found[0]
        return np.where(np.isnan(table.raw[rows, self.design.names.index("crp")]), *found)


def _cells(table: Table, view: View, rows: Rows, columns: tuple[int, ...]) -> Floats:
    cells: Floats = getattr(table, view)[np.ix_(rows, np.array(columns))]
    return cells
