"""The store as a running service uses it: one statement at a time, and never waiting long."""

import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from sqlalchemy import ClauseElement, PoolProxiedConnection, Table
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlalchemy.exc import DBAPIError

from cds_service.errors import BadInput
from cds_service.store.engines import PATIENCE_SECONDS, Unavailable, cause_of, engine_of
from cds_service.store.migrate import migrate

T = TypeVar("T")
Values = Mapping[str, object]

# After the store has kept a call waiting, it is left alone for this long.
REST_SECONDS = 3.0
_POSTGRESQL_CONNECTIONS = 8


class Database:
    """SQLAlchemy writes each statement once; running it there too would cost a third of a call.

    So statements are module constants, and all their values are bound parameters.
    """

    def __init__(self, store: str, patience: float | None = None) -> None:
        """By default, `patience` is a hook call's."""
        self._patience = patience or PATIENCE_SECONDS
        self.engine = engine_of(store, self._patience)
        self._is_sqlite = self.engine.name == "sqlite"
        self._errors = self.engine.dialect.loaded_dbapi.Error, DBAPIError, OSError
        self._sql = cache(lambda statement: str(statement.compile(self.engine)))
        self._insert = cache(self._insert_sql)
        self._idle: list[tuple[PoolProxiedConnection, DBAPICursor]] = []
        self._migrated = False
        self._resting_until = 0.0
        # libpq cannot stop waiting for a server that hangs, but we can stop waiting for a thread.
        self._threads = ThreadPoolExecutor(_POSTGRESQL_CONNECTIONS, thread_name_prefix="store")
        weakref.finalize(self, _close, self._idle)

    def read(self, query: ClauseElement, **values: object) -> Sequence[Any]:
        sql = self._sql(query)

        def fetch(cursor: DBAPICursor) -> Sequence[Any]:
            cursor.execute(sql, values)
            return cursor.fetchall()

        return self._run(fetch)

    def change(self, statement: ClauseElement, **values: object) -> int:
        """The number of rows changed. It outlives a crash of ours, but maybe not a power cut."""
        return self._change(self._sql(statement), values)

    def add(self, table: Table, row: Values) -> bool:
        """As `change`. False if the row's key is taken."""
        return self._change(self._insert(table), row) == 1

    def add_durably(self, table: Table, rows: Sequence[Values]) -> None:
        """All or none, and on the disk when this returns. A row whose key is taken is left out."""
        sql = self._insert(table)

        def write(cursor: DBAPICursor) -> None:
            if self._is_sqlite:
                cursor.execute("PRAGMA synchronous=FULL")
            cursor.execute("BEGIN")
            cursor.executemany(sql, rows)
            cursor.execute("COMMIT")
            if self._is_sqlite:
                cursor.execute("PRAGMA synchronous=NORMAL")

        self._run(write)

    def _change(self, sql: str, values: Values) -> int:
        def write(cursor: DBAPICursor) -> int:
            cursor.execute(sql, values)
            return cursor.rowcount

        return self._run(write)

    def _insert_sql(self, table: Table) -> str:
        insert = import_module(f"sqlalchemy.dialects.{self.engine.name}").insert(table)
        return str(insert.inline().on_conflict_do_nothing().compile(self.engine))

    def _run(self, work: Callable[[DBAPICursor], T]) -> T:
        began = time.monotonic()
        if began < self._resting_until:
            raise Unavailable("it was too slow a moment ago")
        try:
            return self._attempt(work) if self._is_sqlite else self._attempt_on_thread(work)
        except Unavailable:
            if (now := time.monotonic()) - began >= self._patience:
                self._resting_until = now + REST_SECONDS
            raise

    def _attempt_on_thread(self, work: Callable[[DBAPICursor], T]) -> T:
        def attempt() -> T:
            # The idle connections die with a restart of the server.
            if self._idle:
                with suppress(Unavailable):
                    return self._attempt(work)
            return self._attempt(work)

        future = self._threads.submit(attempt)
        try:
            return future.result(self._patience)
        except TimeoutError:
            future.cancel()
            raise Unavailable("it did not answer in time") from None

    def _attempt(self, work: Callable[[DBAPICursor], T]) -> T:
        held = []
        try:
            try:
                held.append(self._idle.pop())
            except IndexError:
                held.append(self._connect())
            result = work(held[0][1])
        except (*self._errors, BadInput) as error:
            _close(held)
            if not self._is_sqlite:
                _close(self._idle)
            raise Unavailable(cause_of(error)) from None
        self._idle += held
        return result

    def _connect(self) -> tuple[PoolProxiedConnection, DBAPICursor]:
        # The store may have been down when the service started.
        if not self._migrated:
            migrate(self.engine)
            self._migrated = True
        connection = self.engine.raw_connection()
        cursor = connection.cursor()
        if self._is_sqlite:
            cursor.execute("PRAGMA synchronous=NORMAL")
        return connection, cursor


def _close(connections: list[tuple[PoolProxiedConnection, DBAPICursor]]) -> None:
    with suppress(IndexError):
        while True:
            connections.pop()[0].invalidate()
