"""Makes a large export from the public sets, with everyone or only a few in hospital."""

import math
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.datasets import Donor, Json, id_in, load
from cds_service.batch.run import USUAL_TYPES

DAY = date(2026, 3, 18)
AT = f"{DAY}T05:00:00-04:00"
SETS = "mimic-iv-demo", "synthea-2019", "synthea-2021"
# MIMIC's. Synthea's patients are given an admission of the first.
CLASSES = "OBSENC", "EMER", "SS"

# Stands in each id for the number of the copy.
_COPY = b"@@@@"
_LINES_PER_FILE = 250_000
_DATE = re.compile(rb'"(\d{4}-\d\d-\d\d)(?=[T"])')
_READ = {"Location", *(kind.__name__ for kind in USUAL_TYPES)}
_SHARED = "Medication", "Location", "Organization", "Practitioner"


@dataclass(frozen=True)
class Made:
    resources: int
    size: int
    patients: int
    # In the export where few are in hospital: how many, and their resources.
    few: int
    resources_of_few: int


@dataclass
class _Chart:
    lines: dict[str, list[bytes]]
    # Without those that reach the day of the census.
    past_encounters: list[bytes]

    def __len__(self) -> int:
        return sum(map(len, self.lines.values()))


def make(data: Path, folder: Path, resources: int, seed: int, lean: bool) -> Made:
    """Into `folder`/all and `folder`/tenth. If `lean`, with only the types that a census reads."""
    random = np.random.default_rng(seed)
    charts, shared = _charts(data, lean)
    copies = math.ceil(resources / sum(map(len, charts)))
    people = [(copy, chart) for copy in range(copies) for chart in charts]
    sizes = np.array([len(chart) for _, chart in people])
    order = random.permutation(len(people))
    few = set(order[: np.searchsorted(np.cumsum(sizes[order]), sizes.sum() / 10) + 1].tolist())
    everyone, tenth = folder / "all", folder / "tenth"
    for place in (everyone, tenth):
        place.mkdir(parents=True)
    for kind in {kind for chart in charts for kind in chart.lines}:
        _write(everyone, kind, [(c, chart.lines.get(kind, [])) for c, chart in people], seed)
    for kind, lines in shared.items():
        _write(everyone, kind, [(0, lines)], seed)
    for file in everyone.iterdir():
        if not file.name.startswith("Encounter"):
            os.link(file, tenth / file.name)
    encounters = [
        (copy, chart.lines["Encounter"] if number in few else chart.past_encounters)
        for number, (copy, chart) in enumerate(people)
    ]
    _write(tenth, "Encounter", encounters, seed)
    return Made(
        resources=int(sizes.sum()) + sum(map(len, shared.values())),
        size=sum(file.stat().st_size for file in everyone.iterdir()),
        patients=len(people),
        few=len(few),
        resources_of_few=int(sizes[list(few)].sum()),
    )


def _write(folder: Path, kind: str, lists: list[tuple[int, list[bytes]]], seed: int) -> None:
    """In random order."""
    lines = [line for _, some in lists for line in some]
    marks = [mark for copy, some in lists for mark in [b"%04x" % copy] * len(some)]
    order = np.random.default_rng(seed).permutation(len(lines))
    for number, start in enumerate(range(0, len(lines), _LINES_PER_FILE)):
        with (folder / f"{kind}.{number:03}.ndjson").open("wb") as file:
            chosen = order[start : start + _LINES_PER_FILE].tolist()
            file.writelines(lines[n].replace(_COPY, marks[n]) for n in chosen)


def _charts(data: Path, lean: bool) -> tuple[list[_Chart], dict[str, list[bytes]]]:
    charts, shared = [], defaultdict(list)
    for name in SETS:
        found = load(data / name, _READ if lean else None)
        charts += (_chart(donor, found.types) for donor in found.donors)
        for resource in [*found.medications.values(), *found.unowned]:
            if resource["resourceType"] in _SHARED:
                shared[resource["resourceType"]].append(_line(resource))
    return charts, shared


def _chart(donor: Donor, types: dict[str, str]) -> _Chart:
    """Moved in time, so that the census falls on the last morning of the last admission."""
    patient = {key: value for key, value in donor.patient.items() if "deceased" not in key}
    encounters = [record for record in donor.records if record["resourceType"] == "Encounter"]
    stays = [
        e for e in encounters if e["class"]["code"] in CLASSES and "mimic" in str(e.get("meta"))
    ]
    dates = [e["period"]["end"] for e in stays or encounters]
    shift = DAY - date.fromisoformat(max(dates)[:10])
    lines: dict[str, list[bytes]] = defaultdict(list)
    for resource in [patient, *donor.records]:
        text = _line(_renamed(resource | {"id": f"{_COPY.decode()}{resource['id']}"}, types))
        lines[resource["resourceType"]].append(
            _DATE.sub(lambda found: _moved(found[1], shift), text)
        )
    past = [line for line in lines["Encounter"] if _end_of(line) < str(DAY - timedelta(1))]
    if not any(map(_covers_census, lines["Encounter"])):
        lines["Encounter"].append(_admission(patient["id"]))
    return _Chart(lines, past)


def _renamed(value: object, types: dict[str, str]) -> object:
    """With references as a server writes them, and to the same copy."""
    if isinstance(value, list):
        return [_renamed(item, types) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {name: _renamed(item, types) for name, item in value.items()}
    if kind := types.get(key := id_in(str(value.get("reference", "?")))):
        fields["reference"] = f"{kind}/{'' if kind in _SHARED else _COPY.decode()}{key}"
    return fields


@cache
def _moved(day: bytes, shift: timedelta) -> bytes:
    return f'"{date.fromisoformat(day.decode()) + shift}'.encode()


def _end_of(encounter: bytes) -> str:
    return str(msgspec.json.decode(encounter)["period"]["end"])


def _covers_census(line: bytes) -> bool:
    encounter = msgspec.json.decode(line)
    start, end = encounter["period"]["start"], encounter["period"]["end"]
    return encounter["class"]["code"] in CLASSES and start < str(DAY) and end > f"{DAY}T07"


def _admission(patient: str) -> bytes:
    key = f"{_COPY.decode()}{patient}"
    stay: Json = {"resourceType": "Encounter", "id": f"{key}-stay", "status": "in-progress"}
    stay |= {"class": {"code": CLASSES[0]}, "subject": {"reference": f"Patient/{key}"}}
    return _line(stay | {"period": {"start": f"{DAY - timedelta(3)}T09:00:00-04:00"}})


def _line(resource: object) -> bytes:
    return msgspec.json.encode(resource) + b"\n"
