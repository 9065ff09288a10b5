"""The audit, the report, retention, backups and formats, on SQLite and on PostgreSQL."""

import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from click.testing import CliRunner
from sqlalchemy import func, select

from cds_service.cli import main
from cds_service.fhir.dates import DAY
from cds_service.store.database import Database
from cds_service.store.engines import engine_of, transaction
from cds_service.store.migrate import MIGRATIONS, migrate, upgrade
from cds_service.store.retention import purge
from cds_service.store.schema import REVISION, census_ticks, metadata
from tests.servers.service import COMMAND
from tests.support import charts as c
from tests.support.ehr import ISSUER, Ehr, decision, result_of
from tests.support.needs import need

CHART = c.patient(), c.condition(c.ALZHEIMER, id="c1"), c.order(c.HIP, id="o1")


@pytest.fixture
def ehr(tmp_path, store):
    return Ehr(tmp_path, store=store, timezone="UTC")


@pytest.fixture
def run(tmp_path, store):
    def invoke(*arguments, store=store, status=0):
        (tmp_path / "site.toml").write_text(f"store = {json.dumps(store)}")
        done = CliRunner().invoke(main, [*map(str, arguments), f"--config={tmp_path}/site.toml"])
        assert done.exit_code == status, done.output
        return done.output

    return invoke


def rows(store):
    with engine_of(store).connect() as connection:
        return {t.name: set(connection.execute(select(t))) for t in metadata.sorted_tables}


def counts(store):
    with engine_of(store).connect() as connection:
        tables = "assessments", "feedback", "used_tokens"
        return [
            connection.scalar(select(func.count()).select_from(metadata.tables[t])) for t in tables
        ]


def test_the_migrations_build_the_schema_also_when_started_together(store):
    with ThreadPoolExecutor() as pool:
        list(pool.map(migrate, [engine_of(store) for _ in range(4)]))
    assert ScriptDirectory(MIGRATIONS).get_current_head() == REVISION
    with engine_of(store).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_store_of_a_later_release_is_left_alone(ehr, store, run):
    ehr.view(*CHART)
    with engine_of(store).connect() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9000'")
    assert "later release" in run("report", status=2)


def test_a_mistyped_store_is_not_an_empty_one(run):
    assert "there is no store here" in run("report", status=2)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
@pytest.mark.parametrize("exists", [False, True])
def test_the_sqlite_files_are_private(tmp_path, exists):
    if exists:
        (tmp_path / "store.db").touch(0o644)
    ehr = Ehr(tmp_path)
    ehr.view(*CHART)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("store.db*")] == [0o600] * 3


def test_a_card_can_be_explained_later(ehr, run):
    card = ehr.view(*CHART)["deliriumRisk"]
    ehr.feedback(item := decision(card))
    (entry,) = json.loads(run("explain", card["suggestions"][1]["uuid"].upper()))
    assert (entry["cards"], entry["feedback"]) == ([card], [item])
    assert (entry["client"], entry["patient"], entry["user_id"]) == (
        ISSUER,
        "p1",
        "Practitioner/u1",
    )
    findings = entry["findings"]
    assert findings["features"]["dementia"] == {"value": True, "evidence": ["Condition/c1"]}
    assert findings["features"]["asa_class"] == {"value": None, "why": "not recorded"}
    assert findings["features"].keys() >= result_of(card)["contributions"].keys()
    assert findings["models"] == [result_of(card)]
    assert findings["operation"]["evidence"] == ["ServiceRequest/o1"]
    assert entry["versions"]["models"]["surge-ahead"].startswith("2024 ")


def test_a_call_without_a_card_is_audited_too(ehr, run):
    ehr.feedback(decision(ehr.view(*CHART)["deliriumRisk"]))
    assert ehr.view(*CHART) == ehr.view(c.patient(40), c.hypertension()) == {}
    entries = json.loads(run("explain", "--patient=p1"))
    assert [(e["shown"], e["quieted"]) for e in entries] == [
        (["deliriumRisk"], []),
        ([], ["deliriumRisk"]),
        ([], []),
    ]
    assert "holds nothing" in run("explain", "--patient=p2", status=2)


def test_after_an_operation_the_audit_holds_the_inputs_from_before_it(tmp_path):
    ehr = Ehr(tmp_path)
    done = c.procedure(c.HIP, performedDateTime=c.ago(2))
    ehr.view(
        c.patient(), c.condition(c.ALZHEIMER, recordedDate=c.ago(hours=1)), c.hypertension(), done
    )
    (row,) = rows(ehr.service.config.store)["assessments"]
    findings = json.loads(row.findings)
    assert findings["features"]["dementia"]["value"] is True
    assert findings["before_operation"]["dementia"]["value"] is False


def test_a_changed_table_changes_its_version(tmp_path):
    table = tmp_path / "site.csv"
    for code in ("D1", "D1", "D2"):
        table.write_text(f"system,code,concept\nurn:example:local,{code},dementia\n")
        ehr = Ehr(tmp_path, mappings=(str(table),))
        ehr.view(*CHART)
    found = sorted(rows(ehr.service.config.store)["assessments"], key=lambda row: row.at)
    first, same, changed = (json.loads(row.versions)["tables"] for row in found)
    assert first == same != changed


def test_the_report(ehr, run):
    cards = [ehr.view(*CHART)["deliriumRisk"] for _ in range(4)]
    ehr.sign([c.draft_drug(c.LORAZEPAM)], *CHART)
    ehr.feedback(
        decision(cards[0], "accepted"),
        decision(cards[0], hours_ago=1),
        decision(cards[1], reason="notMyRole"),
        decision(cards[2], reason="notMyRole"),
        decision({"uuid": "from-another-store"}),
    )
    for _ in range(3):
        assert ehr.view(*CHART) == {}
    report = json.loads(run("report", "--json"))
    assert (report["calls"], report["cards_per_100_calls"]) == (8, 62.5)
    assert report["topics"]["deliriumRisk"] == {
        "shown": 4,
        "per_100_calls": 50,
        "quieted": 3,
        "accepted": 1,
        "accepted_percent": 25,
        "overridden": 2,
        "overridden_percent": 50,
        "override_reasons": {"notMyRole": 2},
    }
    assert (report["topics"]["deliriumDrug"]["shown"], report["unmatched_feedback"]) == (1, 1)
    assert "2  notMyRole" in run("report", f"--client={ISSUER}", f"--since={c.ago(1)}")
    for choice in (f"--since={c.ahead(1)}", f"--until={c.ago(1)}", "--client=other"):
        assert run("report", choice) == "No calls were recorded.\n"


def test_retention_deletes_only_what_is_past_its_time(ehr, store):
    ehr.feedback(decision(ehr.view(*CHART)["deliriumRisk"]))
    database, now = ehr.service.keeper.database, time.time()
    for days, left in ((0, [1, 1, 2]), (29, [1, 1, 0]), (31, [0, 0, 0])):
        purge(database, 30, now + days * DAY)
        assert counts(store) == left


@pytest.mark.parametrize("into", ["sqlite", "postgresql"])
def test_a_backup_restores_whole_into_either_database(
    ehr, store, run, tmp_path, postgres, into, monkeypatch
):
    monkeypatch.setattr("cds_service.store.copying._BATCH", 2)
    cards = [ehr.view(*CHART)["deliriumRisk"] for _ in range(5)]
    ehr.feedback(decision(cards[0]) | {"note": "naïve \x00 🙂"})
    backup = tmp_path / "backups" / "a b?#%41.db"
    backup.parent.mkdir()
    assert "5 assessments" in run("store", "backup", backup)
    target = postgres.new_database() if into == "postgresql" else f"sqlite:///{tmp_path}/new.db"
    restored = Ehr(tmp_path, store=target)
    assert restored.discover().status_code == 200
    run("store", "restore", backup, store=target)
    assert rows(target) == rows(store)
    assert restored.view(*CHART) == {}
    assert [(p, p.stat().st_mode & 0o777) for p in backup.parent.iterdir()] == [(backup, 0o600)]


def test_neither_backup_nor_restore_replaces_anything(ehr, store, run, tmp_path):
    ehr.view(*CHART)
    run("store", "backup", backup := tmp_path / "backup.db")
    ehr.view(*CHART)
    assert "exists already" in run("store", "backup", backup, status=2)
    assert "holds records already" in run("store", "restore", backup, status=2)
    assert counts(store)[0] == 2


def test_a_backup_with_room_only_for_sqlites_log_is_not_called_written(tmp_path):
    need(shutil.which("bwrap") and os.geteuid() == 0, "needs bubblewrap and root")
    (tmp_path / "site.toml").write_text('store = "sqlite:///store.db"')
    (small := tmp_path / "small").mkdir()
    tick = {column.name: column.type.python_type() for column in census_ticks.c}
    megabyte = [tick | {"id": str(n), "user_name": "x" * 1000} for n in range(1000)]
    Database(f"sqlite:///{tmp_path}/store.db").add_durably(census_ticks, megabyte)
    sandbox = "bwrap", "--dev-bind", "/", "/", "--size", "2200000", "--tmpfs", small
    script = "sh", "-c", '"$@"; status=$?; ls -A "$0"; exit $status', small
    backup = "store", "backup", small / "copy.db", f"--config={tmp_path}/site.toml"
    done = subprocess.run([*sandbox, *script, *COMMAND, *backup], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "copy.db: could not be finished" in done.stderr


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) * 2 // 3], lambda b: b"", bytes.upper])
def test_a_damaged_backup_restores_nothing(store, run, tmp_path, damage):
    (folder := tmp_path / "source").mkdir()
    source = Ehr(folder)
    for _ in range(20):
        source.view(*CHART)
    run("store", "backup", backup := tmp_path / "backup.db", store=source.service.config.store)
    backup.write_bytes(damage(backup.read_bytes()))
    assert "backup.db" in run("store", "restore", backup, status=2)
    assert "there is no store here" in run("report", status=2)


@pytest.mark.parametrize("through_a_backup", [False, True])
def test_the_first_format_opens_whole(store, run, tmp_path, through_a_backup):
    (folder := tmp_path / "source").mkdir()
    source = Ehr(folder)
    source.feedback(decision(card := source.view(*CHART)["deliriumRisk"]))
    held = rows(source.service.config.store)
    with transaction(engine_of(store), writing=True) as connection:
        upgrade(connection, "0001")
        for name in ("assessments", "feedback", "used_tokens"):
            connection.execute(metadata.tables[name].insert(), [r._asdict() for r in held[name]])
    if through_a_backup:
        backup = tmp_path / "old.db"
        assert "answers" not in run("store", "backup", backup)
        run("store", "restore", backup, store=(store := f"sqlite:///{tmp_path}/new.db"))
    (entry,) = json.loads(run("explain", card["uuid"], store=store))
    assert entry["cards"] == [card]
    assert rows(store) == held
    assert Ehr(tmp_path, store=store).view(*CHART) == {}
