"""A patient's admissions. A transfer or an ICU stay is part of one, not another."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import tzinfo

from cds_service.chart.places import Place, place_at
from cds_service.chart.stays import UNCLOSED, inpatient, stay_of
from cds_service.fhir.datatypes import Coding, Concept, Element, codes_of
from cds_service.fhir.dates import ALWAYS, DAY, NEVER, Calendar
from cds_service.fhir.parts import part_reader
from cds_service.fhir.resources import Encounter, Location, Patient, read_reference

_DIED = {"exp", "expired", "died", "deceased", "dead", "death"}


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
    ended_in_death: bool = False

    @property
    def id(self) -> str:
        return self.encounters[0].key

    @property
    def keys(self) -> set[str]:
        return {key for encounter in self.encounters for key in encounter.keys}

    @property
    def setting(self) -> str:
        setting = self.encounters[0].setting
        return str(setting.code if isinstance(setting, Coding) else setting)

    @property
    def days(self) -> float | None:
        return (self.end - self.start) / DAY if ALWAYS < self.start < self.end < NEVER else None

    @property
    def discharged_to(self) -> str:
        place = self._disposition()
        return place.name or next(iter(place.codes), "")

    @property
    def died(self) -> bool:
        said = codes_of(self._disposition()) | {self.discharged_to.lower()}
        return self.ended_in_death or not _DIED.isdisjoint(said)

    def covers(self, at: float) -> bool:
        return self.start <= at < self.end

    def place(self, at: float, locations: Mapping[str, Location]) -> Place:
        return place_at(self.encounters, at, locations, self.calendar)

    def _disposition(self) -> Concept:
        stay = _read_hospitalization(self.encounters[0].hospitalization_json)
        return (stay and stay.discharge_disposition) or Concept()


def in_hospital(
    encounters: Iterable[Encounter],
    patient: Patient | None,
    at: float,
    zone: tzinfo | None,
    inpatient_classes: Collection[str],
) -> Admission | None:
    return admission_at(admissions_of(encounters, patient, zone, inpatient_classes), at)


def admission_at(admissions: list[Admission], at: float) -> Admission | None:
    return next((found for found in reversed(admissions) if found.covers(at)), None)


def admissions_of(
    encounters: Iterable[Encounter],
    patient: Patient | None,
    zone: tzinfo | None,
    inpatient_classes: Collection[str],
) -> list[Admission]:
    """From one patient's Encounters, oldest first."""
    calendar, encounters = Calendar(zone), list(encounters)
    stays = [_alone(one, calendar) for one in inpatient(encounters, inpatient_classes)]
    if not stays:
        return []
    stays.sort(key=lambda stay: (stay.start, -stay.end, stay.id))
    admissions = _without_inner(_with_parts(stays, encounters))
    if patient and (patient.deceased_boolean or patient.deceased_date_time):
        for admission in admissions:
            _end_at_death(admission, patient.deceased_date_time, calendar)
    return admissions


def _alone(encounter: Encounter, calendar: Calendar) -> Admission:
    stay = stay_of(encounter, calendar)
    start = stay.end if stay.start == ALWAYS and stay.end < NEVER else stay.start
    return Admission([encounter], start, max(stay.end, start), calendar)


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
        if (whole := wholes.get(part.id)) and part.start >= whole.end:
            whole.end = part.end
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
    # One that nobody closed must not swallow the admissions of later years.
    reach = outer.end if outer.end < NEVER else outer.start + UNCLOSED
    return stay.start < reach and stay.end <= outer.end


def _end_at_death(admission: Admission, died: str | None, calendar: Calendar) -> None:
    first, last = calendar.start(died), calendar.end(died)
    if admission.end == NEVER:
        admission.ended_in_death = last >= admission.start
        admission.end = max(first, admission.start)
    elif first > ALWAYS and first <= admission.end:
        admission.ended_in_death = last >= admission.start
        admission.end = max(min(last, admission.end), admission.start)
