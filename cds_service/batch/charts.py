"""Decodes one patient's lines at a time, and does the job. Every worker ends up here."""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, NamedTuple, cast

import msgspec
import numpy as np

from cds_service.assess import Assessor
from cds_service.batch.damage import MALFORMED
from cds_service.batch.heads import page_of_line
from cds_service.batch.lean import lean_decoder
from cds_service.batch.results import Done, Failed, Job, T, attempt
from cds_service.batch.shared import Find, OnDemand
from cds_service.batch.versions import current
from cds_service.chart.records import Records
from cds_service.fhir.parts import NOT_JSON
from cds_service.fhir.resources import Location, Medication, Patient, Record

NO_PATIENT = "the Patient is missing from the export"


class Lines(NamedTuple):
    """One patient's records of one type."""

    kind: type[Record]
    text: bytes
    # The number of each line's file.
    files: np.ndarray


@dataclass
class Undecoded:
    """One patient's chart, or without a Patient, some records that have none."""

    number: int
    patient: bytes | None
    keys: list[str]
    gaps: dict[str, str]
    lists: list[Lines]
    find: Find


@dataclass
class Outcome(Generic[T]):
    number: int
    results: list[Done[T] | Failed] = field(default_factory=list)
    # By file and type.
    malformed: Counter[tuple[int, str]] = field(default_factory=Counter)


class _Medications(ChainMap[str, Medication]):
    def get(self, key: str, default: Any = None) -> Any:
        """ChainMap's own is slow, and looks twice."""
        return self.maps[0].get(key, default)


def perform(job: Job[T], assessor: Assessor, chart: Undecoded) -> Outcome[T]:
    outcome = Outcome[T](chart.number)
    resources = {
        lines.kind: (_current if chart.patient else _decode)(lines, outcome.malformed)
        for lines in chart.lists
    }
    gaps = chart.gaps | {name: MALFORMED for _, name in outcome.malformed}
    # The lists outlive the charts, so that the records are freed in order and not by code.
    charts = (_completed(records, chart, gaps) for records in _records(chart, resources))
    outcome.results = [attempt(job, assessor, records) for records in charts]
    return outcome


def _completed(records: Records, chart: Undecoded, gaps: dict[str, str]) -> Records:
    records.gaps |= gaps
    records.is_sorted = True
    records.medications = _Medications(cast(Any, OnDemand(Medication, chart.find)))
    records.locations = OnDemand(Location, chart.find)
    return records


def _records(chart: Undecoded, resources: dict[type[Record], list[Record]]) -> Sequence[Records]:
    if chart.patient:
        records = Records(page_of_line(chart.patient).of(Patient)[0], defaultdict(list, resources))
        records.keys.update(chart.keys)
        return [records]
    strays: dict[str, Records] = {}
    for kind, found in resources.items():
        for record in found:
            if (key := record.owner) not in strays:
                strays[key] = Records(Patient(id=key), gaps={"Patient": NO_PATIENT})
            strays[key].resources[kind].append(record)
    return list(strays.values())


def _current(lines: Lines, malformed: Counter[tuple[int, str]]) -> list[Record]:
    """Only of a known patient: records that have none may be from different servers."""
    try:
        found = lean_decoder(lines.kind).decode_lines(lines.text)
    except NOT_JSON:
        found = _decode(lines, malformed)
    repeats = len({record.id for record in found}) < len(found)
    return current(lines.kind, found, lines.text) if repeats else found


def _decode(lines: Lines, malformed: Counter[tuple[int, str]]) -> list[Record]:
    with suppress(*NOT_JSON):
        return _decoder(lines.kind).decode_lines(lines.text)
    return list(_one_by_one(lines, malformed))


def _one_by_one(lines: Lines, malformed: Counter[tuple[int, str]]) -> Iterator[Record]:
    for file, line in zip(lines.files.tolist(), lines.text.split(b"\n"), strict=False):
        if not (found := page_of_line(line).of(lines.kind)):
            malformed[file, lines.kind.__name__] += 1
        yield from found


@cache
def _decoder(kind: type[Record]) -> msgspec.json.Decoder[Record]:
    return msgspec.json.Decoder(kind, strict=False)
