"""The demo's wards: fictional inpatients, and a real census of them for each of the past days."""

import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from cds_service.census.plan import Plan, owner_of
from cds_service.census.run import Taker
from cds_service.fhir.dates import DAY
from cds_service.hooks.service import Service
from cds_service.shipped import FIXTURES
from cds_service.store.runs import standing_of
from cds_service.web.demo import fixtures
from cds_service.web.demo.records import Json

_EARLIER_DAYS = 5
_FOUR_AT = {"coding": [{"system": "http://snomed.info/sct", "code": "1239211000000103"}]}
_MRN = {"coding": [{"system": "http://terminology.hl7.org/CodeSystem/v2-0203", "code": "MR"}]}
_TEST_DATA = {
    "tag": [{"system": "http://terminology.hl7.org/CodeSystem/v3-ActReason", "code": "HTEST"}]
}


class Inpatient(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    age: int
    sex: str
    bed: str
    # Each number is how many days ago; for a screen, how many hours ago and its 4AT score.
    days: float
    conditions: list[str]
    drugs: dict[str, float]
    screens: list[tuple[float, int]]
    operation: tuple[str, float] | None = None


def keep_lists_current(service: Service, folder: Path) -> None:
    (client,), now = service.config.clients, time.time()
    database, calendar = service.keeper.database, service.assessor.calendar
    if standing_of(database, owner_of(client), calendar, 0, now).is_current:
        return
    export = folder / "wards.ndjson"
    export.write_text("\n".join(map(json.dumps, resources(datetime.now(UTC)))))
    for days in range(_EARLIER_DAYS, -1, -1):
        plan = Plan(client, now - days * DAY, (export,), why_not_kept="")
        Taker(service.assessor, plan).take(lambda _: None)


def resources(now: datetime) -> list[Json]:
    """The tour's inpatients lie on one ward, and those of ward.json on another."""
    hour = now.replace(minute=0, second=0, microsecond=0)
    tour = [entry["resource"] for bundle in fixtures.load(hour) for entry in bundle["entry"]]
    stays = [one for one in tour if one["resourceType"] == "Encounter"]
    for bed, stay in enumerate(stays, 1):
        stay["location"] = _place("Sample Ward", f"Bed {bed}")
    everyone = [*tour, *_ward(hour)]
    for number, person in enumerate((r for r in everyone if r["resourceType"] == "Patient"), 1):
        person.setdefault("identifier", [{"type": _MRN, "value": f"DEMO-{number:03}"}])
    return everyone


def _ward(hour: datetime) -> Iterator[Json]:
    for patient in msgspec.json.decode((FIXTURES / "ward.json").read_bytes(), type=list[Inpatient]):
        key = patient.name.lower().replace(" ", "-")
        person = {"id": key, "name": [{"text": patient.name}], "gender": patient.sex}
        born = (hour - timedelta(days=patient.age * 365.25 + 100)).date().isoformat()
        yield {"resourceType": "Patient", "meta": _TEST_DATA, "birthDate": born} | person
        about = {"meta": _TEST_DATA, "subject": {"reference": f"Patient/{key}"}}
        for number, (kind, fields) in enumerate(_records(patient, hour)):
            yield {"resourceType": kind, "id": f"{key}-{number}"} | about | fields


def _records(patient: Inpatient, now: datetime) -> Iterator[tuple[str, Json]]:
    def ago(days: float) -> str:
        return (now - timedelta(days=days)).isoformat(timespec="seconds")

    admitted, place = ago(patient.days), _place("Example Ward", patient.bed)
    stay = {"status": "in-progress", "class": {"code": "IMP"}, "period": {"start": admitted}}
    yield "Encounter", stay | {"location": place}
    for name in patient.conditions:
        yield "Condition", {"code": {"text": name}, "recordedDate": admitted}
    for name, days in patient.drugs.items():
        order = {"status": "active", "intent": "order", "authoredOn": ago(days)}
        yield "MedicationRequest", order | {"medicationCodeableConcept": {"text": name}}
    for hours, score in patient.screens:
        result = {"status": "final", "code": _FOUR_AT, "valueInteger": score}
        yield "Observation", result | {"effectiveDateTime": ago(hours / 24)}
    if patient.operation:
        name, days = patient.operation
        done = {"status": "completed", "performedDateTime": ago(days)}
        yield "Procedure", done | {"code": {"text": name}}


def _place(ward: str, bed: str) -> list[Json]:
    return [
        {"location": {"display": name}, "physicalType": {"coding": [{"code": kind}]}}
        for name, kind in ((ward, "wa"), (bed, "bd"))
    ]
