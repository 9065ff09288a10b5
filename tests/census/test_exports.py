"""Exports as servers and download scripts leave them."""

import gzip
import json
import os
from datetime import UTC, datetime

import pytest

from cds_service.census import plan
from cds_service.fhir.dates import DAY, HOUR
from tests.census.hospital import MORNING, SERVER, before, export, inpatient, ndjson, screen

LOST = [{"type": "Bundle", "url": f"{SERVER}/Binary/x"}]


@pytest.fixture
def files(hospital):
    return hospital.admit(*(inpatient(f"p{n}", screen(False)) for n in range(3)))


def save_manifest(files, counted=True, name="manifest.json", **fields):
    output = [
        {"type": path.stem, "url": f"{SERVER}/Binary/{number}"}
        | ({"count": len(path.read_text().splitlines())} if counted else {})
        for number, path in enumerate(sorted(files.glob("*.ndjson")))
    ]
    manifest = {"transactionTime": before(), "request": f"{SERVER}/$export", "output": output}
    (files / name).write_text(json.dumps(manifest | fields, indent=1), "utf-8-sig")


def date(files, instant):
    for path in files.glob("*.ndjson"):
        os.utime(path, (instant, instant))


def summary(hospital):
    hospital.run("census")
    return hospital.standing().list.summary


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize(
    "name", ["{kind}", "{kind}.gz", "881_{kind}.ndjson", "0104-ab/{kind}-1.ndjson", "e9Xq{n}aZ"]
)
def test_a_sound_export_raises_no_warning_however_it_is_named(hospital, files, name, counted):
    plain = hospital.census()
    save_manifest(files, counted)
    save_manifest(files, counted, "status")
    for n, path in enumerate(list(files.glob("*.ndjson"))):
        new = files / name.format(kind=path.stem, n=n)
        new.parent.mkdir(exist_ok=True)
        new.write_bytes((gzip.compress if new.suffix == ".gz" else bytes)(path.read_bytes()))
        path.unlink()
    (files / "log.ndjson").write_text(ndjson([{"eventDetail": {"resourceType": "Patient"}}]))
    (files / "README").write_text("Last night's export")
    assert hospital.census() == plain and not summary(hospital).damage


@pytest.mark.parametrize("name", ["e9XqaZ", "Patient-2.json"])
def test_a_file_of_one_patient_counts_towards_the_manifest(hospital, files, name):
    save_manifest(files)
    *others, last = (files / "Patient.ndjson").read_text().splitlines(keepends=True)
    (files / "Patient.ndjson").write_text("".join(others))
    (files / name).write_text(last)
    found = summary(hospital)
    assert found.patients == 3 and not found.damage
    (files / name).unlink()
    assert "more Patient resources" in hospital.run("census", "--keep").stderr


def test_a_file_may_be_empty_if_the_manifest_counts_it_as_0(hospital, files):
    (files / "Observation.ndjson").rename(files / "a")
    (files / "Observation.ndjson").touch()
    save_manifest(files)
    assert not summary(hospital).damage
    (files / "Observation.2.ndjson").touch()
    hospital.run("census", "--keep")
    assert hospital.standing().list.summary.incomplete == ["Observation"]


@pytest.mark.parametrize("ending", [".1234567+00:00", ".123Z", "+0000", ""])
def test_an_instant_is_read_as_servers_write_it(hospital, files, ending):
    made = datetime.fromtimestamp(MORNING - HOUR, UTC)
    save_manifest(files, transactionTime=f"{made:%Y-%m-%dT%H:%M:%S}{ending}")
    assert summary(hospital).exported == pytest.approx(MORNING - HOUR, abs=1)


def test_a_manifest_may_be_given_among_the_paths(hospital, files):
    save_manifest(files)
    assert hospital.run("census", *files.iterdir()).stderr == ""


@pytest.mark.parametrize(
    ("made", "said"), [(before(3), "so this is not today's"), ("Sunday", "its age is unknown")]
)
def test_a_copy_of_an_old_export_is_refused(hospital, files, made, said):
    save_manifest(files, transactionTime=made)
    error = hospital.run("census", status=2).stderr
    assert "manifest.json: " in error and said in error and hospital.standing().has_failed


def test_the_manifest_gives_the_time_of_the_data(hospital, files):
    save_manifest(files, transactionTime=before(hours=8))
    assert summary(hospital).exported == MORNING - 8 * HOUR


@pytest.mark.parametrize("written", [0, MORNING - DAY])
def test_a_new_manifest_does_not_renew_files_whose_download_failed(hospital, files, written):
    date(files, written)
    save_manifest(files)
    assert "not today's" in hospital.run("census", status=2).stderr


def test_one_hospitals_new_export_does_not_hide_anothers_old_one(hospital, files, tmp_path):
    hospital.configure(client='[clients.census]\npaths = ["export", "east", "places"]')
    east = export(tmp_path / "east", inpatient("e", screen(False)))
    date(export(tmp_path / "places", [{"resourceType": "Location", "id": "w"}]), MORNING - 9 * DAY)
    assert summary(hospital).patients == 4
    date(east, MORNING - 5 * DAY)
    assert "east: written on" in hospital.run("census", status=2).stderr


def test_the_files_are_dated_once(hospital, files, monkeypatch):
    hospital.configure(client="")
    calls, real = [], plan.age_of
    monkeypatch.setattr(plan, "age_of", lambda paths: calls.append(paths) or real(paths))
    assert "Kept" in hospital.run("census", files).stdout and len(calls) == 1


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"request": f"{SERVER}/Group/g/$export?_type=Patient&_since={before(1)}"}, "_since"),
        ({"deleted": LOST}, "only of changes"),
        ({"error": LOST}, "more OperationOutcome files"),
        ({"link": [{"relation": "next", "url": SERVER}]}, "first part"),
    ],
)
def test_an_export_that_is_not_whole_by_its_manifest_says_so(hospital, files, fields, said):
    save_manifest(files, **fields)
    found = summary(hospital)
    assert found.partial and [said in cause for cause in found.damage] == [True]
    assert {entry.group for entry in hospital.listed().values()} == {"unread"}


def test_admissions_that_stop_at_a_lines_end_are_missed_by_the_manifest(hospital, files):
    save_manifest(files)
    path = files / "Encounter.ndjson"
    path.write_text(path.read_text().splitlines(keepends=True)[0])
    found = summary(hospital)
    assert found.partial and list(found.damage.values()) == [2]


@pytest.mark.parametrize("counted", [False, True])
def test_a_file_that_never_came_is_missed_by_the_manifest(hospital, files, counted):
    save_manifest(files, counted)
    (files / "Condition.ndjson").unlink()
    assert summary(hospital).incomplete == ["Condition"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Condition.ndjson.zst", "\0"),
        ("Condition.ndjson.txt", None),
        ("eIBRQ.x-a3", None),
        ("Condition", ""),
        ("Condition.ndjson", '{"resourceType": "Binary", "data": "e30K"}'),
    ],
)
def test_diagnoses_that_cannot_be_read_do_not_pass_for_none(hospital, files, name, text):
    path = (files / "Condition.ndjson").rename(files / name)
    path.write_text(path.read_text() if text is None else text)
    said = hospital.run("census", "--quiet").stderr
    assert "Warning: a file: " in said and name not in said
    assert "Condition" in summary(hospital).incomplete
    assert {entry.group for entry in hospital.listed().values()} == {"unread"}


@pytest.mark.parametrize("kind", ["Observation", "Condition", "MedicationRequest"])
def test_a_type_that_was_left_out_of_the_export_is_not_none(hospital, kind):
    hospital.admit(inpatient("p1", screen(False)), inpatient("p2", screen(False)))
    (hospital.files / f"{kind}.ndjson").unlink()
    assert f"it holds no {kind} at all" in hospital.run("census").stderr
    assert hospital.standing().list.summary.incomplete == [kind]
    assert {line["census"]["group"] for line in hospital.census().values()} == {"unread"}
