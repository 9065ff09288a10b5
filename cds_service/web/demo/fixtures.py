"""The fictional patients of fhir_fixtures/, and what to try with each."""

import json
import re
from datetime import date, datetime, timedelta
from typing import Any

import msgspec

from cds_service.shipped import FIXTURES
from cds_service.web.demo.records import Json

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}Z")


class Stop(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One patient of the tour."""

    patient: str
    shows: str
    hint: str
    order: str | None = None  # the catalogue entry that the hint asks for
    refused: tuple[str, ...] = ()  # resource types that the mock EHR will not release


def tour() -> dict[str, Stop]:
    stops = msgspec.json.decode((FIXTURES / "tour.json").read_bytes(), type=list[Stop])
    return {stop.patient: stop for stop in stops}


def load(now: datetime) -> list[Json]:
    """One Bundle for each patient, with every date moved so that its timestamp is `now`."""
    files = sorted((FIXTURES / "patients").glob("*.json"))
    bundles = [json.loads(file.read_bytes()) for file in files]
    return [_moved(b, now - datetime.fromisoformat(b["timestamp"])) for b in bundles]


def _moved(value: Any, by: timedelta) -> Any:
    if isinstance(value, dict):
        return {key: _moved(member, by) for key, member in value.items()}
    if isinstance(value, list):
        return [_moved(member, by) for member in value]
    if isinstance(value, str) and _INSTANT.fullmatch(value):
        return (datetime.fromisoformat(value) + by).isoformat().replace("+00:00", "Z")
    if isinstance(value, str) and _DATE.fullmatch(value):
        return (date.fromisoformat(value) + by).isoformat()
    return value
