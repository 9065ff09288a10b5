"""A patient's admissions. A transfer or an ICU stay is part of one, not another."""

from bisect import bisect
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import tzinfo

from msgspec.structs import replace

from cds_service.chart.places import Place, place_at
from cds_service.chart.stays import OVER, UNCLOSED, class_of, inpatient, stay_of
from cds_service.fhir.datatypes import Concept, Element, Period, codes_of
from cds_service.fhir.dates import ALWAYS, DAY, HOUR, NEVER, Calendar
from cds_service.fhir.parts import part_reader
from cds_service.fhir.resources import Encounter, Location, Patient, read_reference

_DIED = {"exp", "expired", "died", "deceased", "dead", "death"}
# When the clocks go back.
_LONGEST_DAY = DAY + HOUR
# An ICU's or a ward's Encounter may begin this long before that of the whole stay.
_HEAD_START = 6 * HOUR
# A finished stay that begins sooner after an open one may be a spell in the ICU.
_ABANDONED = 180 * DAY


class _Hospitalization(Element, frozen=True):
    discharge_disposition: Concept | None = None


_read_hospitalization = part_reader(_Hospitalization, "hospitalization")


@dataclass(eq=False)
class Admission:
    # Its own Encounter, then those that are part of it, of whatever class.
    encounters: list[Encounter]
    start: float
    # NEVER while it goes on. If it is over and nothing says since when, the same as the start.
    end: float
    calendar: Calendar
    # When the statuses held.
    now: float
    ended_in_death: bool = False
    # Whether it goes on today, where a status overrules the dates. It says nothing of the past.
    today: bool | None = None
    # Nobody closed it, so its end is only the start of a later one.
    is_abandoned: bool = False
    # It is open, though another stay has been finished since it began.
    is_outlived: bool = False

    @property
    def id(self) -> str:
        return self.encounters[0].key

    @property
    def keys(self) -> set[str]:
        return {key for encounter in self.encounters for key in encounter.keys}

    @property
    def setting(self) -> str:
        return class_of(self.encounters[0])

    @property
    def days(self) -> float | None:
        is_known = ALWAYS < self.start < self.end < NEVER and not self.is_abandoned
        return (self.end - self.start) / DAY if is_known else None

    @property
    def discharged_to(self) -> str:
        place = _disposition(self.encounters[0])
        return place.name or next(iter(place.codes), "")

    @property
    def died(self) -> bool:
        return self.ended_in_death or _says_died(self.encounters[0])

    @property
    def is_open(self) -> bool:
        return self.end == NEVER or bool(self.today)

    def covers(self, at: float) -> bool:
        if self.today is not None and abs(self.now - at) <= _LONGEST_DAY:
            return self.today and self.start <= at
        return self.start <= at < self.end

    def doubt(self, at: float) -> str:
        """Why a patient whom it covers may have left; empty if nothing says so."""
        if self.is_outlived:
            return "may have left: this stay is open, but another was closed since it began"
        return "may have left: this stay is open, but past its end date" if at >= self.end else ""

    def place(self, at: float, locations: Mapping[str, Location]) -> Place:
        encounters = self.encounters
        if at >= self.end:
            encounters = [
                replace(one, period=Period(one.period.start))
                if one.period and one.status not in OVER
                else one
                for one in encounters
            ]
        return place_at(encounters, at, locations, self.calendar)


def _disposition(encounter: Encounter) -> Concept:
    stay = _read_hospitalization(encounter.hospitalization_json)
    return (stay and stay.discharge_disposition) or Concept()


def _says_died(encounter: Encounter) -> bool:
    place = _disposition(encounter)
    return not _DIED.isdisjoint(codes_of(place) | {(place.name or "").lower()})


def admission_at(admissions: list[Admission], at: float) -> Admission | None:
    return next((found for found in reversed(admissions) if found.covers(at)), None)


def unconfirmed(
    encounters: Iterable[Encounter], classes: Collection[str], zone: tzinfo | None, at: float
) -> list[Encounter]:
    """Oldest first, those that should have begun and are not said to have, or were never ended."""
    calendar, found = Calendar(zone), []
    for one in encounters:
        if one.status in ("planned", "unknown", None) and class_of(one, classes) in classes:
            period = one.period or Period()
            start = calendar.start(period.start)
            if one.status == "planned":
                is_unsure = ALWAYS < start <= at
            else:
                is_unsure = calendar.end(period.end) == NEVER and start + UNCLOSED <= at
            found += [(start, one)] * is_unsure
    return [one for _, one in sorted(found, key=lambda pair: pair[0])]


def admissions_of(
    encounters: Iterable[Encounter],
    patient: Patient | None,
    zone: tzinfo | None,
    inpatient_classes: Collection[str],
    now: float = ALWAYS,
) -> list[Admission]:
    """From one patient's Encounters, oldest first. Without `now`, no instant is today."""
    calendar, encounters = Calendar(zone), list(encounters)
    stays = [_alone(one, calendar, now) for one in inpatient(encounters, inpatient_classes)]
    if not stays:
        return []
    stays.sort(key=lambda stay: (stay.start, -stay.end, stay.id))
    admissions = _without_inner(_with_parts(stays, encounters))
    if still_open := [one for one in admissions if one.is_open]:
        _check_open(still_open, admissions)
    if patient and (patient.deceased_boolean or patient.deceased_date_time):
        for admission in admissions:
            _end_at_death(admission, patient.deceased_date_time, calendar)
    return admissions


def _alone(encounter: Encounter, calendar: Calendar, now: float) -> Admission:
    stay = stay_of(encounter, calendar)
    start = stay.end if stay.start == ALWAYS and stay.end < NEVER else stay.start
    return Admission(
        [encounter], start, max(stay.end, start), calendar, now, today=stay.under_way or None
    )


def _with_parts(stays: list[Admission], encounters: list[Encounter]) -> list[Admission]:
    """Each Encounter joins the outermost stay that it says it is part of."""
    parents = {
        key: parent.key
        for encounter in encounters
        if encounter.part_of_json and (parent := read_reference(encounter.part_of_json))
        for key in encounter.keys
    }
    if not parents:
        return stays
    by_key = {key: stay for stay in stays for key in stay.keys}
    wholes = {key: _outermost(key, parents, by_key) for key in parents}
    for encounter in encounters:
        if (whole := wholes.get(encounter.key)) and encounter.status != "entered-in-error":
            whole.encounters.append(encounter)
    for part in stays:
        # Some systems close an Encounter at each transfer, and link the next one to it.
        if (whole := wholes.get(part.id)) and part.start >= whole.end - _LONGEST_DAY:
            whole.end, whole.today = max(whole.end, part.end), whole.today or part.today
    return [stay for stay in stays if not wholes.get(stay.id)]


def _outermost(key: str, parents: dict[str, str], stays: dict[str, Admission]) -> Admission | None:
    whole, seen = None, {key}
    while key := parents.get(key, ""):
        if key in seen:
            return None
        seen.add(key)
        whole = stays.get(key, whole)
    return whole


def _without_inner(stays: list[Admission]) -> list[Admission]:
    """A stay that lies inside another is part of it, linked or not."""
    kept: list[Admission] = []
    for stay in stays:
        if kept and _is_inside(stay, kept[-1]):
            kept[-1].encounters += stay.encounters
        else:
            kept.append(stay)
    return kept


def _is_inside(stay: Admission, outer: Admission) -> bool:
    if stay.is_open and not outer.is_open:
        return _was_left_open(stay, outer)
    # One that nobody closed must not swallow the admissions of later years.
    reach = outer.end if outer.end < NEVER else outer.start + UNCLOSED
    return stay.start < reach and stay.end <= outer.end


def _was_left_open(stay: Admission, outer: Admission) -> bool:
    """Not if it may be a transfer, or may itself be the whole of which the other is a part."""
    is_whole = outer.encounters[0].status in OVER and outer.setting == "IMP"
    is_part = stay.setting != "IMP" or stay.start > outer.start + _HEAD_START
    return is_whole and is_part and stay.start < outer.end - _LONGEST_DAY


def _check_open(still_open: list[Admission], admissions: list[Admission]) -> None:
    """Ends those that cannot be going on, and leaves the instants before that as they were."""
    closed = [one for one in admissions if not one.is_open and one.encounters[0].status in OVER]
    starts, last_end = [one.start for one in closed], max((o.end for o in closed), default=ALWAYS)
    for one in still_open:
        if one.start > ALWAYS and (n := bisect(starts, one.start + _ABANDONED)) < len(starts):
            one.is_abandoned = one.end > starts[n]
            one.end, one.today = min(one.end, starts[n]), None
        else:
            one.is_outlived = last_end > one.start + _LONGEST_DAY
        if any(map(_says_died, one.encounters)):
            one.today = False


def _end_at_death(admission: Admission, died: str | None, calendar: Calendar) -> None:
    first, last = calendar.start(died), calendar.end(died)
    if first > ALWAYS:
        admission.today = admission.today and None
    elif admission.today or admission.end > admission.now:
        admission.today = False
    if admission.end == NEVER:
        admission.ended_in_death = last >= admission.start
        admission.end = max(first, admission.start)
    elif first > ALWAYS and first <= admission.end:
        admission.ended_in_death = last >= admission.start
        admission.end = max(min(last, admission.end), admission.start)
