import csv
import json

import pytest

from tests.support.charts import (
    CREATININE,
    RXNORM,
    bundle,
    condition,
    drug,
    observation,
    order,
    patient,
)

LOCAL = "urn:example:local"
CHART = bundle(
    patient(),
    *(observation((LOCAL, "007", "MoCA delayed recall"), 2) for _ in "123"),
    observation((LOCAL, "F1", "CAM-ICU"), "abnormal"),
    observation((LOCAL, "F2", "=1+1"), 2),
    observation(CREATININE, 88),
    condition("Tüddelig"),
    condition("x", code=7),
    drug((LOCAL, "RX1", "Lorazepham 1 mg")),
    drug((RXNORM, "197361", "Ramipril")),
    order((LOCAL, "OP1", "Hip replacement")),
)


@pytest.fixture
def coverage(run):
    def report(*arguments):
        result = run("mappings", "coverage", *arguments, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return report


def test_the_report_says_what_is_known_what_to_map_and_what_was_skipped(run, coverage, write):
    chart = write("chart.json", CHART)
    found = coverage(chart)
    assert found["inputs"]["age_years"] == {"known": 1, "unknown": {}}
    assert found["inputs"]["moca_memory"] == {"known": 0, "unknown": {"not recorded": 1}}
    assert {row["code"]: (row["suggested"], row["records"]) for row in found["unrecognised"]} == {
        "007": ("moca_memory", 3),
        "F1": ("delirium_screen", 1),
        "abnormal": ("delirium_screen", 1),
        "F2": ("", 1),
        "Tüddelig": ("", 1),
        "RX1": ("lorazepam", 1),
        "OP1": ("hip_replacement", 1),
    }
    assert found["unrecognised"][0]["code"] == "007"
    assert {"creatinine: no unit", f"{chart}: malformed Condition"} <= found["skipped"].keys()
    assert found["drugs"]["disagreements"][0]["code_says"] == "amlodipine"
    assert "MoCA delayed recall  -> moca_memory?" in run("mappings", "coverage", chart).stdout


def test_from_an_export_to_a_working_table(run, coverage, assess, write, tmp_path):
    chart, table = write("chart.json", CHART), tmp_path / "site.csv"
    config = "--config", write("site.toml", 'mappings = ["site.csv"]')
    before = coverage(chart, "--out", table)
    assert coverage(chart, *config) == before

    with table.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {"'007", "'=1+1"} <= {cell for row in rows for cell in row.values()}
    for row in rows:
        row["concept"] = "dementia" if row["code"] == "Tüddelig" else row["suggested"] or "ignore"
        row["value"] = "positive" if row["kind"] == "answer" else ""
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])

    assert coverage(chart, *config)["unrecognised"] == []
    features = assess(chart, *config)[0]["features"]
    names = "moca_memory", "delirium_now", "dementia", "benzodiazepine"
    assert [features[name]["value"] for name in names] == [2, True, True, True]

    filled = table.read_bytes()
    assert run("mappings", "coverage", chart, "--out", table).exit_code == 2
    assert table.read_bytes() == filled


def resolved(found, *types):
    counts = [found["drugs"]["by_type"][f"Medication{name}"] for name in types]
    return 1 - sum(c["unresolved"] for c in counts) / sum(c["records"] for c in counts)


@pytest.mark.parametrize("name", ["synthea-2019", "synthea-2021", "synthea-bulk-10"])
def test_syntheas_drugs_resolve(coverage, shared, name):
    assert resolved(coverage(shared / "data" / name), "Request") >= 0.995


def test_mimics_drugs_resolve_and_its_code_systems_are_spotted(coverage, shared):
    found = coverage(shared / "data/mimic-iv-demo")
    assert resolved(found, "Request") >= 0.98
    assert resolved(found, "Statement") >= 0.98
    assert resolved(found, "Administration") >= 0.95
    spotted = {local.rpartition("/")[2]: url for local, url in found["code_systems"].items()}
    assert spotted["mimic-diagnosis-icd10"] == "http://hl7.org/fhir/sid/icd-10-cm"
    assert spotted["mimic-diagnosis-icd9"] == "http://hl7.org/fhir/sid/icd-9-cm"
