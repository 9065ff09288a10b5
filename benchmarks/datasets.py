"""Reads a public FHIR data set in place, patient by patient."""

import gzip
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

Json = dict[str, Any]


@dataclass(frozen=True)
class Donor:
    """One patient of the set, whose records go into charts."""

    patient: Json
    records: list[Json]


@dataclass(frozen=True)
class Dataset:
    donors: list[Donor]
    medications: dict[str, Json]
    # By id. Transaction bundles refer by urn:uuid, where a server would give the type.
    types: dict[str, str]
    # Of the types that were asked for, those that name no patient.
    unowned: list[Json]


def load(folder: Path, record_types: Container[str] | None) -> Dataset:
    """With the records of those types, or of all."""
    patients, medications, types = [], {}, {}
    records = defaultdict(list)
    for resource in _resources(folder):
        kind = types[resource.get("id", "")] = resource.get("resourceType", "")
        if kind == "Patient":
            patients.append(resource)
        elif kind == "Medication":
            medications[resource["id"]] = resource
        elif record_types is None or kind in record_types:
            subject = resource.get("subject") or resource.get("patient", {})
            records[id_in(subject.get("reference", ""))].append(resource)
    donors = [Donor(p, records[p["id"]]) for p in patients if p.get("id") in records]
    return Dataset(donors, medications, types, records[""])


def id_in(reference: str) -> str:
    return reference.removeprefix("urn:uuid:").rpartition("/")[2]


def _resources(folder: Path) -> Iterator[Json]:
    for path in sorted(folder.rglob("*.*json*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for text in data.splitlines() if ".ndjson" in path.suffixes else [data]:
            resource = msgspec.json.decode(text)
            if resource.get("resourceType") == "Bundle":
                yield from (e["resource"] for e in resource.get("entry", ()) if "resource" in e)
            else:
                yield resource
