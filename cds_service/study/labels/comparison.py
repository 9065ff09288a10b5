"""The methods beside each other, beside the screens, and by what became of the patients."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cds_service.study import bootstrap
from cds_service.study.arrays import Flags, Rows
from cds_service.study.labels.evidence import Evidence
from cds_service.study.metrics import Confusion, ratio

_MOST_PLACES = 8
OTHER, UNRECORDED = "Other", "Not recorded"
# By the code, then by the method.
GROUPS = {
    (True, True): "Double positive",
    (False, True): "Reclassified positive",
    (True, False): "Reclassified negative",
    (False, False): "Double negative",
}


class Share(NamedTuple):
    part: int
    whole: int

    @property
    def value(self) -> float:
        return ratio(self.part, self.whole)


class Group(NamedTuple):
    name: str
    size: int
    # The median, with the quartiles around it.
    age: tuple[float, ...]
    days: tuple[float, ...]
    died: Share
    places: Counter[str]


class Agreement(NamedTuple):
    """Of the admissions that both label. The first is taken as the truth."""

    first: str
    second: str
    counts: Confusion
    intervals: dict[str, bootstrap.Interval]


class Comparison:
    def __init__(self, admissions: Sequence[Evidence], methods: Sequence[str]) -> None:
        self._all = admissions
        self.tallies = {m: Counter(one.labels[m] for one in admissions) for m in methods}
        # One that labels nobody has nothing to compare.
        self.methods = [m for m in methods if self.tallies[m][None] < len(admissions)]
        recorded = Counter(one.discharged_to for one in admissions if one.discharged_to)
        self._common = [place for place, _ in recorded.most_common(_MOST_PLACES)]
        self.places = [*self._common, *[OTHER] * (len(recorded) > _MOST_PLACES)]
        self.places += [UNRECORDED] * (0 < recorded.total() < len(admissions))

    def with_screens(self) -> list[Agreement]:
        others = [m for m in self.methods if m != "screen"] if "screen" in self.methods else []
        return [self._agreement("screen", method, intervals=True) for method in others]

    def with_each_other(self) -> list[Agreement]:
        pairs = combinations([m for m in self.methods if m != "screen"], 2)
        return [self._agreement(first, second) for first, second in pairs]

    def by_label(self, method: str) -> list[Group]:
        return [
            self._group(name, [one for one in self._all if one.labels[method] is label])
            for name, label in (("Delirium", True), ("No delirium", False))
        ]

    def reclassified(self, method: str) -> list[Group]:
        """The paper's four groups, by what the method makes of the ICD label."""
        return [
            self._group(name, [a for a in self._all if (a.labels["icd"], a.labels[method]) == pair])
            for pair, name in GROUPS.items()
        ]

    def _agreement(self, first: str, second: str, intervals: bool = False) -> Agreement:
        both = [one for one in self._all if None not in (one.labels[first], one.labels[second])]
        truth, said = (np.array([one.labels[m] for one in both], bool) for m in (first, second))
        patients = np.array([one.patient for one in both])
        drawn = bootstrap.intervals(patients, _rates(truth, said)) if intervals and both else {}
        return Agreement(first, second, Confusion.of(truth, said), drawn)

    def _group(self, name: str, members: list[Evidence]) -> Group:
        ended = [one for one in members if one.days is not None or one.died]
        return Group(
            name,
            len(members),
            _quartiles([one.age for one in members]),
            _quartiles([one.days for one in members]),
            Share(sum(one.died for one in ended), len(ended)),
            Counter(self._place(one.discharged_to) for one in members),
        )

    def _place(self, place: str) -> str:
        return place if place in self._common else OTHER if place else UNRECORDED


def _rates(truth: Flags, said: Flags) -> Callable[[Rows], dict[str, float]]:
    def rates(rows: Rows) -> dict[str, float]:
        counts = Confusion.of(truth[rows], said[rows])
        return {name: getattr(counts, name) for name in ("sensitivity", "specificity", "ppv")}

    return rates


def _quartiles(values: list[float | None]) -> tuple[float, ...]:
    known = [value for value in values if value is not None]
    return tuple(np.quantile(known, [0.25, 0.5, 0.75])) if known else (math.nan,) * 3
