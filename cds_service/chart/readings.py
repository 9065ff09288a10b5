"""Observations to readings."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from cds_service.chart.facts import Reading
from cds_service.fhir.dates import DAY, Calendar
from cds_service.fhir.resources import Observation
from cds_service.terminology.observations import Meaning, Observations
from cds_service.terminology.values import CANNOT_ASSESS, Measure, Part, Values

VOID = {"entered-in-error", "cancelled"}
EMERGENCY = "emergency"

CAM_ITEMS = ("cam_acute_change", "cam_inattention", "cam_disorganised", "cam_consciousness")


def readings_of(observation: Observation, table: Observations, calendar: Calendar) -> list[Reading]:
    """What the Observation and its components say, as far as they are usable."""
    period = observation.effective_period
    taken = (
        observation.effective_date_time
        or observation.effective_instant
        or (period and (period.end or period.start))
        or observation.issued
    )
    if not taken:
        return []
    time = calendar.start(taken)
    latest = time + DAY if len(taken) == len("2000-01-01") else time
    recorded = calendar.start(observation.issued, time)
    found = []
    parts: tuple[Part, ...] = (observation, *observation.component)
    for part in parts:
        if (meaning := table.meaning(part.code)) is None:
            continue
        measure, usual_unit, stated, by_name = meaning
        value = table.values.read(measure, part, usual_unit)
        if value is None and not _tells_something(meaning, part, table.values):
            continue
        positive = value is not None and value >= (measure.positive_from or 1)
        reading = Reading(
            observation.source,
            recorded,
            by_name,
            measure.concept,
            value,
            positive,
            time,
            latest,
            stated,
        )
        if stated:
            references = observation.focus + observation.based_on + observation.part_of
            reading.about = frozenset(reference.key for reference in references)
        found.append(reading)
        if measure.concept == "asa_class" and table.values.is_emergency_asa(measure, part):
            found.append(replace(reading, concept=EMERGENCY))
    return found


def _tells_something(meaning: Meaning, part: Part, values: Values) -> bool:
    """A clinician's "cannot assess" does, and so does a screen that may have been positive."""
    declined = cannot_assess(meaning.measure, part, values)
    if meaning.measure.concept == "delirium_screen":
        return not declined and bool(values.answer(meaning.measure, part))
    return declined and meaning.stated


def cannot_assess(measure: Measure, part: Part, values: Values) -> bool:
    said = values.word(values.answer(measure, part) or "")
    return part.data_absent_reason is not None or said == CANNOT_ASSESS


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
