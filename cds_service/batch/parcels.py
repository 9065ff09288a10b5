"""Cuts the sorted lines into parcels of adjoining patients, each one task for a worker."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from cds_service.assess import Assessor
from cds_service.batch.charts import Lines, Outcome, Undecoded, perform
from cds_service.batch.results import Job, T
from cds_service.batch.roster import Roster
from cds_service.batch.scratch import writing_in
from cds_service.batch.shared import Shared
from cds_service.batch.sorting import STRAYS, Sorting
from cds_service.batch.spill import Range, Run, ranges
from cds_service.fhir.resources import Record

_LARGEST = 2**24
# Enough that all workers stay busy, and that progress shows.
_FEWEST = 32
# What a patient costs apart from their records, as if in bytes.
_OVERHEAD = 2**15


@dataclass(frozen=True)
class Parcel:
    folder: Path
    types: Sequence[type[Record]]
    # The patients' numbers, each with the gaps that are known already.
    people: dict[int, dict[str, str]]
    first_stray: int
    lines: Range

    def charts(self) -> Iterator[Undecoded]:
        """A chart's Medications and Locations can be found until the last has been taken."""
        with (
            writing_in(self.folder),
            closing(Roster(self.folder)) as roster,
            closing(Shared(self.folder)) as shared,
        ):
            found = self.lines.read()
            for number, gaps in self.people.items():
                lists = [
                    Lines(kind, found.text(slot), found.files(slot))
                    for slot, kind in enumerate(self.types, number * len(self.types))
                    if slot in found
                ]
                patient, keys = roster.person(number) if number < self.first_stray else (None, [])
                find = partial(shared.find, [lines.files for lines in lists])
                yield Undecoded(number, patient, keys, gaps, lists, find)


def perform_all(job: Job[T], assessor: Assessor, parcel: Parcel) -> list[Outcome[T]]:
    return [perform(job, assessor, chart) for chart in parcel.charts()]


class Parcels:
    """Those who were chosen, in order, and then the records that have no patient."""

    def __init__(self, plan: Sorting, runs: Sequence[Run]) -> None:
        self._plan, self._runs = plan, runs
        sizes = np.frombuffer(plan.chosen + bytes(STRAYS), np.uint8) * float(_OVERHEAD)
        for labels in map(Run.labels, runs):
            sizes += np.bincount(labels["slot"] // len(plan.types), labels["size"], len(sizes))
        self.numbers = np.flatnonzero(sizes)
        ends = np.cumsum(sizes[self.numbers])
        size = min(max(sizes.sum() / _FEWEST, 16 * _OVERHEAD), _LARGEST)
        self._groups = np.split(self.numbers, np.flatnonzero(np.diff(ends // size)) + 1)

    def each(self, common: dict[str, str], own: Mapping[int, dict[str, str]]) -> Iterator[Parcel]:
        if not len(self.numbers):
            return
        plan = self._plan
        firsts = [group[0] for group in self._groups] + [self.numbers[-1] + 1]
        found = ranges(self._runs, np.array(firsts) * len(plan.types))
        for group, lines in zip(self._groups, found, strict=True):
            people = {number: own.get(number, {}) | common for number in group.tolist()}
            yield Parcel(plan.folder, plan.types, people, len(plan.chosen), lines)
