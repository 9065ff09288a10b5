"""What users do with the worklist: whom they have seen, and what was shown to them."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Engine, select

from cds_service.fhir.dates import iso
from cds_service.store.census import Owner, as_key
from cds_service.store.database import Database
from cds_service.store.engines import transaction
from cds_service.store.schema import census_ticks as ticks
from cds_service.store.schema import census_views as views

_BATCH = 200


class User(NamedTuple):
    client: str
    server: str
    user_id: str
    user_name: str

    @property
    def owner(self) -> Owner:
        return Owner(self.client, self.server)


class Tick(NamedTuple):
    at: float
    user_id: str
    user_name: str


def _row(user: User, **values: object) -> dict[str, object]:
    return {"id": str(uuid.uuid4()), "at": time.time(), **user._asdict(), **values}


def tick(database: Database, user: User, patient: str, seen: bool) -> None:
    database.add_durably(ticks, [_row(user, patient=as_key(patient), seen=int(seen))])


def ticks_of(
    connection: Connection, owner: Owner, since: float, until: float
) -> dict[str, list[Tick]]:
    """Those that stand, by patient. They belong to a day, so a new run keeps them."""
    query = select(*ticks.c["patient", "seen", *Tick._fields]).filter_by(**owner._asdict())
    query = query.where(ticks.c.at >= since, ticks.c.at < until).order_by(ticks.c.at)
    found: dict[str, dict[str, Tick]] = defaultdict(dict)
    for patient, seen, at, user, name in connection.execute(query):
        if seen:
            found[patient].setdefault(user, Tick(at, user, name))
        else:
            found[patient].pop(user, None)
    return {patient: list(by_user.values()) for patient, by_user in found.items()}


def add_view(
    database: Database, user: User, action: str, run: str, patients: Sequence[str], request: str
) -> None:
    """Raises Unavailable, and then nothing may be shown."""
    shown = msgspec.json.encode(patients).decode()
    row = _row(user, action=action, run=run, patients=shown, request_id=request)
    database.add_durably(views, [row])


def audit_of(
    engine: Engine, since: float, until: float, patient: str | None, equal: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    """Views and ticks, the oldest first. With a patient, it names no other."""
    found = {
        table.name: select(table.c.at, table.c.id)
        .where(table.c.at >= since, table.c.at < until)
        .filter_by(**equal)
        for table in (views, ticks)
    }
    if patient is not None:
        quoted = msgspec.json.encode(patient).decode()
        shown = views.c.patients.contains(quoted, autoescape=True)
        found[views.name] = found[views.name].where(shown)
        found[ticks.name] = found[ticks.name].where(ticks.c.patient == patient)
    with transaction(engine, writing=False) as connection:
        keys = connection.execute(found[views.name].union_all(found[ticks.name]).order_by("at"))
        for batch in keys.partitions(_BATCH):
            for event in _events(connection, [key.id for key in batch]):
                if patient is None:
                    yield event
                elif patient in event["patients"]:
                    yield event | {"patients": [patient]}


def _events(connection: Connection, ids: list[str]) -> Iterator[dict[str, Any]]:
    rows = {
        row["id"]: dict(row)
        for table in (views, ticks)
        for row in connection.execute(select(table).where(table.c.id.in_(ids))).mappings()
    }
    for row in map(rows.__getitem__, ids):
        if "seen" in row:
            row |= {"action": "seen" if row.pop("seen") else "seen-taken-back"}
            row |= {"patients": [row.pop("patient")]}
        else:
            row["patients"] = msgspec.json.decode(row["patients"])
        del row["id"]
        yield row | {"at": iso(row["at"])}
