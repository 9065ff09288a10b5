"""A chart's Observations as series. A stay has thousands, so the usual kind takes a short way."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from typing import cast

from cds_service.chart.readings import VOID, taken_at
from cds_service.chart.records import Records
from cds_service.chart.series import Point, Points, Times
from cds_service.fhir.dates import ALWAYS
from cds_service.fhir.resources import Observation
from cds_service.terminology.observations import MALFORMED, Meaning, Observations
from cds_service.terminology.values import Part

_code_of, _quantity_of = attrgetter("code_json"), attrgetter("quantity_json")
_taken_of, _issued_of = attrgetter("effective_date_time"), attrgetter("issued")
_status_of = attrgetter("status")


class Measured:
    def __init__(self, records: Records, table: Observations, times: Times) -> None:
        self._records, self._table, self._times = records, table, times

    @cached_property
    def by_code(self) -> dict[bytes, list[Observation]]:
        groups = defaultdict(list)
        observations = self._records.of(Observation)
        for code, one in zip(map(bytes, map(_code_of, observations)), observations, strict=True):
            groups[code].append(one)
        return groups

    @cached_property
    def _whole(self) -> dict[str, list[tuple[Meaning, list[Observation]]]]:
        found = defaultdict(list)
        for code, group in self.by_code.items():
            if meaning := self._table.meaning(code):
                found[meaning.measure.concept].append((meaning, group))
        return dict(found)

    @cached_property
    def _components(self) -> dict[str, list[tuple[Observation, Part, Meaning]]]:
        found: dict[str, list[tuple[Observation, Part, Meaning]]] = defaultdict(list)
        for observation in filter(attrgetter("component"), self._records.of(Observation)):
            for part in observation.component:
                if meaning := self._table.meaning(bytes(part.code_json)):
                    found[meaning.measure.concept].append((observation, part, meaning))
        return dict(found)

    @cached_property
    def has_malformed_code(self) -> bool:
        return any(self.parts(MALFORMED.measure.concept))

    def parts(self, concept: str) -> Iterator[tuple[Observation, Part, Meaning]]:
        """The Observations and components of that concept that are not void."""
        for meaning, group in self._whole.get(concept, ()):
            yield from ((one, one, meaning) for one in self.usable(group))
        yield from self._usable_components(concept)

    def usable(self, group: list[Observation]) -> list[Observation]:
        group = self._records.owned(group)
        if VOID.isdisjoint(map(_status_of, group)):
            return group
        return [one for one in group if one.status not in VOID]

    def has(self, concept: str) -> bool:
        return concept in self._whole or concept in self._components

    def points(self, concept: str) -> Points:
        points = Points.of(
            p for found in self._usable_components(concept) for p in self._point(*found)
        )
        for meaning, group in self._whole.get(concept, ()):
            points.extend(self._points(meaning, self.usable(group)))
        return points

    def _usable_components(self, concept: str) -> Iterator[tuple[Observation, Part, Meaning]]:
        owns, found = self._records.owns, self._components.get(concept, ())
        return (one for one in found if one[0].status not in VOID and owns(one[0]))

    def _points(self, meaning: Meaning, group: list[Observation]) -> Points:
        """A column at a time for quantities with full dates; any others one by one."""
        quantities = self._table.quantities(meaning)
        values = list(map(quantities.__getitem__, map(bytes, map(_quantity_of, group))))
        others: list[Observation] = []
        if None in values:
            others = [one for one, value in zip(group, values, strict=True) if value is None]
            group = [one for one, value in zip(group, values, strict=True) if value is not None]
            values = [value for value in values if value is not None]
        if group and (columns := self._exact_times(group)):
            points = Points(*columns, cast(list[float], values))
        else:
            points, others = Points([], [], []), others + group
        if others:
            points.extend(Points.of(p for one in others for p in self._point(one, one, meaning)))
        return points

    def _exact_times(self, group: list[Observation]) -> tuple[list[float], list[float]] | None:
        if not (times := self._times.exact(list(map(_taken_of, group)))):
            return None
        if not any(map(_issued_of, group)):
            return times.copy(), times
        issued = self._times.exact([one.issued or one.effective_date_time for one in group])
        return (list(map(max, issued, times)), times) if issued else None

    def _point(self, observation: Observation, part: Part, meaning: Meaning) -> list[Point]:
        known, time = self._times.placed(taken_at(observation), observation.issued)
        value = self._table.quantities(meaning)[bytes(part.quantity_json)]
        if value is None:
            value = self._table.values.read(meaning.measure, part, meaning.usual_unit)
        return [] if value is None or time == ALWAYS else [(known, time, value)]
