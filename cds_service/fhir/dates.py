"""FHIR dates as POSIX seconds, so that an open end is simply infinite."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from cds_service.fhir.datatypes import Quantity

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR
ALWAYS = -math.inf
NEVER = math.inf
DAY_ONLY = len("2000-01-01")
# The daily model's day begins then, by the wall clock.
MORNING = time(5)

_SECONDS = {"s": 1, "min": MINUTE, "h": HOUR, "d": DAY, "wk": 7 * DAY, "mo": 30 * DAY}
_SECONDS |= {"a": 365 * DAY, "minute": MINUTE, "hour": HOUR, "day": DAY, "week": 7 * DAY}
_SECONDS |= {"month": 30 * DAY, "year": 365 * DAY, "tag": DAY, "woche": 7 * DAY}
_PARTIAL = re.compile(r"(\d{4})(?:-(\d\d))?")


class BadDate(ValueError):
    """The text is not a FHIR date."""


class Calendar:
    """Reads and writes dates in the site's time zone; None is this machine's."""

    def __init__(self, zone: tzinfo | None) -> None:
        self.zone = zone
        # A bad date is read as absent. This tells whoever reads that one was met.
        self.met_bad_date = False

    def start(self, text: str | None, absent: float = ALWAYS) -> float:
        """The first instant that the text can mean."""
        if not text:
            return absent
        try:
            moment = datetime.fromisoformat(text if len(text) >= 10 else str(_days(text)[0]))
        except ValueError:
            self.met_bad_date = True
            return absent
        # Year 1 and year 9999 are how some systems write "none".
        if not 1850 < moment.year < 2500:
            return absent
        if self.zone and not moment.tzinfo:
            moment = moment.replace(tzinfo=self.zone)
        return moment.timestamp()

    def end(self, text: str | None, absent: float = NEVER) -> float:
        """The last instant that the text can mean."""
        if text and len(text) <= 10:
            with suppress(BadDate):
                text = f"{_days(text)[1]}T23:59:59.999"
        return self.start(text, absent)

    def day(self, instant: float) -> date:
        return datetime.fromtimestamp(instant, self.zone).date()

    def latest(self, instant: float) -> float:
        """Midnight is how a date without a time was read, so it can mean any hour of that day."""
        return instant + DAY if math.isfinite(instant) and self._is_midnight(instant) else instant

    def _is_midnight(self, instant: float) -> bool:
        return self.day(instant) != self.day(instant - 1)

    def show(self, instant: float) -> str:
        moment = datetime.fromtimestamp(instant, UTC).astimezone(self.zone)
        clock = f", {moment:%H:%M %Z}" if not self._is_midnight(instant) else ""
        return f"{moment.day} {moment:%b %Y}{clock}"


def morning_on(day: date, zone: tzinfo | None) -> float:
    return datetime.combine(day, MORNING, zone).timestamp()


def day_of(instant: float, calendar: Calendar) -> date:
    """Of days that run from one morning to the next: 23 to 25 hours."""
    day = calendar.day(instant)
    return day if instant >= morning_on(day, calendar.zone) else day - timedelta(days=1)


def last_morning(instant: float, calendar: Calendar) -> float:
    return morning_on(day_of(instant, calendar), calendar.zone)


def next_morning(instant: float, calendar: Calendar) -> float:
    return morning_on(day_of(instant, calendar) + timedelta(days=1), calendar.zone)


def _days(text: str) -> tuple[date, date]:
    """The first and last day of a year, a month or a day."""
    try:
        if not (partial := _PARTIAL.fullmatch(text)):
            return (date.fromisoformat(text[:10]),) * 2
        first = date(int(partial[1]), int(partial[2] or 1), 1)
        if not partial[2]:
            return first, first.replace(month=12, day=31)
        return first, (first + timedelta(days=31)).replace(day=1) - timedelta(days=1)
    except (ValueError, OverflowError):
        raise BadDate from None


def middle_day(text: str) -> date:
    first, last = _days(text)
    return first + (last - first) / 2


def has_time(text: str | None) -> bool:
    return text is not None and len(text) > DAY_ONLY


def iso(instant: float) -> str:
    return datetime.fromtimestamp(instant, UTC).isoformat(timespec="seconds")[:-6] + "Z"


def seconds_of(duration: Quantity | None) -> float | None:
    if duration is None or duration.value is None:
        return None
    unit = (duration.code or duration.unit or "").lower()
    try:
        return float(duration.value) * (_SECONDS.get(unit) or _SECONDS[unit.removesuffix("s")])
    except (KeyError, ValueError):
        return None
