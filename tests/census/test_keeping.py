"""Which run becomes the list, and what a fault leaves of it."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import func, select

from cds_service.fhir.dates import DAY, HOUR, Calendar
from cds_service.store import runs
from cds_service.store.census import Owner, Summary
from cds_service.store.database import Database
from cds_service.store.engines import transaction
from cds_service.store.migrate import migrate
from cds_service.store.retention import purge
from cds_service.store.rounds import User, add_view, tick
from cds_service.store.schema import census_entries
from tests.census.hospital import (
    MORNING,
    SERVER,
    Hospital,
    before,
    export,
    inpatient,
    ndjson,
    screen,
)
from tests.support import charts as c
from tests.support.ehr import ISSUER
from tests.support.models import daily_model
from tests.support.needs import need


def ward(count=3):
    return [inpatient(f"p{n}", screen(False), screen(False, 30)) for n in range(count)]


def command(hospital, *options):
    return [sys.executable, "-m", "cds_service", "census", f"--config={hospital.config}", *options]


def entries_held(hospital):
    with transaction(Database(hospital.store).engine, writing=False) as connection:
        return connection.scalar(select(func.count()).select_from(census_entries))


def census_metrics(hospital):
    names = "missing", "failed", "patients", "not_assessed", "damage"
    return tuple(hospital.metric(f"census_{name}", client=ISSUER) for name in names)


def assert_only_yesterdays_list_stands(hospital):
    standing = hospital.standing()
    assert standing.list.at == MORNING - DAY and standing.is_missing and not standing.is_current
    assert list(hospital.listed()) == ["p0", "p1", "p2"]


@pytest.fixture
def after_yesterday(hospital):
    hospital.admit(*ward())
    hospital.yesterday()
    return hospital


def test_a_trial_never_displaces_the_list(hospital, tmp_path):
    hospital.admit(*ward())
    hospital.run("census")
    today, trial = hospital.standing().list, export(tmp_path / "trial", inpatient("x"))
    for options in (["--at", before(1)], ["--at", before(-1)], [trial]):
        assert "Not kept" in hospital.run("census", *options).stdout
    hospital.yesterday()
    assert "future" in hospital.run("census", "--keep", "--at", before(-1), status=2).stderr
    assert hospital.standing().list == today
    hospital.run("census", trial, "--keep")
    assert list(hospital.listed()) == ["x"]


def test_with_no_source_configured_the_first_files_are_the_source(hospital, tmp_path):
    hospital.configure(client="")
    assert "give a PATH" in hospital.run("census", status=2).stderr
    files, trial = hospital.admit(*ward()), export(tmp_path / "trial", inpatient("x"))
    said = [hospital.run("census", path).stdout for path in (files, trial, files)]
    assert ["Not kept" in text for text in said] == [False, True, False]
    for path in files.iterdir():
        os.utime(path, (MORNING - DAY,) * 2)
    assert "not today's" in hospital.run("census", files).stdout


def test_each_client_gets_its_own_list_whatever_happens_to_anothers(hospital):
    other = '[[clients]]\nissuer = "https://other.example.org"\njwks_file = "keys.json"\n'
    other += '[clients.census]\npaths = ["gone"]'
    hospital.configure(top=other)
    hospital.admit(*ward())
    assert "https://other.example.org: " in hospital.run("census", status=2).stderr
    hospital.serve()
    assert census_metrics(hospital) == (0, 0, 3, 0, 0)
    assert hospital.metric("census_failed", client="https://other.example.org") == 1
    assert "no one client" in hospital.run("census", hospital.files).stdout
    hospital.run("census", "--client", ISSUER)


@pytest.mark.parametrize(
    ("client", "cause"),
    [
        ('[clients.census.remote]\nserver = "https://bulk.example.org"', "set `server`"),
        ('[clients.worklist]\nclient_id = "x"\nusers = ["Patient/1"]', "Practitioner/123"),
        ('[clients.worklist]\nclient_id = "x"\nusers = ["Practitioner/*"]', "Practitioner/123"),
        (f'[clients.census]\npaths = ["a"]\nremote = {{server = "{SERVER}"}}', "either"),
    ],
)
def test_unclear_settings_are_refused(hospital, client, cause):
    hospital.configure(client=client)
    assert cause in hospital.run("census", status=2).stderr


def cut_gzip(files, kind):
    path = files / f"{kind}.ndjson"
    path.with_suffix(".ndjson.gz").write_bytes(gzip.compress(path.read_bytes())[:-40])
    path.unlink()


def bad_line(files, kind):
    with (files / f"{kind}.ndjson").open("a") as file:
        file.write(f'{{"resourceType": "{kind}", "id": \n')


@pytest.mark.parametrize("damage", [cut_gzip, bad_line])
def test_a_damaged_file_is_named_counted_and_not_taken_as_whole(after_yesterday, damage):
    hospital, old = after_yesterday, after_yesterday.standing().list
    damage(hospital.files, "Observation")
    assert "Observation.ndjson" in hospital.run("census").stderr
    ((named, count),) = hospital.standing().list.summary.damage.items()
    assert "Observation.ndjson" in named and count == 1
    assert {(e.group, e.screen) for e in hospital.listed().values()} == {("unread", "unknown")}
    assert census_metrics(hospital.serve()) == (0, 0, 3, 0, 1)
    assert {entry.group for entry in hospital.listed(old).values()} == {"raised"}


def test_damaged_admissions_say_that_patients_may_be_missing(after_yesterday):
    bad_line(after_yesterday.files, "Encounter")
    assert "may be missing" in after_yesterday.run("census").stderr
    assert after_yesterday.standing().list.summary.partial


def test_with_no_admission_readable_the_run_fails(after_yesterday):
    (after_yesterday.files / "Encounter.ndjson").write_text('{"resourceType": "Encounter", "id"\n')
    assert "Encounter.ndjson" in after_yesterday.run("census", status=2).stderr
    assert_only_yesterdays_list_stands(after_yesterday)


def test_an_export_without_its_encounters_does_not_empty_the_list(hospital):
    hospital.admit(*ward(10))
    hospital.yesterday()
    (hospital.files / "Encounter.ndjson").unlink()
    assert "Encounters must be missing" in hospital.run("census", status=2).stderr
    assert len(hospital.listed()) == 10


def test_two_people_under_one_id_stop_nothing(hospital):
    hospital.admit()
    for age in (70, 80):
        chart = c.bundle(*inpatient("a", screen(False), age=age), type="collection")
        (hospital.files / f"{age}.json").write_text(json.dumps(chart))
    hospital.run("census")
    assert [entry.group for entry in hospital.listed().values()] == ["not-assessed", "raised"]


def test_a_patient_missing_from_the_export_is_listed_first(after_yesterday):
    hospital = after_yesterday
    hospital.admit(*ward(), inpatient("lost")[1:])
    assert "missing from the export" in hospital.run("census", "--quiet").stderr
    first, *rest = hospital.listed().values()
    assert (first.patient, first.group, len(rest)) == ("lost", "not-assessed", 3)
    assert census_metrics(hospital.serve())[:4] == (0, 0, 4, 1)


def test_running_again_on_worse_data_leaves_the_better_list(hospital):
    hospital.admit(*ward())
    hospital.run("census")
    good = hospital.standing().list
    cut_gzip(hospital.files, "Observation")
    assert "Observation.ndjson" in hospital.run("census", status=2).stderr
    assert hospital.standing().list == good and entries_held(hospital) == 3


@pytest.mark.parametrize("options", [[], ["--at=now"]])
@pytest.mark.parametrize("rest", ["", "{broken\n"])
def test_a_rerun_that_loses_patients_leaves_the_days_list(hospital, options, rest):
    hospital.admit(*ward(2 if rest else 12))
    hospital.run("census")
    good, path = hospital.standing().list, hospital.files / "Encounter.ndjson"
    path.write_text(path.read_text().splitlines(keepends=True)[0] + rest)
    assert "last list stays" in hospital.run("census", *options, status=2).stderr
    assert hospital.standing().list == good
    hospital.run("census", "--keep", *options)
    assert list(hospital.listed()) == ["p0"] and hospital.standing().list.summary.partial


@pytest.mark.parametrize(("was", "now", "marked"), [(12, 1, True), (3, 0, True), (12, 9, False)])
def test_a_large_fall_says_that_patients_may_be_missing(hospital, was, now, marked):
    hospital.admit(*ward(was))
    hospital.yesterday()
    hospital.admit(*ward(now), inpatient("x")[:1])
    assert (f"fell from {was} to {now}" in hospital.run("census").stderr) is marked
    assert hospital.serve().metric("census_partial", client=ISSUER) == marked


def test_a_stray_record_does_not_keep_a_better_list_out(hospital):
    hospital.admit(*ward())
    hospital.run("census")
    hospital.admit(*ward(), inpatient("new", screen(True)), inpatient("ghost", screen(False))[3:])
    assert "patient is missing" in hospital.run("census").stderr
    assert hospital.listed()["new"].group == "delirium"


def test_a_kept_run_that_is_not_the_list_says_so(hospital):
    hospital.admit(*ward())
    assert "later one" not in hospital.run("census", "--at=now").stdout
    assert "the list is still the later one" in hospital.run("census").stdout


def test_encounters_that_cannot_be_placed_are_counted(hospital):
    def stay(key, setting, **more):
        return inpatient(key, stay=c.admission(before(2), **{"class": setting}, **more))

    hospital.admit(
        *ward(1),
        *(stay(key, {"code": "I"}) for key in "ab"),
        stay("none", None),
        stay("bad-end", {"code": "IMP"}, end="04/01/2027 11:00"),
        stay("clinic", {"code": "7", "display": "Outpatient"}),
        stay("left", {"code": "X"}, end=before(1)),
    )
    assert hospital.census().keys() == {"p0"}
    summary = hospital.standing().list.summary
    assert summary.partial and {why.split(";")[0]: n for why, n in summary.damage.items()} == {
        "an Encounter under way has the class 'I'": 2,
        "an Encounter under way has no class": 1,
        "malformed Encounter: a date is not valid": 1,
    }


@pytest.mark.parametrize(
    ("fresh", "status"),
    [
        ({"log.json": []}, 2),
        ({"Observation.ndjson": ["Observation"]}, 2),
        ({"Observation.ndjson": ["Observation"], "Encounter.ndjson": ["Encounter"]}, 2),
        ({"changes.ndjson": ["Encounter", "Observation"]}, 0),
        ({"chart.ndjson": ["Patient", "Encounter", "Observation"]}, 0),
    ],
)
def test_one_fresh_file_does_not_make_an_export_todays(hospital, fresh, status):
    (chart,) = ward(1)
    for path in hospital.admit(chart).iterdir():
        os.utime(path, (MORNING - 5 * DAY,) * 2)
    for name, types in fresh.items():
        text = ndjson(r for r in chart if r["resourceType"] in types)
        (hospital.files / name).write_text(text or '{"error": "failed"}')
    assert ("not today's" in hospital.run("census", status=status).stderr) == bool(status)


@pytest.mark.parametrize(("text", "status"), [('{"a": 1}', 0), ("<xml/>", 2)])
def test_quiet_names_no_file(hospital, text, status):
    (hospital.admit(*ward()) / "Doe: Jane.json").write_text(text)
    said = hospital.run("census", "--quiet", status=status).stderr
    assert "a file: " in said and "Doe" not in said and "Jane" not in said


def test_an_export_that_was_not_renewed_does_not_pass_for_todays(after_yesterday):
    def written(hours):
        for path in after_yesterday.files.iterdir():
            os.utime(path, (MORNING - hours * HOUR,) * 2)

    written(24.5)
    assert "not today's export" in after_yesterday.run("census", status=2).stderr
    assert_only_yesterdays_list_stands(after_yesterday)
    assert census_metrics(after_yesterday.serve()) == (1, 1, 3, 0, 0)
    written(8)
    assert "hours since are missing" in after_yesterday.run("census").stderr


@pytest.mark.parametrize("full", ["scratch", "store"])
def test_a_full_disk_is_named_and_leaves_yesterdays_list(tmp_path, full):
    need(shutil.which("bwrap") and os.geteuid() == 0, "needs bubblewrap and root")
    for name in ("scratch", "store", "kept"):
        (tmp_path / name).mkdir()
    hospital = Hospital(tmp_path, f"sqlite:///{tmp_path}/store/census.db")
    hospital.admit(*ward())
    hospital.yesterday()
    hospital.admit(*ward(1500))
    shutil.copytree(tmp_path / "store", tmp_path / "kept", dirs_exist_ok=True)
    small = "bwrap", "--dev-bind", "/", "/", "--size", str(600 * 1024), "--tmpfs", tmp_path / full
    # A small disk lasts only as long as its sandbox, so the store is carried in and out.
    script = 'cp kept/* store; "$@"; status=$?; rm kept/*; cp store/* kept; exit $status'
    done = subprocess.run(
        [*small, "sh", "-c", script, "sh", *command(hospital, "--quiet")],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and f"{tmp_path}/{full}" in done.stderr, done.stderr
    assert "No space left" in done.stderr or "disk is full" in done.stderr
    hospital.store = f"sqlite:///{tmp_path}/kept/census.db"
    hospital.configure()
    assert_only_yesterdays_list_stands(hospital)
    assert census_metrics(hospital.serve()) == (1, 1, 3, 0, 0)


@pytest.mark.parametrize(
    ("how", "state"), [(signal.SIGKILL, "running"), (signal.SIGTERM, "failed")]
)
def test_a_run_that_is_killed_is_never_visible(after_yesterday, how, state):
    hospital = after_yesterday
    hospital.admit(*ward(400))
    env = os.environ | {"TMPDIR": str(hospital.folder)}
    with subprocess.Popen(command(hospital, "--json"), stdout=subprocess.PIPE, env=env) as process:
        # It waits on the full pipe, with its first entries written.
        for _ in range(250):
            process.stdout.readline()
        assert entries_held(hospital) == 203
        assert_only_yesterdays_list_stands(hospital)
        # Nor does it hold the store's lock.
        assert hospital.serve().service.keeper.is_up()
        process.send_signal(how)
        process.stdout.read()
    assert_only_yesterdays_list_stands(hospital)
    assert hospital.standing().attempt.state == state
    hospital.run("census", "--quiet")
    assert len(hospital.listed()) == 400 and hospital.standing().attempt is None


def test_two_runs_at_once_on_a_new_store_are_both_harmless(on_either_store):
    hospital = on_either_store
    hospital.admit(*ward(450))
    both = [subprocess.Popen(command(hospital, "--quiet")) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert len(hospital.listed()) == 450


def test_backup_restore_and_retention_cover_the_census(on_either_store, tmp_path):
    hospital = on_either_store
    hospital.admit(*ward(), inpatient("odd", ward="W\0" + "x" * 9000))
    hospital.run("census")
    database, user = Database(hospital.store), User(ISSUER, SERVER, "Practitioner/u1", "Una")
    tick(database, user, "p1", seen=True)
    add_view(database, user, "view", hospital.standing().list.id, ["p1", "p11"], "")

    def held():
        asked = ("explain", "--patient=p1"), ("audit", "--json", "--patient=p1")
        return hospital.listed(), *(hospital.run(*words).stdout for words in asked)

    was = held()
    assert json.loads(was[1])[0]["findings"]["features"]["age_years"]["value"] == 80
    assert [json.loads(line)["patients"] for line in was[2].splitlines()] == [["p1"], ["p1"]]
    hospital.run("store", "backup", tmp_path / "copy.db")
    assert purge(database, 3, time.time()) == 0
    assert purge(database, 3, time.time() + 4 * DAY) == 4 + 3
    hospital.run("store", "restore", tmp_path / "copy.db")
    assert held() == was


@pytest.mark.parametrize(
    ("made", "now", "current", "missing"),
    [
        # The day before 14 March has 23 hours, and the one before 7 November 25.
        ("03-13T05:00", "03-14T04:59", True, False),
        ("03-13T05:00", "03-14T05:00", False, False),
        ("03-13T05:00", "03-14T07:00", False, True),
        ("11-06T05:00", "11-07T04:59", True, False),
        ("11-06T05:00", "11-07T06:59", False, False),
        ("11-06T05:00", "11-07T07:00", False, True),
        ("11-05T05:00", "11-07T05:30", False, True),
    ],
)
def test_a_list_ages_by_the_wall_clock(tmp_path, made, now, current, missing):
    zone, owner = ZoneInfo("America/New_York"), Owner("a", "b")
    made, now = (datetime.fromisoformat(f"2027-{t}").replace(tzinfo=zone) for t in (made, now))
    database = Database(f"sqlite:///{tmp_path / 'store.db'}")
    migrate(database.engine)
    with runs.writing(database.engine, owner, made.timestamp(), "") as writer:
        writer.publish(Summary())
    standing = runs.standing_of(database, owner, Calendar(zone), 120, now.timestamp())
    assert (standing.is_current, standing.is_missing) == (current, missing)


def test_doctor_tells_of_the_source_the_last_run_and_an_unfit_model(after_yesterday):
    hospital = after_yesterday

    def doctor(status):
        # Without a server, doctor has none to call.
        text = hospital.config.read_text().replace(f'fhir_servers = ["{SERVER}"]', "")
        hospital.config.write_text(text.replace("paths =", f'server = "{SERVER}"\npaths ='))
        said = hospital.run("doctor", status=status).stdout
        hospital.configure()
        return said

    assert "today's census is missing" in (said := doctor(1)) and "groups charts in /" in said
    hospital.run("census")
    assert "3 patients" in doctor(0)
    hospital.configure(model=daily_model(patients_with_outcome=40))
    assert "model daily is unfit" in doctor(1)
    shutil.rmtree(hospital.files)
    hospital.run("census", status=2)
    said = doctor(1)
    assert "the census's source" in said and "failed: " in said
