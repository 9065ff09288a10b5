"""Brings a store to this release's format."""

from pathlib import Path

from sqlalchemy import Connection, Engine, inspect, text

from cds_service.errors import BadInput
from cds_service.store.engines import engine_of, file_of, name_of, transaction
from cds_service.store.schema import REVISION

MIGRATIONS = Path(__file__).with_name("migrations")
VERSION_TABLE = "alembic_version"


def existing(store: str) -> Engine:
    """For commands that read: a mistyped path must not pass for an empty store."""
    engine = engine_of(store)
    if not (path := file_of(engine)) or path.is_file():
        with transaction(engine, writing=False) as connection:
            if revision_of(connection):
                return engine
    raise BadInput(f"{name_of(engine)}: there is no store here; `serve` creates it")


def current(store: str) -> Engine:
    migrate(engine := existing(store))
    return engine


def is_current(store: str) -> bool:
    """Whether it is in this release's format. Nothing is created or changed."""
    engine = engine_of(store, patience=5)
    if (path := file_of(engine)) and not path.is_file():
        return False
    with transaction(engine, writing=False) as connection:
        return revision_of(connection) == REVISION


def trial(engine: Engine) -> str:
    """Writes and takes it back. Returns the store's format."""
    with transaction(engine, writing=True) as connection:
        connection.exec_driver_sql("CREATE TABLE delirium_cds_trial (n INTEGER)")
        connection.exec_driver_sql("DROP TABLE delirium_cds_trial")
        return revision_of(connection)


def revision_of(connection: Connection) -> str:
    """Empty for a database that holds no store yet."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return ""
    revision = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) or ""
    if revision and not (revision.isdecimal() and revision <= REVISION):
        raise BadInput(
            f"{name_of(connection.engine)}: its format, {revision}, is of a later release or of "
            f"another program; this release reads formats up to {REVISION}"
        )
    return revision


def migrate(engine: Engine) -> None:
    with transaction(engine, writing=False) as connection:
        if revision_of(connection) == REVISION:
            return
    with transaction(engine, writing=True) as connection:
        upgrade(connection, REVISION)


def upgrade(connection: Connection, revision: str) -> None:
    # Slow to import, and seldom needed.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)
