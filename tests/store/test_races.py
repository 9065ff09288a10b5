"""Each test puts another process's step at the worst place in ours."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import pytest
from sqlalchemy import func, insert, select
from sqlalchemy.exc import DBAPIError

from cds_service.errors import BadInput
from cds_service.fhir.dates import DAY
from cds_service.store import copying, runs
from cds_service.store.census import Entry, Owner, Summary, Ward
from cds_service.store.database import Database
from cds_service.store.engines import Unavailable, engine_of, transaction
from cds_service.store.migrate import migrate
from cds_service.store.retention import purge
from cds_service.store.schema import census_entries, census_ticks
from cds_service.store.sessions import turn

OWNER = Owner("a", "b")
PATIENTS = 3
SUMMARY = Summary(wards=[Ward("", "", {"other": PATIENTS})])


@pytest.fixture
def database(store):
    migrate(engine_of(store))
    return Database(store)


@pytest.fixture
def backup(tmp_path):
    migrate(engine_of(source := f"sqlite:///{tmp_path / 'source.db'}"))
    return source, tmp_path / "backup.db"


def fill(writer):
    for number in range(PATIENTS):
        writer.add(Entry(f"p{number}", "other"), b"")


def count_in(database, table):
    with database.engine.connect() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def listed(database):
    """How many patients the list has; None without a list."""
    return runs.newest_list(database, OWNER) and count_in(database, census_entries)


def test_a_signal_just_after_publishing_leaves_the_list(database):
    with suppress(SystemExit), runs.writing(database.engine, OWNER, time.time(), "") as writer:
        fill(writer)
        writer.publish(SUMMARY)
        raise SystemExit
    assert listed(database) == PATIENTS


@pytest.mark.parametrize("damage", [{"partial": True}, {"incomplete": ["Observation"]}])
def test_a_damaged_run_does_not_displace_a_list_that_it_was_not_held_against(database, damage):
    at = time.time()
    with (
        runs.writing(database.engine, OWNER, at, "") as good,
        runs.writing(database.engine, OWNER, at, "") as damaged,
    ):
        assert damaged.last_list() is None
        good.publish(Summary())
        with pytest.raises(BadInput, match="another run"):
            damaged.publish(Summary(**damage))
    assert runs.newest_list(database, OWNER).id == good.id


@pytest.mark.parametrize("damage", [{"partial": True}, {"incomplete": ["Observation"]}, {}])
def test_a_sound_run_that_ends_last_displaces_only_a_damaged_list_that_began_later(
    database, damage
):
    at = time.time()
    with runs.writing(database.engine, OWNER, at, "") as slow:
        with runs.writing(database.engine, OWNER, at, "") as quick:
            quick.publish(Summary(**damage))
        slow.publish(Summary())
    assert runs.newest_list(database, OWNER).id == (slow if damage else quick).id


def test_retention_never_shows_a_part_of_a_list(database, monkeypatch):
    with runs.writing(database.engine, OWNER, time.time(), "") as writer:
        fill(writer)
        writer.publish(SUMMARY)
    seen, change = set(), database.change

    def watched(statement, **values):
        seen.add(listed(database))
        return change(statement, **values)

    monkeypatch.setattr(database, "change", watched)
    purge(database, 3, time.time() + 4 * DAY)
    assert seen == {PATIENTS, None}
    assert count_in(database, census_entries) == 0


def test_a_run_that_retention_took_is_not_said_to_be_kept(database):
    with runs.writing(database.engine, OWNER, time.time() - 4 * DAY, "") as writer:
        purge(database, 3, time.time())
        fill(writer)
        with pytest.raises(BadInput, match="run it again"):
            writer.publish(SUMMARY)
    assert listed(database) is None


def test_a_list_that_lost_entries_is_not_published(database):
    with runs.writing(database.engine, OWNER, time.time(), "") as writer:
        with pytest.raises(BadInput, match="run it again"):
            writer.publish(SUMMARY)
        assert listed(database) is None


def test_a_command_can_outwait_another_that_sets_the_store_up(store, monkeypatch):
    monkeypatch.setattr("cds_service.store.database.PATIENCE_SECONDS", 0.01)
    with ThreadPoolExecutor() as pool:
        with transaction(engine_of(store), writing=True):
            with pytest.raises(Unavailable):
                runs.newest_list(Database(store), OWNER)
            waiting = pool.submit(runs.newest_list, Database(store, patience=60), OWNER)
            assert not wait([waiting], 0.3).done
        assert waiting.result() is None


def test_one_who_overstays_a_turn_does_not_end_the_next(database):
    late = turn(database, "chart", -1)
    assert late.__enter__()
    with turn(database, "chart", 600) as second:
        late.__exit__(None, None, None)
        with turn(database, "chart", 600) as third:
            assert (second, third) == (True, False)
    with turn(database, "chart", 600) as fourth:
        assert fourth


def test_a_backup_does_not_replace_one_that_ended_before_it(backup, monkeypatch):
    (source, file), upgrade = backup, copying.upgrade

    def overtaken(*arguments):
        file.write_text("the other")
        upgrade(*arguments)

    monkeypatch.setattr(copying, "upgrade", overtaken)
    with pytest.raises(BadInput, match="exists already"):
        copying.back_up(source, file)
    assert file.read_bytes() == b"the other"


def test_a_restore_drops_no_row_that_a_service_adds_meanwhile(database, store, backup, monkeypatch):
    copying.back_up(*backup)
    row = {column.name: column.type.python_type() for column in census_ticks.c}
    added, drop = [], copying.Table.drop

    def after_a_write(table, connection):
        if table.name == census_ticks.name:
            with suppress(DBAPIError), engine_of(store, patience=0).connect() as other:
                if other.dialect.name == "postgresql":
                    other.exec_driver_sql("SET lock_timeout = 1")
                added.append(other.execute(insert(census_ticks), row))
        drop(table, connection)

    monkeypatch.setattr(copying.Table, "drop", after_a_write)
    copying.restore(backup[1], store)
    assert count_in(database, census_ticks) == len(added)
