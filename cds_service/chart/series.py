"""The values of one measure or drug over time, to be looked at as of many instants."""

import math
from bisect import bisect_left
from collections.abc import Iterable

from cds_service.fhir.dates import ALWAYS, DAY, HOUR, Calendar, has_time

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


class Series:
    """Each look adds only the points since the last one, so rising instants take linear time."""

    def __init__(self, points: Iterable[Point]) -> None:
        self._points = sorted(points)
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
        count = bisect_left(self._points, (at,))
        if count < self._seen:
            self._forget()
        if count > self._seen:
            known, times, values = zip(*self._points[self._seen : count], strict=True)
            self.highest = max(self.highest, max(values))
            self.lowest = min(self.lowest, min(values))
            self._last = max(self._last, max(zip(times, known, values, strict=True)))
            self._seen = count
        return count > 0

    def times(self, start: float, end: float) -> list[float]:
        """Of the points that became known from the start until just before the end."""
        return [time for _, time, _ in self._known(start, end)]

    def _known(self, start: float, end: float) -> list[Point]:
        return self._points[bisect_left(self._points, (start,)) : bisect_left(self._points, (end,))]

    def past_day(self, at: float) -> list[float]:
        since = at - DAY
        return [value for _, time, value in self._known(since, at) if time >= since]
