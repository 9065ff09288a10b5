import csv
import subprocess
import sys

import numpy as np
import pytest

from cds_service.models.catalogue import read_model, write_model
from cds_service.models.formula import logistic, logit
from cds_service.models.predictor import Predictor
from tests.support.models import step_knee

HEADER = "age_years,albumin,delirium"


@pytest.fixture
def knee(tmp_path):
    write_model(step_knee(until="2023-12-31"), tmp_path / "knee.json")
    return tmp_path / "knee.json"


@pytest.fixture
def sheet(tmp_path):
    def written(*lines):
        (tmp_path / "registry.csv").write_text("\n".join(lines))
        return tmp_path / "registry.csv"

    return written


@pytest.fixture
def riskier(sheet):
    """Patients whose log odds are 1.5 above those of `step_knee`."""
    random = np.random.default_rng(0)
    values = np.column_stack([random.integers(60, 90, 1500), random.uniform(3, 4.5, 1500).round(1)])
    y = random.random(1500) < logistic(logit(Predictor(step_knee()).predict(values)) + 1.5)
    rows = enumerate(zip(values, y, strict=True))
    lines = (f"{a:g},{b:g},{int(c)},p{n},2024-03-01" for n, ((a, b), c) in rows)
    return sheet(f"{HEADER},patient,date", *lines)


def test_surge_ahead_on_the_real_cohort(study, real_cohort):
    found = study("validate", "surge-ahead", real_cohort)
    assert (found["n"], found["events"]) == (173, 50)
    figures = [
        found[name] for name in ("auroc", "brier", "calibration_slope", "calibration_in_the_large")
    ]
    assert [round(figure, 3) for figure in figures] == [0.857, 0.141, 1.065, 0.064]
    bands = [(band["observed"], band["share"] * 173) for band in found["bands"]]
    assert [(round(rate * n), round(n)) for rate, n in bands] == [
        (1, 40),
        (5, 46),
        (15, 43),
        (29, 44),
    ]
    assert sorted(file.name for file in found["out"].iterdir()) == ["metrics.json", "report.html"]


def test_the_cohort_as_a_german_spreadsheet_saves_it(study, real_cohort, sheet):
    header, *rows = csv.reader(real_cohort.read_text().splitlines())
    cells = [";".join(row).replace(".", ",").replace("True", "TRUE") for row in rows]
    file = sheet("\ufeffRegister;;", "", ";".join([*header[:-1], "POD"]), *cells, ";;;")
    found = study("validate", "surge-ahead", file, "--column", "delirium=POD")
    assert round(found["auroc"], 4) == 0.8571


def test_recalibrating_mends_the_risks_in_held_out_patients(study, refused, knee, riskier):
    found = study("validate", knee, riskier, "--recalibrate")
    assert "percentages are off" in found["verdict"]["headline"]
    assert found["calibration_in_the_large"] == pytest.approx(1.5, abs=0.2)
    new, model = found["recalibrated"], read_model(found["out"] / "model.json")
    assert new["calibration_in_the_large"] == pytest.approx(0, abs=0.02)
    assert (model.unfit, model.ranks_only) == ((), False)
    assert model.recalibrations[0].fitted.brier == new["brier"] < found["brier"]

    assert new["brier_before"] == pytest.approx(found["brier"])

    again = study("validate", found["out"] / "model.json", riskier)
    assert again["verdict"]["headline"] == "This is no fair test of the model."
    assert again["brier"] < new["brier"]
    assert "very data" in refused("validate", found["out"] / "model.json", riskier, "--recalibrate")
    assert "would be lost" in refused("validate", knee, riskier, "--out", found["out"])


@pytest.mark.parametrize(
    ("until", "day", "cause"),
    [
        ("2024-03-01", "2024-03-01", "--since 2024-03-02T00:00Z leaves them out"),
        ("2023-12-31", "", "1 of these rows have no date"),
        ("", "2024-05-01", "Its own rows had no dates"),
    ],
)
def test_rows_that_the_model_may_have_seen(until, day, cause, study, refused, knee, sheet):
    write_model(step_knee(until=until), knee)
    file = sheet(f"{HEADER},date", f"70,4,0,{day}", "80,3,1,2024-04-01", "60,4,0,2024-04-01")
    assert any(cause in point for point in study("validate", knee, file)["verdict"]["points"])
    assert cause in refused("validate", knee, file, "--recalibrate")
    later = study("validate", knee, file, "--since", "2024-03-02T00:00Z")
    assert bool(later["seen_before"]) == (not until)


@pytest.mark.parametrize(
    ("heading", "owners", "patients", "cautioned"),
    [
        ("Patient ID", "aabc", 3, False),
        ("MRN", "aaaa", 1, False),
        ("encounter", "abab", 2, True),
        ("row", "abcd", 3, True),
    ],
)
def test_rows_of_one_patient_count_once(heading, owners, patients, cautioned, study, knee, sheet):
    rows = zip(("80,3,1", "80,3,1", "60,4,0", "70,4,0"), owners, strict=True)
    found = study("validate", knee, sheet(f"{HEADER},{heading}", *map(",".join, rows)))
    assert found["patients"] == patients
    assert any("name no patient" in point for point in found["verdict"]["points"]) == cautioned


def test_a_registry_by_other_names_and_what_it_lacks(study, refused, knee, sheet, tmp_path):
    file = sheet(f"{HEADER},Chart", "80,3,1,a", "60,4,0,b")
    error = refused("validate", knee, file, "--since", "2024-01-01")
    assert "Columns not read: 'chart'" in error
    assert "Left out 2: no date" in error
    assert "outcome is needed" in refused("validate", knee, file, "--column", "delirium=")
    for name in ("rows.txt", "rows.tsv"):
        (tmp_path / name).write_text(file.read_text().replace(",", "\t"))
        assert study("validate", knee, tmp_path / name)["n"] == 2
    assert "as CSV" in refused("validate", knee, file.rename(tmp_path / "rows.xlsx"))


def test_recalibration_keeps_the_safety_rules(study, real_cohort):
    found = study("validate", "surge-ahead", real_cohort, "--recalibrate", "--labels", "icd")
    model = read_model(found["out"] / "model.json")
    assert model.ranks_only
    assert "recalibrated on too few patients" in model.unfit[0]


def test_patients_from_the_time_of_training_get_a_warning_until_left_out(study, simulated):
    early, later = (simulated("knee", patients)[1] for patients in (20, 300))
    model = (
        study("train", "knee", later, "--learner", "ridge", "--repeats", 1)["out"] / "model.json"
    )
    found = study("validate", model, early)
    assert "20 of these rows are no later" in found["seen_before"]
    assert study("validate", model, later, "--since", "2024-01-01")["data"]["left_out"]


def test_a_patient_whom_the_model_was_fitted_on_is_no_test_of_it_later(study, knee, sheet):
    rows = "80,3,1,a,2024-02-01", "80,3,1,a,2024-04-01", "70,4,0,b,2024-04-01"
    rows += "75,3,1,c,2024-03-05", "75,3,1,c,2024-04-01"
    file = sheet(f"{HEADER},patient,date", *rows)
    write_model(step_knee(until="2024-03-01"), knee)
    found = study("validate", knee, file, "--since", "2024-03-20")
    assert (found["n"], found["patients"]) == (2, 2)
    assert found["data"]["left_out"]["the model may have been fitted on this patient"] == 1


def test_rows_outside_the_population_or_without_an_outcome_are_left_out(study, knee, sheet):
    found = study("validate", knee, sheet(HEADER, "80,3,1", "60,NA,0", "70,4,", "40,4,0"))
    assert found["data"]["left_out"] == {"no outcome": 1, "the model is for ages 50 and over": 1}
    assert [one["unknown"] for one in found["inputs"]] == [0, 0.5]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ((HEADER,), "no outcomes"),
        ((HEADER, "80,3,", "70,4,"), "no outcomes"),
        ((HEADER, "80,3,0", "70,4,0"), "one class"),
        ((HEADER, "80,38,1"), "row 2: albumin is impossible: it lies from 0.5 to 7 g/dL"),
        ((HEADER, "80,inf,1"), "albumin is impossible"),
        ((HEADER, "80,low,1"), "row 2: albumin must be a number"),
        ((HEADER, '80,"3,500",1'), "decimals or thousands"),
        ((HEADER, "80,3,2"), "delirium must be 1, 0 or empty"),
        (
            ("age_years,albumen,delirium", "80,3,1"),
            "unknown input 'albumen'; did you mean 'albumin'",
        ),
        (("age_years,albumin", "80,3"), "no header row with the columns delirium"),
        (("encounter,patient,delirium", "e,p,1"), "no column holds an input"),
    ],
)
def test_a_bad_registry(lines, cause, refused, knee, sheet):
    error = refused("validate", knee, sheet(*lines))
    assert "registry.csv" in error
    assert cause in error


def test_a_bad_model_or_column(refused, knee, riskier):
    assert "did you mean 'surge-ahead'" in refused("validate", "surge-ahed", riskier)
    assert "not installed" in refused("validate", "daily", riskier)
    assert "unknown input 'albumen'" in refused("validate", knee, riskier, "--column", "albumen=x")
    knee.write_text(knee.read_text()[:-40])
    assert "knee.json: not a model file" in refused("validate", knee, riskier)


def test_without_the_extra_validate_works_and_train_says_what_to_install(knee, riskier, tmp_path):
    def run(*arguments):
        absent = (
            "import sys; sys.modules.update(sklearn=None, xgboost=None, scipy=None, joblib=None)"
        )
        code = f"{absent}; from cds_service.cli import main; main()"
        line = [sys.executable, "-c", code, *arguments, riskier, "--out", tmp_path / "out"]
        return subprocess.run(line, capture_output=True, text=True, timeout=120)

    assert run("validate", knee, "--recalibrate").returncode == 0
    done = run("train", "knee")
    assert done.returncode == 2
    assert "pip install 'delirium-cds[train]'" in done.stderr
