"""A chart's Observations as series. A stay has thousands, so the usual kind takes a short way."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from cds_service.chart.readings import taken_at
from cds_service.chart.records import Records
from cds_service.chart.series import Floats, Point, Times, columns_of
from cds_service.fhir.dates import ALWAYS
from cds_service.fhir.parts import as_keys
from cds_service.fhir.resources import Observation
from cds_service.terminology.observations import MALFORMED, Meaning, Observations
from cds_service.terminology.values import Part


class _Alike(NamedTuple):
    """Those of one code. Each part is its Observation, or a component of it."""

    meaning: Meaning
    observations: Sequence[Observation]
    parts: Sequence[Part]


class Measured:
    def __init__(self, records: Records, table: Observations, times: Times) -> None:
        self._table, self._times = table, times
        self._grouped = records.grouped_observations()
        self.by_code = self._grouped.by_code

    @cached_property
    def _by_concept(self) -> dict[str, list[_Alike]]:
        components = defaultdict(list)
        for panel in self._grouped.panels:
            for part in panel.component:
                components[bytes(part.code_json)].append((panel, part))
        found = defaultdict(list)
        for code, group in self.by_code.items():
            if meaning := self._table.meaning(code):
                found[meaning.measure.concept].append(_Alike(meaning, group, group))
        for code, both in components.items():
            if meaning := self._table.meaning(code):
                found[meaning.measure.concept].append(_Alike(meaning, *zip(*both, strict=True)))
        return dict(found)

    @property
    def has_malformed_code(self) -> bool:
        return MALFORMED.measure.concept in self._by_concept

    def parts(self, concept: str) -> Iterator[tuple[Observation, Part, Meaning]]:
        for meaning, observations, parts in self._by_concept.get(concept, ()):
            yield from ((*both, meaning) for both in zip(observations, parts, strict=True))

    def points(self, numbers: Mapping[str, int]) -> Floats:
        """Of those concepts: a column at a time for quantities with full dates, else one by one."""
        present = numbers.keys() & self._by_concept.keys()
        groups = [group for concept in present for group in self._by_concept[concept]]
        taken: list[str | None] = []
        issued: list[str | None] = []
        values: list[float] = []
        for meaning, alike, parts in groups:
            quantities = as_keys([part.quantity_json for part in parts])
            values += map(self._table.quantities(meaning).__getitem__, quantities)
            taken += [one.effective_date_time for one in alike]
            issued += [one.issued or one.effective_date_time for one in alike]
        sizes = [len(group.parts) for group in groups]
        concepts = np.repeat([numbers[group.meaning.measure.concept] for group in groups], sizes)
        times = self._times.exact(taken)
        known = times if issued == taken else self._times.exact(issued)
        points = np.array([concepts, np.maximum(known, times), times, values])
        usual = ~np.isnan(points).any(axis=0)
        if usual.all():
            return points
        starts, found = [0, *accumulate(sizes)], []
        for place in np.flatnonzero(~usual).tolist():
            group = bisect_right(starts, place) - 1
            found += self._point(numbers, groups[group], place - starts[group])
        return np.concatenate([points[:, usual], columns_of(found)], axis=1)

    def _point(self, numbers: Mapping[str, int], group: _Alike, place: int) -> list[Point]:
        meaning, observation, part = group.meaning, group.observations[place], group.parts[place]
        known, time = self._times.placed(taken_at(observation), observation.issued)
        value = self._table.values.read(meaning.measure, part, meaning.usual_unit)
        if value is None or time == ALWAYS:
            return []
        return [(numbers[meaning.measure.concept], known, time, value)]
