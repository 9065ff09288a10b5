"""Opening a SQLite store while another process is setting it up."""

import sqlite3
import threading
from contextlib import closing

import pytest

from cds_service.store.engines import Unavailable, engine_of
from cds_service.store.migrate import is_current, migrate


@pytest.fixture
def other(tmp_path):
    """It is writing to the new file."""
    options = {"isolation_level": None, "check_same_thread": False}
    with closing(sqlite3.connect(tmp_path / "store.db", **options)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield connection


def test_a_new_store_is_waited_for(tmp_path, other):
    store = f"sqlite:///{tmp_path}/store.db"
    ends = threading.Timer(0.5, other.execute, ["COMMIT"])
    ends.start()
    try:
        migrate(engine_of(store))
    finally:
        ends.join()
    assert is_current(store)
    with closing(sqlite3.connect(tmp_path / "store.db")) as opened:
        assert opened.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_the_wait_ends_with_the_patience(tmp_path, other):
    with pytest.raises(Unavailable, match="database is locked"):
        migrate(engine_of(f"sqlite:///{tmp_path}/store.db", patience=0.1))
