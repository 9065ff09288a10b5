"""The values of one measure or drug over time, to be looked at as of many instants."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple, cast

from cds_service.fhir.dates import ALWAYS, DAY, DAY_ONLY, HOUR, Calendar, has_time

# When it could be known, when it held, and the value. A dose of unknown size is UNKNOWN.
Point = tuple[float, float, float]
UNKNOWN = -math.inf


class Times(dict[str | None, float]):
    """The instant of each date in a chart, which repeats them; ALWAYS for none or a bad one."""

    def __init__(self, calendar: Calendar) -> None:
        self.calendar = calendar

    def __missing__(self, text: str | None) -> float:
        instant = self[text] = self.calendar.start(text)
        return instant

    def exact(self, texts: list[str | None]) -> list[float] | None:
        """None unless each is a valid date with a time, as nearly all are."""
        if None in texts or min(map(len, cast(list[str], texts))) <= DAY_ONLY:
            return None
        instants = list(map(self.__getitem__, texts))
        return None if ALWAYS in instants else instants

    def placed(self, taken: str | None, issued: str | None = None) -> tuple[float, float]:
        """When it could be known, and when it held. A day alone is noon, known when it ends."""
        time, known = self[taken], self[issued]
        if time == ALWAYS:
            return ALWAYS, ALWAYS
        if issued and not has_time(issued):
            known = self.calendar.end(issued, ALWAYS)
        if has_time(taken):
            return max(known, time), time
        known = max(known, time) if known > ALWAYS else self.calendar.end(taken)
        return known, min(time + 12 * HOUR, known)


class Points(NamedTuple):
    """In columns, which are cheaper to fill and to search than a tuple for each."""

    known: list[float]
    times: list[float]
    values: list[float]

    @classmethod
    def of(cls, points: Iterable[Point]) -> "Points":
        return cls(*map(list, [*zip(*points, strict=True)] or ((), (), ())))

    def extend(self, more: "Points") -> None:
        for column, added in zip(self, more, strict=True):
            column += added


class Series:
    """Each look adds only the points since the last one, so rising instants take linear time."""

    def __init__(self, points: Points) -> None:
        if sorted(points.known) != points.known:
            in_order = itemgetter(*sorted(range(len(points.known)), key=points.known.__getitem__))
            points = Points(*(list(in_order(column)) for column in points))
        self._known, self._times, self._values = points
        self._forget()

    def _forget(self) -> None:
        self._seen = 0
        self.highest, self.lowest = -math.inf, math.inf
        self._last = ALWAYS, ALWAYS, UNKNOWN

    @property
    def latest(self) -> float:
        return self._last[2]

    def move_to(self, at: float) -> bool:
        """Takes in what was known before the instant, and tells whether anything was."""
        count = bisect_left(self._known, at)
        if count < self._seen:
            self._forget()
        if count > self._seen:
            values = self._values[self._seen : count]
            self.highest = max(self.highest, max(values))
            self.lowest = min(self.lowest, min(values))
            # Nothing is known before it is taken, so the last taken is among the last known.
            first = bisect_left(self._known, self._times[count - 1], self._seen)
            last = (column[first:count] for column in (self._times, self._known, self._values))
            self._last = max(self._last, *zip(*last, strict=True))
            self._seen = count
        return count > 0

    def times(self, start: float, end: float) -> list[float]:
        """Of the points that became known from the start until just before the end."""
        return self._times[self._between(start, end)]

    def past_day(self, at: float) -> list[float]:
        day = self._between(since := at - DAY, at)
        times, values = self._times[day], self._values[day]
        if not times or min(times) >= since:
            return values
        return [value for time, value in zip(times, values, strict=True) if time >= since]

    def _between(self, start: float, end: float) -> slice:
        return slice(bisect_left(self._known, start), bisect_left(self._known, end))
