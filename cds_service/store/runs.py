"""Writes a census's run, and tells how things stand. A list is visible only once it is whole."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    Engine,
    Update,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)

from cds_service.errors import BadInput
from cds_service.fhir.dates import DAY, MINUTE, Calendar, last_morning
from cds_service.store.census import (
    FAILED,
    RUNNING,
    WHOLE,
    Entry,
    Owner,
    Run,
    Summary,
    as_key,
    entry_id,
    entry_of,
    summary_of,
)
from cds_service.store.database import Database
from cds_service.store.engines import Unavailable, transaction
from cds_service.store.schema import census_entries as entries
from cds_service.store.schema import census_runs as runs

# Small, so that a hook call never waits long for SQLite's lock.
_BATCH = 200

OF_OWNER = [runs.c[name] == bindparam(name) for name in Owner._fields]
IS_WHOLE = runs.c.state == bindparam("whole")
NEWEST_FIRST = runs.c.at.desc(), runs.c.began.desc()
_RUNS = select(*runs.c[Run._fields]).where(*OF_OWNER)
_LIST = _RUNS.where(IS_WHOLE).order_by(*NEWEST_FIRST).suffix_with("LIMIT 1")
_ATTEMPT = (
    _RUNS.where(runs.c.at >= bindparam("since"))
    .order_by(runs.c.began.desc())
    .suffix_with("LIMIT 1")
)
_TODAY = (
    select(*runs.c["id", "at", "model"])
    .where(*OF_OWNER, IS_WHOLE, runs.c.at >= bindparam("since"))
    .order_by(*NEWEST_FIRST)
    .suffix_with("LIMIT 1")
)
_ENTRY = select(entries.c.entry).where(entries.c.id == bindparam("id"))


class Standing(NamedTuple):
    # The newest whole one.
    list: Run | None
    # One that began after it, and failed or has not ended.
    attempt: Run | None
    is_current: bool
    # Today's list is due, and there is none.
    is_missing: bool

    @property
    def has_failed(self) -> bool:
        return self.attempt is not None and self.attempt.state == FAILED


def run_of(row: Any) -> Run:
    return Run._make([*row[:-1], summary_of(row[-1])])


def newest_list(database: Database, owner: Owner) -> Run | None:
    return next(map(run_of, database.read(_LIST, **owner._asdict(), whole=WHOLE)), None)


def standing_of(
    database: Database, owner: Owner, calendar: Calendar, due_minutes: float, now: float
) -> Standing:
    whole = newest_list(database, owner)
    # What became of a run for an earlier day says nothing of this list.
    since = last_morning(whole.at, calendar) if whole else 0
    last = next(map(run_of, database.read(_ATTEMPT, **owner._asdict(), since=since)), None)
    due = last_morning(now - due_minutes * MINUTE, calendar)
    return Standing(
        whole,
        last if last and last.state != WHOLE else None,
        is_current=whole is not None and whole.at >= last_morning(now, calendar),
        is_missing=whole is None or whole.at < due,
    )


class Found(NamedTuple):
    run: str
    at: float
    entry: Entry


def entry_since(
    database: Database, owner: Owner, patient: str, since: float, model: str
) -> Found | None:
    """In the newest list, if that is of that instant or later, and was made with that model."""
    for run, at, used in database.read(_TODAY, **owner._asdict(), whole=WHOLE, since=since):
        if used == model:
            for (entry,) in database.read(_ENTRY, id=entry_id(run, patient)):
                return Found(run, at, entry_of(entry))
    return None


class Writer:
    def __init__(self, engine: Engine, owner: Owner, at: float) -> None:
        self.id = str(uuid.uuid4())
        self._engine, self._owner, self._at = engine, owner, at
        self._rows: list[dict[str, object]] = []
        self._last: Run | None = None

    def add(self, entry: Entry, findings: bytes) -> None:
        self._rows.append(
            {
                "id": entry_id(self.id, entry.patient),
                "at": self._at,
                "run": self.id,
                "hospital": as_key(entry.hospital),
                "ward": as_key(entry.ward),
                "overdue": int(entry.overdue),
                "priority": entry.priority,
                "entry": msgspec.json.encode(entry).decode(),
                "findings": findings,
            }
        )
        if len(self._rows) >= _BATCH:
            self._flush()

    def _flush(self) -> None:
        if self._rows:
            with transaction(self._engine, writing=True) as connection:
                connection.execute(insert(entries), self._rows)
            self._rows = []

    def last_list(self) -> Run | None:
        """The list that this run is held against."""
        with transaction(self._engine, writing=False) as connection:
            self._last = self._newest(connection)
        return self._last

    def _newest(self, connection: Connection) -> Run | None:
        last = connection.execute(_LIST, self._owner._asdict() | {"whole": WHOLE}).first()
        return run_of(last) if last else None

    def publish(self, summary: Summary) -> None:
        self._flush()
        with transaction(self._engine, writing=True) as connection:
            newest = self._newest(connection)
            if _is_damaged(summary):
                if newest != self._last:
                    raise BadInput("its data are damaged, and another run has just made a list")
            elif newest and newest.at == self._at and _is_damaged(newest.summary):
                # Of one instant's lists the one that began last counts, so this goes after it.
                earlier = (runs.c.id == self.id) & (runs.c.began <= newest.began)
                connection.execute(update(runs).where(earlier).values(began=newest.began + 0.001))
            held = connection.scalar(select(func.count()).where(entries.c.run == self.id))
            ended = connection.execute(self._end(WHOLE, summary)).rowcount
            if held != summary.patients or not ended:
                raise BadInput("the store lost entries of this run while it lasted; run it again")

    def fail(self, cause: str) -> None:
        with transaction(self._engine, writing=True) as connection:
            connection.execute(self._end(FAILED, Summary(error=cause)))

    def _end(self, state: str, summary: Summary) -> Update:
        """A run ends once: a signal that comes after its list is out takes nothing back."""
        values = {"state": state, "summary": msgspec.json.encode(summary).decode()}
        return update(runs).where(runs.c.id == self.id, runs.c.state == RUNNING).values(values)


@contextmanager
def writing(engine: Engine, owner: Owner, at: float, model: str) -> Iterator[Writer]:
    """Whatever ends the block early marks the run as failed, as far as the store allows."""
    writer, now = Writer(engine, owner, at), time.time()
    # What killed runs left behind. A younger one may still be going.
    _discard(engine, (runs.c.state != WHOLE) & (runs.c.began < now - DAY))
    row = {"id": writer.id, "at": at, "began": now, "state": RUNNING, "model": model}
    with transaction(engine, writing=True) as connection:
        connection.execute(insert(runs), row | owner._asdict() | {"summary": "{}"})
    try:
        yield writer
    except BaseException as error:
        # First, since on a full disk it makes the room.
        with suppress(Unavailable):
            _discard(engine, (runs.c.id == writer.id) & (runs.c.state != WHOLE))
        with suppress(Unavailable):
            writer.fail(_cause_of(error))
        raise


def _is_damaged(summary: Summary) -> bool:
    return summary.partial or bool(summary.incomplete)


def _cause_of(error: BaseException) -> str:
    """Only our own messages are known to quote no chart."""
    if isinstance(error, BadInput):
        return str(error)
    return (
        f"it crashed ({type(error).__name__})" if isinstance(error, Exception) else "it was stopped"
    )


def _discard(engine: Engine, which: ColumnElement[bool]) -> None:
    some = select(entries.c.id).where(entries.c.run.in_(select(runs.c.id).where(which)))
    while True:
        with transaction(engine, writing=True) as connection:
            statement = delete(entries).where(entries.c.id.in_(some.limit(_BATCH)))
            if not connection.execute(statement).rowcount:
                return
        time.sleep(0.01)
