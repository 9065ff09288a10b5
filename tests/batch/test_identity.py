"""Which version of a record counts, and whose it is."""

import json

import pytest

from cds_service.fhir.resources import Appointment, Condition
from tests.support import charts
from tests.support.batches import IN_HOSPITAL, gaps_in, ndjson, of, read, ward, write_export


def updated(days):
    return {"meta": {"lastUpdated": charts.ago(days)}} if days else {}


def link(kind, other):
    return {"link": [{"type": kind, "other": {"reference": other}}]}


def save_bundle(path, *resources):
    entries = [{"resource": resource} for resource in resources]
    path.write_text(json.dumps({"resourceType": "Bundle", "entry": entries}))


def versions(_, records):
    found = *records.of(Condition), *records.of(Appointment)
    return [records.patient.gender, *(record.status for record in found)]


@pytest.mark.parametrize(
    ("ages", "kept"), [((2, 1), "b"), ((1, 2), "a"), ((1, 1), "b"), ((0, 0), "b"), ((1, 0), "b")]
)
def test_the_latest_version_counts(tmp_path, ages, kept):
    booked = charts.appointment("x", participant=[{"actor": of("p")["subject"]}])
    for name, age in zip("ab", ages, strict=True):
        records = (r | {"status": name} for r in (charts.condition("x", **of("p")), booked))
        resources = charts.patient(gender=name), *records
        write_export(tmp_path / name, [r | {"id": "p"} | updated(age) for r in resources])
    assert read(tmp_path, versions)[0] == {"p": [kept] * 3}


def test_a_delta_discharges_and_doubles_nothing(export):
    expected = read(export, select=IN_HOSPITAL)[0]["p2"]
    left = charts.admission(charts.ago(9), charts.ago(1), id="p0-0", **of("p0"))
    write_export(export / "delta", ward())
    write_export(export / "later", [left])
    assert read(export, select=IN_HOSPITAL)[0] == {"p2": expected}


@pytest.mark.parametrize("ending", ["json", "ndjson"])
@pytest.mark.parametrize("key", ["1", None])
def test_bundles_may_use_one_id_for_different_records(tmp_path, ending, key):
    for name in "ab":
        record = charts.condition("x", **of("p")) | {"id": key, "status": name}
        save_bundle(tmp_path / f"{name}.{ending}", charts.patient(id="p", gender=name), record)
    assert read(tmp_path, versions)[0] == {"p": ["a", "a", "b"]}


@pytest.mark.parametrize(
    ("subject", "incomplete"),
    [
        ({"identifier": {"value": "1"}}, ["Condition"]),
        ({"reference": "Patient?identifier=https://example.org/p0"}, ["Condition"]),
        ({"reference": "Group/p0"}, []),
        ({"reference": "https://example.org/Device/p0/_history/1"}, []),
    ],
)
def test_a_subject_that_is_not_a_patients_id(export, subject, incomplete):
    (export / "more.ndjson").write_bytes(ndjson(charts.condition("x", id="c", subject=subject)))
    results, account = read(export)
    assert "c" not in results["p0"]["ids"]
    assert (list(account.incomplete), account.skipped.total()) == (incomplete, 1)


@pytest.mark.parametrize("as_bundle", [False, True])
@pytest.mark.parametrize(
    "patients",
    [
        {"old": link("replaced-by", "Patient/new"), "new": {}},
        {"new": link("replaces", "Patient/old")},
        {"old": link("replaced-by", "Patient/new"), "new": link("replaces", "Patient/old")},
        {
            "old": link("replaced-by", "Patient/x"),
            "x": link("replaced-by", "Patient/new"),
            "new": {},
        },
        {"old": link("replaced-by", "Patient/new"), "new": link("replaced-by", "Patient/old")},
    ],
)
def test_merged_patients_are_one(tmp_path, patients, as_bundle):
    resources = [charts.patient(id=key) | links for key, links in patients.items()]
    resources += (charts.condition("x", id=key, **of(key)) for key in ("new", "old"))
    if as_bundle:
        save_bundle(tmp_path / "all.json", *resources)
    else:
        write_export(tmp_path, resources)
    results, account = read(tmp_path)
    assert (list(results), results["new"]["ids"], account.skipped) == (["new"], ["new", "old"], {})


@pytest.mark.parametrize(
    ("links", "marked"),
    [
        (link("replaced-by", "Patient/gone"), ["x"]),
        (link("replaced-by", "https://other.example.org/Patient/p0"), ["p0", "x"]),
        (link("seealso", "Patient/p0"), []),
    ],
)
def test_links_that_join_nobody(export, links, marked):
    (export / "Patient.2.ndjson").write_bytes(ndjson(charts.patient(id="x") | links))
    results, _ = read(export)
    assert (len(results), sorted(gaps_in(results))) == (5, marked)
