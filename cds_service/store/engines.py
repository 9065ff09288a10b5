"""A store's URL to a connection."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from cds_service.errors import BadInput
from cds_service.store import SQLITE

# How long a hook call waits for the store.
PATIENCE_SECONDS = 1.0
_PRAGMAS = "secure_delete=ON", "cache_size=-512", "journal_size_limit=67108864"
# Without these, libpq waits for hours on a server that has vanished.
_LIBPQ = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "application_name": "delirium-cds",
}


class Unavailable(BadInput):
    """The store is down, full or slow. The message holds no stored value."""


def engine_of(store: str, patience: float = 30, read_only: bool = False) -> Engine:
    """Each statement commits by itself, unless it is in a `transaction`."""
    if store.startswith(SQLITE):
        url = URL.create("sqlite", database=store.removeprefix(SQLITE))
        options: dict[str, object] = {"timeout": patience, "check_same_thread": False}
    else:
        try:
            url = make_url(store).set(drivername="postgresql+psycopg")
        except (ArgumentError, ValueError):
            raise BadInput("store: write it like postgresql://user@host:5432/database") from None
        options = {name: value for name, value in _LIBPQ.items() if name not in url.query}
    engine = create_engine(
        url,
        connect_args=options,
        poolclass=NullPool,
        isolation_level="AUTOCOMMIT",
        paramstyle="named" if store.startswith(SQLITE) else "pyformat",
        hide_parameters=True,
    )
    if (path := file_of(engine)) and read_only:
        # Else SQLite wants to write side files, and a backup may be on a read-only volume.
        uri = f"{path.absolute().as_uri()}?immutable=1"
        event.listen(engine, "do_connect", lambda *_: sqlite3.connect(uri, uri=True))
    elif path:
        event.listen(engine, "do_connect", lambda *_: _create_private(path))
        event.listen(engine, "connect", lambda connection, _: _set_up(connection, patience))
    return engine


def file_of(engine: Engine) -> Path | None:
    return Path(engine.url.database or "") if engine.name == "sqlite" else None


def check_folder(engine: Engine) -> None:
    if (path := file_of(engine)) and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise BadInput(f"store: {path.parent} is not a folder that this user can write to")


def name_of(engine: Engine) -> str:
    """Without a password, wherever the URL has it."""
    url = engine.url
    plain = URL.create("postgresql", url.username, None, url.host, url.port, url.database)
    return str(file_of(engine) or plain)


@contextmanager
def transaction(engine: Engine, writing: bool) -> Iterator[Connection]:
    """A reader sees one instant of the store. Writers take turns."""
    begin = {
        ("sqlite", False): ["BEGIN"],
        ("sqlite", True): ["BEGIN IMMEDIATE"],
        ("postgresql", False): ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"],
        ("postgresql", True): ["BEGIN", "SELECT pg_advisory_xact_lock(hashtext('delirium-cds'))"],
    }
    try:
        with engine.connect() as connection:
            for sql in begin[engine.name, writing]:
                connection.exec_driver_sql(sql)
            yield connection
            connection.exec_driver_sql("COMMIT")
    except (DBAPIError, OSError) as error:
        raise Unavailable(f"{name_of(engine)}: {cause_of(error)}") from None


def cause_of(error: BaseException) -> str:
    """PostgreSQL quotes rows in the details of an error, and values in that on bad data."""
    error = getattr(error, "orig", None) or error
    if isinstance(error, OSError):
        return error.strerror or type(error).__name__
    quotes_data = (getattr(error, "sqlstate", None) or "").startswith(("22", "23"))
    return type(error).__name__ if quotes_data else str(error).partition("\n")[0]


def _create_private(path: Path) -> None:
    """SQLite gives its side files the mode of this one."""
    # Closing any descriptor of a file in use would drop SQLite's locks on it.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    for file in (path, f"{path}-wal", f"{path}-shm"):
        with suppress(FileNotFoundError, PermissionError):
            if Path(file).is_file() and Path(file).stat().st_mode & 0o077:
                Path(file).chmod(0o600)


def _set_up(connection: sqlite3.Connection, patience: float) -> None:
    deadline = time.monotonic() + patience
    # The one statement for which SQLite does not wait its turn, on a new or restored file.
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
