"""A chart's Observations as series. A stay has thousands, so the usual kind takes a short way."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import attrgetter

from cds_service.chart.readings import VOID, taken_at
from cds_service.chart.records import Records
from cds_service.chart.series import Point, Times
from cds_service.fhir.dates import ALWAYS
from cds_service.fhir.resources import Observation
from cds_service.terminology.observations import MALFORMED, Meaning, Observations
from cds_service.terminology.values import Part

_code_of = attrgetter("code_json")
_DAY_ONLY = len("2000-01-01")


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

    def usable(self, group: Iterable[Observation]) -> list[Observation]:
        return [one for one in self._records.owned(group) if one.status not in VOID]

    def points(self, concept: str) -> list[Point]:
        points = []
        for meaning, group in self._whole.get(concept, ()):
            points += self._points(meaning, self.usable(group))
        for observation, part, meaning in self._usable_components(concept):
            points += self._point(observation, part, meaning)
        return points

    def _usable_components(self, concept: str) -> Iterator[tuple[Observation, Part, Meaning]]:
        owns, found = self._records.owns, self._components.get(concept, ())
        return (one for one in found if one[0].status not in VOID and owns(one[0]))

    def _points(self, meaning: Meaning, group: list[Observation]) -> list[Point]:
        points: list[Point] = []
        times, quantities = self._times, self._table.quantities(meaning)
        for one in group:
            taken, value = one.effective_date_time, quantities[bytes(one.quantity_json)]
            if value is None or taken is None or len(taken) <= _DAY_ONLY:
                points += self._point(one, one, meaning)
            elif (time := times[taken]) > ALWAYS:
                known = times.placed(taken, one.issued)[0] if one.issued else time
                points.append((known, time, value))
        return points

    def _point(self, observation: Observation, part: Part, meaning: Meaning) -> list[Point]:
        known, time = self._times.placed(taken_at(observation), observation.issued)
        value = self._table.quantities(meaning)[bytes(part.quantity_json)]
        if value is None:
            value = self._table.values.read(meaning.measure, part, meaning.usual_unit)
        return [] if value is None or time == ALWAYS else [(known, time, value)]
