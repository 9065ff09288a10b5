"""Observations to readings."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from cds_service.chart.facts import Reading
from cds_service.fhir.dates import DAY, Calendar
from cds_service.fhir.resources import Component, Observation
from cds_service.terminology.observations import (
    CANNOT_ASSESS,
    Meaning,
    Observations,
    is_emergency_asa,
)

VOID = {"entered-in-error", "cancelled"}
EMERGENCY = "emergency"

CAM_ITEMS = ("cam_acute_change", "cam_inattention", "cam_disorganised", "cam_consciousness")


def readings_of(
    observation: Observation,
    part: Observation | Component,
    meaning: Meaning,
    table: Observations,
    calendar: Calendar,
) -> Iterator[Reading]:
    """What the Observation, or one of its components, says; nothing if it is unusable."""
    period = observation.effective_period
    taken = (
        observation.effective_date_time
        or observation.effective_instant
        or (period and (period.end or period.start))
        or observation.issued
    )
    value = table.value(meaning, part)
    declined = value is None and meaning.stated and _cannot_assess(part, table)
    if not taken or (value is None and not declined):
        return
    measure = meaning.measure
    time = calendar.start(taken)
    references = observation.focus + observation.based_on + observation.part_of
    reading = Reading(
        observation.source,
        calendar.start(observation.issued, time),
        meaning.by_name,
        measure.concept,
        value,
        value is not None and value >= (measure.positive_from or 1),
        time,
        time + DAY if len(taken) == len("2000-01-01") else time,
        meaning.stated,
        frozenset([reference.key for reference in references]),
    )
    yield reading
    if measure.concept == "asa_class" and is_emergency_asa(part):
        yield replace(reading, concept=EMERGENCY)


def _cannot_assess(part: Observation | Component, table: Observations) -> bool:
    return part.data_absent_reason is not None or table.answer(part) == CANNOT_ASSESS


def screens_from_cam_items(readings: dict[str, list[Reading]]) -> Iterator[Reading]:
    """The CAM is positive with an acute change and inattention, and either other feature."""
    sittings: dict[float, dict[str, Reading]] = defaultdict(dict)
    for concept in CAM_ITEMS:
        for reading in sorted(readings.get(concept, ()), key=lambda r: (r.positive, r.source)):
            if reading.value is not None:
                sittings[reading.time][concept] = reading
    for items in sittings.values():
        acute, inattention, *others = (items[c].positive if c in items else None for c in CAM_ITEMS)
        positive = bool(acute and inattention and any(others))
        if positive or False in (acute, inattention) or others == [False, False]:
            last = max(items.values(), key=lambda item: item.recorded)
            yield replace(last, concept="delirium_screen", value=float(positive), positive=positive)
