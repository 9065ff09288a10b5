"""What the screens say happened: on each day in hospital, and after an operation."""

from collections.abc import Iterator
from datetime import tzinfo

from cds_service.chart.admissions import Admission
from cds_service.chart.course import Course
from cds_service.chart.screens import Screen
from cds_service.features.operation import Operation, performed_cases
from cds_service.fhir.dates import ALWAYS, DAY, Calendar, next_morning

OUTCOME_WITHIN = 7 * DAY


def mornings(admission: Admission, zone: tzinfo | None, until: float) -> Iterator[float]:
    if admission.start == ALWAYS:
        return
    calendar = Calendar(zone)
    at = next_morning(admission.start - 0.001, calendar)
    while at < admission.end and at <= until:
        yield at
        at = next_morning(at, calendar)


def delirious_on(course: Course, morning: float) -> bool | None:
    """Whether any screen was positive before the next morning; None if there was none."""
    return course.screened(morning, next_morning(morning, course.calendar))


def last_screen(course: Course, at: float) -> Screen | None:
    """The newest whose result was known before the instant."""
    return next((s for s in reversed(course.screens.between(ALWAYS, at)) if s.known < at), None)


def performed_operations(course: Course) -> list[Operation]:
    """One for each case that has begun and is dated, oldest first."""
    return performed_cases(course.chart, course.calendar)


def delirious_before(course: Course, start: float) -> bool:
    """By a screen in the day before the start."""
    return any(screen.positive for screen in course.screens.between(start - DAY, start))


def delirium_after(course: Course, start: float) -> bool | None:
    """Within 7 days. None if nobody screened then, or a screen may be missing."""
    latest, day = course.calendar.latest(start), course.calendar.day
    found = course.screened(start, latest + OUTCOME_WITHIN)
    # Without both hours, a negative screen on the day may be the one from before the operation.
    screens = course.screens.between(latest, latest + OUTCOME_WITHIN)
    surely_after = any(screen.has_hour or day(screen.time) > day(start) for screen in screens)
    return found if found or surely_after else None
