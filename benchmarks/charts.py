"""Builds one older patient's chart, of an exact size, from a data set."""

import re
import uuid
from dataclasses import dataclass
from datetime import date, timedelta
from random import Random
from typing import Any

import msgspec

from benchmarks.datasets import Dataset, Donor, Json, id_in

_DAY = re.compile(rb'(?<=")\d{4}-\d\d-\d\d(?=["T])')


@dataclass(frozen=True)
class Chart:
    patient: Json
    records: list[Json]


def build(dataset: Dataset, count: int, today: date, random: Random) -> Chart:
    """With that many records. Few patients have thousands, so several are merged."""
    donors = _donors(dataset, count, random)
    patient = _patient(donors[0].patient, today, random)
    pool = [record for donor in donors for record in _ending_yesterday(donor.records, today)]
    records = [_adopt(record, patient["id"], dataset) for record in _thin(pool, count, random)]
    return Chart(patient, records)


def _donors(dataset: Dataset, count: int, random: Random) -> list[Donor]:
    chosen = []
    for donor in random.sample(dataset.donors, len(dataset.donors)):
        chosen.append(donor)
        if sum(len(each.records) for each in chosen) >= count:
            return chosen
    raise SystemExit(f"The data set holds fewer than {count} records.")


def _patient(original: Json, today: date, random: Random) -> Json:
    living = {name: value for name, value in original.items() if not name.startswith("deceased")}
    born = today - timedelta(days=365.25 * random.uniform(70.1, 90))
    patient_id = uuid.UUID(int=random.getrandbits(128), version=4)
    return living | {"id": str(patient_id), "birthDate": born.isoformat()}


def _ending_yesterday(records: list[Json], today: date) -> list[Json]:
    text = msgspec.json.encode(records)
    days = {day: date.fromisoformat(day.decode()) for day in set(_DAY.findall(text))}
    shift = today - timedelta(days=1) - max(days.values(), default=today)
    moved = {old: (day + shift).isoformat().encode() for old, day in days.items()}
    return msgspec.json.decode(_DAY.sub(lambda match: moved[match[0]], text))


def _thin(pool: list[Json], count: int, random: Random) -> list[Json]:
    """Even steps through the records sorted by type keep the mix, even in a small chart."""
    order = sorted(range(len(pool)), key=lambda i: (pool[i]["resourceType"], random.random()))
    offset = random.randrange(len(pool))
    kept = (order[(offset + step * len(pool)) // count] for step in range(count))
    return [pool[index] for index in sorted(kept)]


def _adopt(record: Json, patient_id: str, dataset: Dataset) -> Json:
    """Prefetch cannot use _include, so a drug's Medications are contained in it."""
    contained: dict[str, Json] = {}

    def relink(reference: str) -> str:
        key = id_in(reference)
        if key in dataset.medications:
            if key not in contained:
                contained[key] = copy(dataset.medications[key])
            return f"#{key}"
        kind = dataset.types.get(key) if key else None
        return f"{kind}/{patient_id if kind == 'Patient' else key}" if kind else reference

    def copy(value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: copy(inner, key) for key, inner in value.items()}
        if isinstance(value, list):
            return [copy(inner) for inner in value]
        return relink(value) if name == "reference" else value

    adopted = copy(record)
    if contained:
        adopted["contained"] = [*adopted.get("contained", ()), *contained.values()]
    return adopted
