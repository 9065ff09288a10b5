"""What the screens say happened: on each day in hospital, and after an operation."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

from cds_service.chart.admissions import Admission
from cds_service.chart.course import Course
from cds_service.chart.screens import Screen
from cds_service.features.operation import Operation, performed_cases
from cds_service.fhir.dates import ALWAYS, DAY, NEVER, Calendar

MORNING = time(5)
OUTCOME_WITHIN = 7 * DAY


class ScreenedDay(NamedTuple):
    at: float
    admission: Admission
    # Whether any screen was positive before the next morning.
    delirious: bool
    # The rest is as it was known that morning.
    last_screen: bool | None
    not_delirious: bool
    never_delirious: bool


def screened_days(course: Course) -> list[ScreenedDay]:
    """Each morning in hospital that is followed by a screen before the next one."""
    if course.gap("Observation"):
        return []
    screens, series, days = course.screens, course.values_of("delirium_screen"), []
    for at, until in sorted({_day_of(screen.time, course.calendar) for screen in screens.all}):
        admission, delirious = course.admission_at(at), screens.verdict(at, until)
        if admission and delirious is not None:
            last = bool(series.latest) if series.move_to(at) else None
            not_now, never = not any(series.past_day(at)), series.highest < 1
            days.append(ScreenedDay(at, admission, delirious, last, not_now, never))
    return days


def mornings(admission: Admission, zone: tzinfo | None, until: float) -> Iterator[float]:
    calendar = Calendar(zone)
    at = _day_of(admission.start, calendar)[0] if admission.start > ALWAYS else NEVER
    while at < admission.end and at <= until:
        if at >= admission.start:
            yield at
        at = _day_of(at, calendar)[1]


def last_screen(course: Course, at: float) -> Screen | None:
    """The newest whose result was known before the instant."""
    return next((s for s in reversed(course.screens.between(ALWAYS, at)) if s.known < at), None)


def performed_operations(course: Course) -> list[Operation]:
    """One for each case that has begun and is dated, oldest first."""
    return performed_cases(course.chart)


def delirious_before(course: Course, start: float) -> bool:
    """By a screen in the day before the start."""
    return any(screen.positive for screen in course.screens.between(start - DAY, start))


def delirium_after(course: Course, start: float) -> bool | None:
    """Within 7 days. None if nobody screened then, or a screen may be missing."""
    return course.screened(start, course.calendar.latest(start) + OUTCOME_WITHIN)


def _day_of(instant: float, calendar: Calendar) -> tuple[float, float]:
    """The mornings around it, by the wall clock: they may be 23 or 25 hours apart."""
    local = datetime.fromtimestamp(instant, calendar.zone)
    day = local.date() - timedelta(days=local.time() < MORNING)
    first, second = (day + timedelta(days=later) for later in (0, 1))
    return (
        datetime.combine(first, MORNING, calendar.zone).timestamp(),
        datetime.combine(second, MORNING, calendar.zone).timestamp(),
    )
