"""Reads the census's lists: for the worklist, and for `explain`."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Engine, func, select

from cds_service.fhir.dates import iso
from cds_service.store.census import WHOLE, Entry, Owner, Run, as_key, entry_id, entry_of
from cds_service.store.engines import transaction
from cds_service.store.runs import IS_WHOLE, NEWEST_FIRST, OF_OWNER, run_of
from cds_service.store.schema import census_entries as entries
from cds_service.store.schema import census_runs as runs


class Selection(NamedTuple):
    """None is any; an empty name is the unknown one."""

    hospital: str | None = None
    ward: str | None = None
    overdue: bool = False


class Heading(NamedTuple):
    id: str
    at: float
    model: str


def lists_since(connection: Connection, owner: Owner, since: float) -> list[Heading]:
    """The newest first."""
    query = select(*runs.c[Heading._fields]).where(*OF_OWNER, IS_WHOLE, runs.c.at >= since)
    found = connection.execute(query.order_by(*NEWEST_FIRST), owner._asdict() | {"whole": WHOLE})
    return list(map(Heading._make, found))


def read_run(connection: Connection, run: str) -> Run:
    return run_of(connection.execute(select(*runs.c[Run._fields]).where(runs.c.id == run)).one())


def _conditions(run: str, selection: Selection) -> list[Any]:
    wanted = {"run": run, "hospital": selection.hospital, "ward": selection.ward}
    found = [entries.c[name] == as_key(text) for name, text in wanted.items() if text is not None]
    return [*found, entries.c.overdue == 1] if selection.overdue else found


def count_of(connection: Connection, run: str, selection: Selection) -> int:
    return connection.scalar(select(func.count()).where(*_conditions(run, selection))) or 0


def ranked(
    connection: Connection, run: str, selection: Selection, skip: int, most: int
) -> list[Entry]:
    query = select(entries.c.entry).where(*_conditions(run, selection))
    query = query.order_by(entries.c.priority, entries.c.id).offset(skip).limit(most)
    return list(map(entry_of, connection.scalars(query)))


def entries_of(connection: Connection, run: str, patients: Iterable[str]) -> dict[str, Entry]:
    ids = [entry_id(run, patient) for patient in patients]
    found = connection.scalars(select(entries.c.entry).where(entries.c.id.in_(ids)))
    return {entry.patient: entry for entry in map(entry_of, found)}


def explained(engine: Engine, patient: str, only: Sequence[str] | None) -> list[dict[str, Any]]:
    """The patient's entries in those runs, or in all whole ones, with what they rest on."""
    query = (
        select(*runs.c["id", "at", "began", "client", "server", "summary"])
        .add_columns(entries.c.entry, entries.c.findings)
        .join_from(runs, entries, entries.c.id == runs.c.id.concat(entry_id("", patient)))
        .where(runs.c.state == WHOLE if only is None else runs.c.id.in_(only))
        .order_by(runs.c.at, runs.c.began)
    )
    with transaction(engine, writing=False) as connection:
        return [
            {
                "service": "census",
                "run": row.id,
                "at": iso(row.at),
                "began": iso(row.began),
                "client": row.client,
                "server": row.server,
                "patient": patient,
                "versions": msgspec.json.decode(row.summary)["versions"],
                "entry": msgspec.json.decode(row.entry),
                "findings": msgspec.json.decode(zlib.decompress(row.findings)),
            }
            for row in connection.execute(query)
        ]
