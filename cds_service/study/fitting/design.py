"""What is learnt about the inputs from the training rows: which to use, defaults and scales."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from cds_service.errors import BadInput
from cds_service.models.build import variable_of
from cds_service.models.recipes import PREOPERATIVE
from cds_service.models.spec import Term, Variable
from cds_service.study.arrays import Floats
from cds_service.study.cohort import Cohort

# Filled has defaults for what is unknown; scaled is also clipped, curved and centred.
View = Literal["raw", "filled", "scaled"]

_MOST_MISSING = 0.95
# An input with no more values than this is a grade, and gets no square or log.
_MOST_GRADES = 5
# Real charts hold wild values, and a linear model must not follow them.
_DAILY_TAIL = 0.005


class Column(NamedTuple):
    input: str
    transform: Literal["none", "square", "log"] = "none"


class Design:
    def __init__(self, cohort: Cohort) -> None:
        self.recipe = cohort.recipe
        self.dropped = _unusable(cohort)
        self.names = [name for name in cohort.names if name not in self.dropped]
        if not self.names:
            raise BadInput("no input can be used: each is nearly always unknown, or never varies")
        values = cohort.columns(self.names)
        self.variables = [self._variable(n, v) for n, v in zip(self.names, values.T, strict=True)]
        self.columns = [Column(name) for name in self.names]
        filled = self.fill(cohort)
        if self.recipe == "preop-logistic":
            self.columns += [
                Column(name, transform)
                for name, column in zip(self.names, values.T, strict=True)
                if len(np.unique(column[~np.isnan(column)])) > _MOST_GRADES
                for transform in ("square", "log")
            ]
        place = {name: number for number, name in enumerate(self.names)}
        # For each column, its input's place among the names.
        self._source = [place[column.input] for column in self.columns]
        tail = _DAILY_TAIL if self.recipe == "daily" else 0
        self._lowest, self._highest = np.quantile(filled, [tail, 1 - tail], axis=0)
        self._centre, self._scale = self._scales(self._curved(filled))

    def fill(self, cohort: Cohort) -> Floats:
        values, least = cohort.columns(self.names), cohort.at_least(self.names)
        defaults = np.array([variable.default for variable in self.variables], dtype=float)
        stand_ins = np.where(least > 0, np.maximum(defaults, least), defaults)
        return np.where(np.isnan(values), stand_ins, values)

    def scale(self, filled: Floats) -> Floats:
        return (self._curved(filled) - self._centre) / self._scale

    def term(self, column: int, weight: float) -> Term:
        name, transform = self.columns[column]
        centre, scale = float(self._centre[column]), float(self._scale[column])
        return Term(name, weight, centre, scale, transform, shift=int(transform == "log"))

    def variable(self, place: int, view: View) -> Variable:
        """So that the service prepares the input as that view does."""
        variable = self.variables[place]
        if view == "scaled":
            lowest, highest = float(self._lowest[place]), float(self._highest[place])
            return replace(variable, lowest=lowest, highest=highest)
        return variable if self.serves(view) == "filled" else replace(variable, default=None)

    def serves(self, view: View) -> View:
        """Before an operation, the service never takes a tree's branch for missing values."""
        return "filled" if view == "raw" and self.recipe in PREOPERATIVE else view

    def _variable(self, name: str, values: Floats) -> Variable:
        if self.recipe in PREOPERATIVE:
            return variable_of(name, values)
        return Variable(name, float(np.median(values[~np.isnan(values)])))

    def _curved(self, filled: Floats) -> Floats:
        values = filled.clip(self._lowest, self._highest)[:, self._source]
        for number, column in enumerate(self.columns):
            if column.transform != "none":
                curve = np.square if column.transform == "square" else np.log1p
                values[:, number] = curve(values[:, number])
        return values

    def _scales(self, values: Floats) -> tuple[Floats, Floats]:
        """The daily paper takes the median and IQR; the others leave a yes-or-no input as it is."""
        spread = np.where(np.ptp(values, axis=0) > 1e-9, values.std(axis=0), 1)
        if self.recipe == "daily":
            low, median, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
            # Where most rows hold the default, the IQR is next to nothing.
            return median, np.where(high - low > spread / 2, high - low, spread)
        yes_or_no = np.isin(values, (0, 1)).all(axis=0)
        return np.where(yes_or_no, 0, values.mean(axis=0)), np.where(yes_or_no, 1, spread)


class Table:
    """A cohort's rows in a design's columns."""

    def __init__(self, design: Design, cohort: Cohort) -> None:
        self.design, self.cohort = design, cohort

    @cached_property
    def raw(self) -> Floats:
        return self.cohort.columns(self.design.names)

    @cached_property
    def filled(self) -> Floats:
        return self.design.fill(self.cohort)

    @cached_property
    def scaled(self) -> Floats:
        return self.design.scale(self.filled)


def _unusable(cohort: Cohort) -> dict[str, str]:
    found, few = {}, (1 - _MOST_MISSING) * len(cohort)
    for (name, about), column in zip(cohort.inputs.items(), cohort.values.T, strict=True):
        known = column[~np.isnan(column)]
        if len(known) <= few:
            found[name] = "nearly always unknown"
        elif known.min() == known.max():
            found[name] = "never varies"
        elif about.is_dose and np.count_nonzero(known) <= few:
            found[name] = "seldom given"
    return found
