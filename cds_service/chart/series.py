"""The values of many measures or drugs over time, to be summed up as of any instant."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cds_service.fhir.dates import ALWAYS, DAY, DAY_ONLY, HOUR, Calendar, has_time

Floats = NDArray[np.float64]
# The number of its measure or drug, when it could be known, when it held, and the value.
Point = tuple[int, float, float, float]
# The value of a dose of unknown size. It spoils a sum, and is never the highest.
UNKNOWN = -math.inf


class Times(dict[str | None, float]):
    """The instant of each date in a chart, which repeats them. NaN unless it has a time."""

    def __init__(self, calendar: Calendar) -> None:
        self.calendar = calendar

    def __missing__(self, text: str | None) -> float:
        instant = self.calendar.start(text, math.nan) if text and len(text) > DAY_ONLY else math.nan
        self[text] = instant
        return instant

    def exact(self, texts: Iterable[str | None]) -> Floats:
        return np.fromiter(map(self.__getitem__, texts), float)

    def start(self, text: str | None) -> float:
        """ALWAYS for no date, or a bad one."""
        return self.calendar.start(text) if math.isnan(instant := self[text]) else instant

    def placed(self, taken: str | None, issued: str | None = None) -> tuple[float, float]:
        """When it could be known, and when it held. A day alone is noon, known when it ends."""
        if (time := self.start(taken)) == ALWAYS:
            return ALWAYS, ALWAYS
        known = self.start(issued) if has_time(issued) else self.calendar.end(issued, ALWAYS)
        if has_time(taken):
            return max(known, time), time
        known = max(known, time) if known > ALWAYS else self.calendar.end(taken)
        return known, min(time + 12 * HOUR, known)


def columns_of(points: Sequence[Point]) -> Floats:
    return np.array(points, float).reshape(-1, 4).T


class Summary(NamedTuple):
    """Each has an entry for every measure or drug. It is NaN where there was no value."""

    highest: Floats
    lowest: Floats
    latest: Floats
    # The rest is of the past 24 hours. With no value then, the first two are 0.
    day_count: Floats
    day_total: Floats
    day_highest: Floats
    day_lowest: Floats
    day_mean: Floats
    day_spread: Floats


class Series:
    """Each look adds only the points since the last one, so rising instants take linear time."""

    def __init__(self, size: int, *columns: Floats) -> None:
        """From the columns of Points whose numbers are below that size."""
        points = np.concatenate(columns, axis=1)
        numbers, self._known, self._times, self._values = points[:, np.argsort(points[1])]
        self._size, self._numbers = size, numbers.astype(np.intp)
        self._forget()

    def _forget(self) -> None:
        self._seen = 0
        self._highest, self._lowest, self._latest, self._last = np.full((4, self._size), np.nan)

    def as_of(self, at: float) -> Summary:
        """Of what was known before the instant."""
        first, count = np.searchsorted(self._known, (at - DAY, at)).tolist()
        if count < self._seen:
            self._forget()
        self._take_in(slice(self._seen, count))
        self._seen = count
        day = first + np.flatnonzero(self._times[first:count] >= at - DAY)
        # Sums depend on the order of their terms, and that of the records must change nothing.
        day = day[np.argsort(self._values[day])]
        ever = self._highest.copy(), self._lowest.copy(), self._latest.copy()
        return Summary(*ever, *self._of_day(self._numbers[day], self._values[day]))

    def _take_in(self, new: slice) -> None:
        numbers, times, values = self._numbers[new], self._times[new], self._values[new]
        np.fmax.at(self._highest, numbers, values)
        np.fmin.at(self._lowest, numbers, values)
        np.fmax.at(self._last, numbers, times)
        # Of those taken last, the one known last; of those, the highest.
        last = np.flatnonzero(times == self._last[numbers])
        last = last[np.lexsort((values[last], self._known[new][last]))]
        self._latest[numbers[last]] = values[last]

    def _of_day(self, numbers: NDArray[np.intp], values: Floats) -> tuple[Floats, ...]:
        count, total = (np.bincount(numbers, w, self._size).astype(float) for w in (None, values))
        highest, lowest = np.full((2, self._size), np.nan)
        np.fmax.at(highest, numbers, values)
        np.fmin.at(lowest, numbers, values)
        with np.errstate(invalid="ignore"):
            mean = np.where(highest == lowest, lowest, total / count)
            squares = np.bincount(numbers, (values - mean[numbers]) ** 2, self._size)
            return count, total, highest, lowest, mean, np.sqrt(squares / count)
