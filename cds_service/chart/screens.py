"""All of a patient's delirium screens, by whatever tool."""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from cds_service.chart.facts import Reading
from cds_service.chart.measured import Measured
from cds_service.chart.readings import (
    CAM_ITEMS,
    SCREENS,
    readings_of,
    screens_from_cam_items,
    taken_at,
)
from cds_service.chart.series import Floats, Times, columns_of
from cds_service.fhir.dates import ALWAYS, Calendar
from cds_service.fhir.parts import is_malformed
from cds_service.fhir.resources import read_quantity
from cds_service.terminology.values import Values


class Screen(NamedTuple):
    time: float
    # When its result could be known.
    known: float
    positive: bool
    source: str
    # Otherwise only its day is known.
    has_hour: bool


class Screens:
    def __init__(self, measured: Measured, values: Values, times: Times) -> None:
        # Why a screen may be missing; empty if none is.
        self.gap = "an entry is malformed" if measured.has_malformed_code else ""
        readings = self._read(measured, values, times)
        found = [r for concept in SCREENS for r in readings[concept]]
        found += screens_from_cam_items(readings)
        self.all = sorted(
            Screen(r.time, r.recorded, r.positive, r.source, r.time == r.latest)
            for r in found
            if r.value is not None
        )
        self._not_understood = sorted(r.time for r in found if r.value is None and not r.stated)

    def between(self, start: float, end: float) -> list[Screen]:
        """Taken from the start until just before the end."""
        return self.all[bisect_left(self.all, (start,)) : bisect_left(self.all, (end,))]

    def verdict(self, start: float, end: float) -> bool | None:
        """Whether any was positive then. None if there was none, or one could not be read."""
        screens, unclear = self.between(start, end), self._not_understood
        if any(screen.positive for screen in screens):
            return True
        all_clear = bisect_left(unclear, start) == bisect_left(unclear, end)
        return False if screens and all_clear else None

    def points(self, number: int) -> Floats:
        return columns_of([(number, one.known, one.time, one.positive) for one in self.all])

    def _read(self, measured: Measured, values: Values, times: Times) -> dict[str, list[Reading]]:
        calendar = Calendar(times.calendar.zone)
        found: dict[str, list[Reading]] = defaultdict(list)
        for concept in SCREENS + CAM_ITEMS:
            for observation, part, meaning in measured.parts(concept):
                if is_malformed(part.quantity_json, read_quantity):
                    self.gap = "an entry is malformed"
                placed = times.placed(taken_at(observation), observation.issued)
                for reading in readings_of(observation, part, meaning, values, calendar):
                    reading.recorded, reading.time = placed
                    found[concept] += [reading] if reading.time > ALWAYS else []
        if calendar.met_bad_date:
            self.gap = "a date is not valid"
        return found
