"""Records that never came must not pass for records that do not exist."""

import json

import pytest

from cds_service.batch.results import Failed
from cds_service.batch.run import USUAL_TYPES
from cds_service.errors import BadInput
from tests.support import charts
from tests.support.batches import IN_HOSPITAL, gaps_in, ndjson, of, read, ward, write_export

EVERYONE = "p0", "p1", "p2", "p3"
ALL_LISTS = sorted(kind.__name__ for kind in USUAL_TYPES)


def outcome(words="", code="processing", severity="error"):
    return charts.outcome() | {
        "issue": [{"severity": severity, "code": code, "diagnostics": words}]
    }


def bundle(*resources):
    entries = [{"resource": resource} for resource in resources]
    return json.dumps({"resourceType": "Bundle", "entry": entries}, indent=1)


@pytest.mark.parametrize(
    ("name", "content", "lists"),
    [
        ("Observation.ndjson", b"", ["Observation"]),
        ("night-observations-a1.ndjson", b"\n \n", ["Observation"]),
        ("Encounter.2.ndjson", b"", ["Encounter"]),
        ("MedicationAdministration.2.ndjson", b"", ["MedicationAdministration"]),
        ("Observation.2.ndjson", b'{"message":"Unauthorized"}', ["Observation"]),
        ("Observation.2.json", b'{"message":"Unauthorized"}', ["Observation"]),
        ("Observation.2.ndjson", ndjson(outcome(code="exception")), ["Observation"]),
        ("Observation.2.ndjson.part", b"{", ["Observation"]),
        ("Observation.2.ndjson", ndjson({"resourceType": "Obsevation"}), ["Observation"]),
        ("more.ndjson", ndjson({"resourceType": "condition"}), ["Condition"]),
        ("error.ndjson", ndjson(outcome("Encounter export failed")), ["Encounter"]),
        ("error.ndjson", ndjson(outcome("No vital signs for Encounter/e")), ALL_LISTS),
        ("error.ndjson", ndjson(outcome("Last written: Location", "exception")), ALL_LISTS),
        ("error.ndjson", ndjson(outcome("Patient/p1 Location", "security", "fatal")), ALL_LISTS),
        ("error.json", ndjson(outcome()), ALL_LISTS),
    ],
)
def test_a_file_that_stands_for_lost_records(export, name, content, lists):
    (export / name).write_bytes(content)
    results, account = read(export)
    assert gaps_in(results) == dict.fromkeys(EVERYONE, lists)
    assert [name in cause for cause in account.skipped] == [True]
    assert bool(account.may_miss_patients) == ("Encounter" in lists)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("Procedure.ndjson", b""),
        ("MedicationDispense.ndjson", b""),
        ("error.ndjson", b""),
        ("log.ndjson", b'{"event":"done"}'),
        ("patient-export-manifest.json", b'{"output":[]}'),
        ("error.ndjson", ndjson(outcome("Observation done", "informational", "information"))),
        ("DeviceRequest.ndjson", ndjson({"resourceType": "DeviceRequest"})),
    ],
)
def test_a_file_that_stands_for_nothing(export, name, content):
    (export / name).write_bytes(content)
    results, account = read(export)
    assert (gaps_in(results), account.may_miss_patients) == ({}, [])


def test_an_error_in_a_chart_concerns_its_patient(export):
    (export / "x.json").write_text(bundle(charts.patient(id="x"), outcome()))
    assert gaps_in(read(export)[0]) == {"x": ALL_LISTS}


def test_a_census_of_an_export_without_observations_knows_no_screen(export):
    (export / "Observation.ndjson").unlink()
    assert gaps_in(read(export)[0]) == {}
    assert list(read(export, select=IN_HOSPITAL)[1].incomplete) == ["Observation"]


def test_links_to_folders_are_followed_once(export, tmp_path):
    (export / "other").symlink_to(write_export(tmp_path / "other", ward(1, "q")))
    (export / "other" / "back").symlink_to(export)
    (export / "up").symlink_to(tmp_path)
    (tmp_path / "outside.ndjson").write_bytes(ndjson(charts.patient(id="x")))
    results, account = read(export)
    assert (list(results), account.skipped) == ([*EVERYONE, "q0"], {})


@pytest.mark.parametrize(
    ("name", "lists"), [("Encounter.2.ndjson", ["Encounter"]), ("hospital2", ALL_LISTS)]
)
@pytest.mark.parametrize("loops", [False, True])
def test_a_link_that_leads_nowhere(export, name, lists, loops):
    (export / name).symlink_to(name if loops else "gone")
    _, account = read(export)
    assert (sorted(account.incomplete), len(account.may_miss_patients)) == (lists, 1)


def test_an_array_named_as_ndjson_is_read(export, tmp_path):
    (tmp_path / "all.ndjson").write_text(json.dumps(ward()))
    assert read(tmp_path / "all.ndjson") == read(export)


def test_a_chart_that_was_cut_off_costs_a_census_only_its_patient(export):
    chart = bundle(charts.patient(id="p2"), charts.condition("x", **of("p2")))
    (export / "p2.json").write_text(chart[:-9])
    results, account = read(export, select=IN_HOSPITAL)
    assert (list(results), gaps_in(results)) == (["p0", "p2"], {"p2": ALL_LISTS})
    assert (account.skipped.total(), len(account.may_miss_patients)) == (1, 1)
    with pytest.raises(BadInput, match=r"p2\.json: not a FHIR resource"):
        read(export, workers=2)


def test_another_document_that_was_cut_off_may_be_part_of_every_chart(export):
    (export / "page.json").write_text(bundle(charts.condition("x", **of("p2")))[:-9])
    assert sorted(read(export, select=IN_HOSPITAL)[1].incomplete) == ALL_LISTS


def test_a_malformed_encounter_in_a_document_lists_its_patient(export):
    (export / "x.json").write_text(bundle(charts.patient(id="x"), charts.admission(7, **of("x"))))
    assert isinstance(read(export, select=IN_HOSPITAL)[0]["x"], Failed)


def test_an_inpatients_id_that_two_patients_have(export):
    (export / "Patient.2.ndjson").write_bytes(ndjson(charts.patient(33, id="p0")))
    results, _ = read(export, select=IN_HOSPITAL)
    assert results["p0"] == Failed("p0", "two patients in the files share this id")
