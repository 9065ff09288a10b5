"""Backup and restore. A backup is itself an SQLite store, whichever database it came from."""

from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, Engine, MetaData, Table, insert, select

from cds_service.errors import BadInput
from cds_service.store import SQLITE
from cds_service.store.engines import engine_of, name_of, transaction
from cds_service.store.migrate import VERSION_TABLE, existing, revision_of, upgrade
from cds_service.store.schema import REVISION, metadata

_BATCH = 500
# They last an hour or so, and a backup would keep their charts and orders for years.
_NOT_COPIED = "drafts", "sessions"


def back_up(store: str, file: Path) -> dict[str, int]:
    """The file appears only when it is whole. Returns the rows copied, by table."""
    source = existing(store)
    try:
        if file.exists():
            raise FileExistsError
        with TemporaryDirectory(dir=file.parent, prefix=f".{file.name}.") as folder:
            partial = Path(folder, file.name)
            counts = _copy(source, engine_of(f"{SQLITE}{partial}"), and_upgrade=False)
            # SQLite moves its log into the file on closing, and says nothing if it cannot.
            if Path(f"{partial}-wal").exists():
                raise BadInput(f"{file}: could not be finished; it needs room for twice its size")
            # Another backup may have taken the name meanwhile.
            file.touch(0o600, exist_ok=False)
            partial.replace(file)
    except FileExistsError:
        raise BadInput(f"{file}: exists already; give a new name") from None
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}") from None
    return counts


def restore(file: Path, store: str) -> dict[str, int]:
    """All or nothing, and only into a store that holds no records."""
    if not file.is_file():
        raise BadInput(f"{file}: no such file")
    # With a log beside it, the file is a store in use or left by a crash, and is not whole alone.
    source = engine_of(f"{SQLITE}{file}", read_only=not Path(f"{file}-wal").exists())
    return _copy(source, engine_of(store), and_upgrade=True)


def _copy(source: Engine, target: Engine, and_upgrade: bool) -> dict[str, int]:
    with transaction(source, writing=False) as old:
        if not (revision := revision_of(old)):
            raise BadInput(f"{name_of(source)}: not a backup of a store")
        with transaction(target, writing=True) as new:
            _clear(new)
            upgrade(new, revision)
            tables = [table for table in _tables(new) if table.name not in _NOT_COPIED]
            counts = {table.name: _copy_rows(table, old, new) for table in tables}
            if and_upgrade:
                upgrade(new, REVISION)
    return counts


def _clear(connection: Connection) -> None:
    """A store that a service has merely started on counts as empty."""
    if not revision_of(connection):
        return
    tables = _tables(connection)
    if connection.dialect.name == "postgresql":
        # A running service does not wait for our turn to end, as it does on SQLite.
        connection.exec_driver_sql(f"LOCK TABLE {', '.join(table.name for table in tables)}")
    if any(connection.execute(select(t).limit(1)).first() for t in tables if "expires" not in t.c):
        raise BadInput(
            f"{name_of(connection.engine)}: holds records already, and a restore never replaces "
            "any; point `store` at a new file or an empty database"
        )
    for table in tables:
        table.drop(connection)
    connection.exec_driver_sql(f"DROP TABLE {VERSION_TABLE}")


def _tables(connection: Connection) -> list[Table]:
    """As they are in the store, which may be in an earlier format."""
    found = MetaData()
    found.reflect(connection, only=lambda name, _: name in metadata.tables)
    return found.sorted_tables


def _copy_rows(table: Table, old: Connection, new: Connection) -> int:
    (key,) = table.primary_key
    first = query = select(table).order_by(key).limit(_BATCH)
    count = 0
    while rows := old.execute(query).mappings().all():
        new.execute(insert(table), [dict(row) for row in rows])
        count += len(rows)
        query = first.where(key > rows[-1][key.name])
    return count
