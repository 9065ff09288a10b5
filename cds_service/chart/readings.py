"""Observations to readings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from cds_service.chart.facts import Reading
from cds_service.chart.records import VOID as VOID
from cds_service.fhir.dates import DAY, DAY_ONLY, Calendar, iso
from cds_service.fhir.resources import Observation
from cds_service.terminology.observations import Meaning
from cds_service.terminology.values import CANNOT_ASSESS, Measure, Part, Values

EMERGENCY = "emergency"

# A statement that the patient is delirious now counts as a screen.
SCREENS = ("delirium_screen", "4at", "nu_desc", "icdsc", "delirium_now")
CAM_ITEMS = ("cam_acute_change", "cam_inattention", "cam_disorganised", "cam_consciousness")

PutOff = tuple[Observation, Part, Meaning]


class Readings(Mapping[str, list[Reading]]):
    """By concept. Those of a measurement are read when first asked for: most never are."""

    def __init__(
        self,
        read: defaultdict[str, list[Reading]],
        put_off: dict[str, list[PutOff]],
        values: Values,
        calendar: Calendar,
    ) -> None:
        self.concepts = dict.fromkeys([*read, *put_off]).keys()
        self._read, self._put_off = read, put_off
        self._values, self._calendar = values, calendar

    def __getitem__(self, concept: str) -> list[Reading]:
        for waiting in self._put_off.pop(concept, ()):
            self._read[concept] += readings_of(*waiting, self._values, self._calendar)
        return self._read.get(concept, [])

    def since(self, concept: str, instant: float) -> list[Reading]:
        """At least those taken since then. Dates sort as text, so older ones need no reading."""
        if concept not in self._put_off:
            return self._read.get(concept, [])
        if instant <= 2 * DAY:
            return self[concept]
        day = iso(instant - 2 * DAY)[:DAY_ONLY]
        return self._read.get(concept, []) + [
            reading
            for observation, part, meaning in self._put_off[concept]
            if taken_at(observation) >= day
            for reading in readings_of(observation, part, meaning, self._values, self._calendar)
        ]

    def __iter__(self) -> Iterator[str]:
        return iter(self.concepts)

    def __len__(self) -> int:
        return len(self.concepts)

    def __contains__(self, concept: object) -> bool:
        return concept in self.concepts


def readings_of(
    observation: Observation, part: Part, meaning: Meaning, values: Values, calendar: Calendar
) -> list[Reading]:
    """What the Observation, or that component of it, says, if it is usable."""
    if not (taken := taken_at(observation)):
        return []
    time = calendar.start(taken)
    latest = time + DAY if len(taken) == DAY_ONLY else time
    recorded = calendar.start(observation.issued, time)
    measure, usual_unit, stated, by_name = meaning
    value = values.read(measure, part, usual_unit)
    if value is None and not _tells_something(meaning, part, values):
        return []
    positive = value is not None and value >= (measure.positive_from or 1)
    source, concept = observation.source, measure.concept
    reading = Reading(source, recorded, by_name, concept, value, positive, time, latest, stated)
    if stated:
        references = observation.focus + observation.based_on + observation.part_of
        reading.about = frozenset(reference.key for reference in references)
    if concept == "asa_class" and values.is_emergency_asa(measure, part):
        return [reading, replace(reading, concept=EMERGENCY)]
    return [reading]


def taken_at(observation: Observation) -> str:
    period = observation.effective_period
    return (
        observation.effective_date_time
        or observation.effective_instant
        or (period and (period.end or period.start))
        or observation.issued
        or ""
    )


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
