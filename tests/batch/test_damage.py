import gzip

import pytest

from cds_service.batch.results import Failed
from cds_service.batch.run import USUAL_TYPES
from cds_service.sources import files
from tests.support import charts
from tests.support.batches import IN_HOSPITAL, gaps_in, ndjson, of, read, ward, write_export

EVERYONE = "p0", "p1", "p2", "p3"
DRUGS = ["MedicationAdministration", "MedicationRequest", "MedicationStatement"]
ALL_LISTS = sorted(kind.__name__ for kind in USUAL_TYPES)


def append(path, text):
    path.write_bytes(path.read_bytes() + text)


def cut_gzip(path, keep=0.7):
    packed = gzip.compress(path.read_bytes(), 0)
    path.with_suffix(".ndjson.gz").write_bytes(packed[: int(len(packed) * keep)])
    path.unlink()


def bad_line(path):
    append(path, b'{"resourceType": "Obs\n')


@pytest.mark.parametrize("harm", [cut_gzip, bad_line])
@pytest.mark.parametrize(
    ("name", "lists", "may_miss"),
    [
        ("Observation", ["Observation"], False),
        ("Medication", DRUGS, False),
        ("Encounter", ["Encounter"], True),
        ("Patient", [], True),
    ],
)
def test_damage_is_named_and_touches_the_lists_of_its_file(export, harm, name, lists, may_miss):
    harm(export / f"{name}.ndjson")
    results, account = read(export)
    assert results
    assert all(sorted(found["gaps"]) == lists for found in results.values())
    assert sorted(account.incomplete) == lists
    assert [n for cause, n in account.skipped.items() if f"{name}.ndjson" in cause] == [1]
    assert bool(account.may_miss_patients) == may_miss


def test_what_comes_before_the_cut_is_kept(tmp_path):
    export = write_export(tmp_path, ward(100))
    cut_gzip(export / "Condition.ndjson", 0.5)
    results, _ = read(export)
    assert 45 < sum(f"{key}-1" in found["ids"] for key, found in results.items()) <= 50


@pytest.mark.parametrize("content", [b"", b"\x1f\x8b\x08", b"{}\n"])
def test_a_gzip_of_which_nothing_can_be_read_could_have_held_anything(export, content):
    (export / "more.ndjson.gz").write_bytes(content)
    results, account = read(export)
    assert gaps_in(results) == dict.fromkeys(EVERYONE, ALL_LISTS)
    assert account.may_miss_patients


def test_a_chart_that_is_cut_off_after_its_first_type_lacks_every_type(tmp_path):
    resources = [charts.patient(id="p0"), *[charts.condition("x", **of("p0"))] * 9]
    (tmp_path / "patient.ndjson").write_bytes(ndjson(resources[0]))
    (tmp_path / "chart.ndjson").write_bytes(ndjson(*resources[1:]))
    cut_gzip(tmp_path / "chart.ndjson")
    assert gaps_in(read(tmp_path)[0]) == {"p0": ALL_LISTS}


def test_a_line_without_end_is_not_read_into_memory(export, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK", 2**12)
    monkeypatch.setattr(files.blocks, "__defaults__", (0, files.ENDLESS, 2**20))
    append(export / "Condition.ndjson", b" " * 2**21)
    _, account = read(export)
    assert list(account.incomplete) == ["Condition"]
    assert "longer than 1 MB" in next(iter(account.skipped))


def test_a_malformed_record_touches_only_its_own_patient(export):
    append(export / "Condition.ndjson", ndjson(charts.condition("x", code=7, **of("p2"))))
    results, account = read(export)
    assert gaps_in(results) == {"p2": ["Condition"]}
    assert account.skipped == {f"{export / 'Condition.ndjson'}: malformed Condition": 1}
    assert "p2-1" in results["p2"]["ids"]


def test_a_malformed_encounter_of_someone_who_seems_at_home_is_told(export):
    append(export / "Encounter.ndjson", ndjson(charts.admission(7, **of("p1"))))
    results, account = read(export, select=IN_HOSPITAL)
    assert (list(results), account.skipped.total()) == (["p0", "p2", "p1"], 1)
    assert "may be in hospital" in results["p1"].why
    assert account.may_miss_patients == [f"{export / 'Encounter.ndjson'}: malformed Encounter"]


def test_an_inpatient_whose_patient_is_missing_is_listed_as_failed(tmp_path):
    export = write_export(tmp_path, [r for r in ward() if r["id"] not in ("p2", "p3")])
    results, account = read(export, select=IN_HOSPITAL)
    assert list(results) == ["p0", "p2"]
    assert results["p2"] == Failed("p2", "the Patient is missing from the export")
    assert account.skipped.total() == 12
    assert all(cause.endswith("whose patient is missing") for cause in account.skipped)


def test_an_inpatient_encounter_that_names_nobody_is_told(export):
    append(export / "Encounter.ndjson", ndjson(charts.admission(charts.ago(1), subject=None)))
    results, account = read(export, select=IN_HOSPITAL)
    assert (list(results), len(account.may_miss_patients)) == (["p0", "p2"], 1)


def test_records_of_two_people_with_one_id_go_to_neither(export):
    append(export / "Patient.ndjson", ndjson(charts.patient(33, id="p0")))
    results, _ = read(export)
    assert results["p0"]["ids"] == []
    assert set(results["p0"]["gaps"].values()) == {"two patients in the files share this id"}


def test_a_record_of_an_older_fhir_version_leaves_its_list_incomplete(export):
    order = {"resourceType": "MedicationOrder", "patient": of("p1")["subject"]}
    (export / "MedicationOrder.ndjson").write_bytes(ndjson(order))
    assert gaps_in(read(export)[0]) == {"p1": ["MedicationRequest"]}
