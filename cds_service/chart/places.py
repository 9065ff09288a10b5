"""Where in the hospital a patient is."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from cds_service.fhir.datatypes import Concept, Element, Period, Reference, codes_of
from cds_service.fhir.dates import ALWAYS, NEVER, Calendar
from cds_service.fhir.parts import part_reader
from cds_service.fhir.resources import Encounter, Location

# http://terminology.hl7.org/CodeSystem/location-physical-type
_WARD, _ROOM, _BED, _WIDER = {"wa"}, {"ro"}, {"bd"}, {"si", "bu", "wi", "lvl", "jdn", "area"}
# Ours, for the organisation that runs a place.
_OWNER = "owner"
_MOST_LEVELS = 8
_LONGEST_NAME = 100


class Place(NamedTuple):
    ward: str = ""
    bed: str = ""
    hospital: str = ""


class _Visit(Element, frozen=True):
    location: Reference = Reference()
    status: str | None = None
    physical_type: Concept | None = None
    period: Period = Period()


_read_visits = part_reader(tuple[_Visit, ...], "location")


def place_at(
    encounters: Iterable[Encounter],
    at: float,
    locations: Mapping[str, Location],
    calendar: Calendar,
) -> Place:
    """By the latest move; failing a place that says it is a ward, the nearest that may be one."""
    visits = [found for encounter in encounters for found in _current(encounter, at, calendar)]
    visits.sort(key=lambda found: found[0])
    levels = [level for _, visit in reversed(visits) for level in _levels(visit, locations)]
    others = _ROOM | _BED | _WIDER | {_OWNER}
    wards = [name for name, kind in levels if kind & _WARD]
    wards += [name for name, kind in levels if not kind & others]
    wards += [name for name, kind in levels if kind & _WIDER]
    beds = [name for wanted in (_BED, _ROOM) for name, kind in levels if kind & wanted]
    hospitals = [name for wanted in ("si", _OWNER, "bu") for name, kind in levels if wanted in kind]
    return Place(*(next(iter(names), "") for names in (wards, beds, hospitals)))


def _current(
    encounter: Encounter, at: float, calendar: Calendar
) -> Iterator[tuple[tuple[float, bool], _Visit]]:
    whole = encounter.period or Period()
    for visit in _read_visits(encounter.location_json) or ():
        start = calendar.start(visit.period.start or whole.start, ALWAYS)
        end = calendar.end(visit.period.end or whole.end, NEVER)
        left = visit.status == "completed" and end == NEVER
        if start <= at < end and not left and visit.status not in ("planned", "reserved"):
            yield (start, visit.status == "active"), visit


def _levels(visit: _Visit, locations: Mapping[str, Location]) -> Iterator[tuple[str, set[str]]]:
    """The name and type of the place, then of each place that it lies in."""
    reference, kind = visit.location, visit.physical_type
    for _ in range(_MOST_LEVELS):
        place = locations.get(reference.key) or Location()
        if name := place.name or reference.display:
            yield name[:_LONGEST_NAME], codes_of(kind or place.physical_type)
        if (owner := place.managing_organization) and owner.display:
            yield owner.display[:_LONGEST_NAME], {_OWNER}
        if place.part_of is None:
            return
        reference, kind = place.part_of, None
