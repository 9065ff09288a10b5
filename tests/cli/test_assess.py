import gzip
import json

import pytest

from tests.support.charts import (
    ALZHEIMER,
    HIP,
    LORAZEPAM,
    ago,
    bundle,
    coded,
    condition,
    drug,
    hypertension,
    order,
    patient,
)

CHART = [patient(), condition(ALZHEIMER, id="c1"), drug(LORAZEPAM), order(HIP)]
TEXT = json.dumps(bundle(*CHART), indent=1)
AT = "--at", ago(hours=1)


def ndjson(*resources):
    return "".join(f"{json.dumps(resource)}\n" for resource in resources)


def test_the_json_has_the_documented_shape(assess, write):
    (found,) = assess(write("chart.json", TEXT), *AT)
    assert (found["patient"], found["at"]) == ("p1", AT[1].replace("+00:00", "Z"))
    assert found["features"]["dementia"] == {"value": True, "evidence": ["Condition/c1"]}
    assert found["features"]["asa_class"] == {"value": None, "why": "not recorded"}
    (model,) = found["models"]
    assert set(model) == {"id", "probability", "range", "band", "ask", "contributions"}
    assert found["cards"][0]["extension"]["delirium-cds.assessment"] == model


def test_the_report_is_readable_and_chart_text_cannot_drive_the_terminal(run, write):
    chart = bundle(*CHART, condition("Heart failure", id="c\x1b[2J"))
    text = run("assess", write("chart.json", chart)).stdout
    assert "delirium risk after hip replacement" in text
    assert "Condition/c?[2J" in text
    assert "**" not in text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json.gz", gzip.compress(TEXT.encode())),
        ("A.JSON", b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode()),
        ("a.ndjson", "\r\n" + ndjson(*CHART).replace("\n", "\r\n\r\n")),
        ("lines.json", ndjson(*CHART)),
        ("array.json", CHART),
        ("nested.json", bundle(bundle(*CHART[:2]), bundle(*CHART[2:]))),
    ],
)
def test_every_form_of_file_reads_the_same(assess, write, name, content):
    assert assess(write(name, content), *AT) == assess(write("clean.json", TEXT), *AT)


def test_a_bulk_export_with_its_log_and_manifest(run, assess, write, tmp_path):
    write("Patient.ndjson", ndjson(patient(), patient(id="p2")))
    write(
        "Condition.ndjson",
        ndjson(condition(ALZHEIMER), hypertension() | {"subject": {"reference": "Patient/p2"}}),
    )
    write("log.ndjson", ndjson({"eventId": "kickoff"}, {"eventId": "done"}))
    write("manifest.json", {"output": []})
    assert [found["features"]["dementia"]["value"] for found in assess(tmp_path)] == [True, False]
    assert [found["patient"] for found in assess(tmp_path, "--patient", "p2")] == ["p2"]
    assert "manifest.json: a file that is not FHIR" in run("assess", tmp_path).stderr


def test_a_broken_line_is_reported_and_its_list_is_not_whole(run, assess, write, tmp_path):
    write("Patient.ndjson", ndjson(patient()))
    write("Condition.ndjson", ndjson(hypertension(), condition(ALZHEIMER))[:-30])
    (found,) = assess(tmp_path)
    assert (found["features"]["dementia"]["value"], list(found["unread"])) == (None, ["Condition"])
    assert "Condition.ndjson: malformed entry (1 skipped)" in run("assess", tmp_path).stderr


def test_a_saved_first_page_of_a_search_is_not_the_whole_list(assess, write, tmp_path):
    write("patient.json", patient())
    url = "https://ehr.example.org/fhir?page=2"
    write("page1.json", bundle(hypertension(), link=[{"relation": "next", "url": url}]))
    assert assess(tmp_path)[0]["features"]["dementia"]["value"] is None
    write("page2.json", bundle(hypertension(), link=[{"relation": "self", "url": url}]))
    assert assess(tmp_path)[0]["features"]["dementia"]["value"] is False


def test_documents_that_reuse_ids_are_kept_apart(assess, write, tmp_path):
    def document(age, code):
        medication = {"resourceType": "Medication", "id": "m1", "code": code}
        return bundle(
            patient(age), medication, drug(None, medicationReference={"reference": "Medication/m1"})
        )

    write("a.json", document(80, coded(*LORAZEPAM)))
    write("b.json", document(75, {"text": "Metformin"}))
    assert [found["features"]["benzodiazepine"]["value"] for found in assess(tmp_path)] == [
        True,
        False,
    ]


def test_references_by_full_url(assess, write):
    entries = [
        {"fullUrl": "urn:uuid:1", "resource": patient()},
        {"resource": condition(ALZHEIMER, subject={"reference": "urn:uuid:1"})},
    ]
    assert (
        assess(write("a.json", bundle(entry=entries)))[0]["features"]["dementia"]["value"] is True
    )


def test_surgery_assumes_an_operation(assess, write):
    chart = write("a.json", bundle(patient(), hypertension()))
    assert assess(chart)[0]["not_applied"] == {"surge-ahead": "no operation is planned or recent"}
    assert assess(chart, "--surgery", "total knee replacement")[0]["models"]
    assert "not recognised" in assess(chart, "--surgery", "quux")[0]["not_applied"]["surge-ahead"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", TEXT[:-40], "truncated"),
        ("a.json", "", "not a FHIR resource"),
        ("a.json", {"hook": "patient-view"}, "no resourceType"),
        ("a.json", TEXT.encode("utf-16"), "UTF-8"),
        ("a.json", TEXT.replace("active", "äctive").encode("cp1252"), "UTF-8"),
        ("a.xml", "<Bundle/>", "XML"),
        ("a.json.gz", gzip.compress(TEXT.encode())[:-20], "ended before"),
        ("a.json", hypertension(), "no readable Patient"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(run, write, name, content, cause):
    result = run("assess", write(name, content))
    assert (result.exit_code, result.stdout) == (2, "")
    assert name in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "either files or --server"),
        (["missing.json"], "missing.json: no such file"),
        (["x", "--at", "01/02/2024"], "--at"),
        (["--server", "https://ehr.example.org/fhir"], "needs --patient"),
        (["--server", "http://ehr.example.org/fhir"], "plain HTTP"),
    ],
)
def test_bad_arguments(run, arguments, cause):
    result = run("assess", *arguments)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_models_list_and_show(run):
    assert run("models", "list").stdout.split()[:2] == ["surge-ahead", "active"]
    shown = run("models", "show", "surge-ahead").stdout
    assert all(text in shown for text in ("Benovic", "2.53", "0.97 z -1.07", "Limits"))
    assert "did you mean 'surge-ahead'" in run("models", "show", "surge").stderr
