"""Holds a new list against the last one."""

from msgspec.structs import replace

from cds_service.errors import BadInput
from cds_service.fhir.dates import Calendar, day_of
from cds_service.store.census import Run, Summary

# So many patients do not all leave in a day.
_NEVER_EMPTIES = 10
# A fall is large if it is of this share, and of so many patients.
_LARGE_SHARE, _LARGE_COUNT = 1 / 3, 5


def checked(new: Summary, at: float, last: Run | None, calendar: Calendar, forced: bool) -> Summary:
    """Marked if patients may be missing. Refused if it would displace a better list."""
    if new.partial and not new.patients:
        raise BadInput(f"nobody could be listed: {_causes(new)}")
    old = last.summary if last and last.at <= at else Summary()
    if not new.patients and old.patients >= _NEVER_EMPTIES:
        why = f"nobody is in hospital, after {old.patients:,}, so the Encounters must be missing"
        raise BadInput(f"{why}; the last list stays")
    lost = old.patients - new.patients
    has_fallen = not new.patients or lost >= max(_LARGE_COUNT, old.patients * _LARGE_SHARE)
    if has_fallen:
        why = f"the list fell from {old.patients:,} to {new.patients:,}" if lost else "it is empty"
        damage = {f"Encounters may be missing, as {why}": 1} | new.damage
        new = replace(new, partial=True, damage=damage)
    if last and last.at <= at and day_of(last.at, calendar) == day_of(at, calendar) and not forced:
        misses_more = lost > 0 and new.partial and (has_fallen or not old.partial)
        lacks_more = set(new.incomplete) - set(old.incomplete)
        # Finding the missing patients outweighs another list's damage.
        if misses_more or (lacks_more and new.partial >= old.partial):
            raise BadInput(f"{_causes(new)}; the day's last list stays (--keep replaces it)")
    return new


def _causes(summary: Summary) -> str:
    return "; ".join(list(summary.damage)[:3])
