import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from cds_service.cli import main
from cds_service.models.catalogue import model_bytes, model_of, read_model
from cds_service.models.formula import logistic
from cds_service.models.predictor import Predictor
from cds_service.models.spec import HeldOut, Linear, Term
from cds_service.study.fitting import export, procedure, training
from cds_service.study.fitting.design import Table
from cds_service.study.fitting.learners import LEARNERS
from cds_service.study.plan import Plan, provenance
from tests.support import charts
from tests.support.ehr import Ehr, result_of
from tests.support.needs import ROOT
from tests.support.simulated import KNEE, cohort_of

QUICK = "--folds", 3, "--repeats", 1
SIZES = {"surge-ahead": 1500, "knee": 1000, "preop-logistic": 1500, "daily": 700}
# The others are slow, and benchmarks/train.py tries them all.
ONLY = {"knee": ["ridge"], "preop-logistic": ["lasso", "ridge"], "daily": ["lasso", "shallow"]}


def command(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("recipe", SIZES)
def test_a_recipe_finds_the_true_model_and_serves_it(recipe, simulated, study, tmp_path):
    cohort, export_file = simulated(recipe, SIZES[recipe])
    config = tmp_path / "site.toml"
    config.write_text(f'timezone = "UTC"\nmodels_dir = "models"\nmodels = ["{recipe}"]')
    (tmp_path / "models").mkdir()
    only = [f"--learner={name}" for name in ONLY.get(recipe, ())]
    found = study("train", recipe, export_file, "--config", config, "--repeats", 1, *only)
    assert (found["n"], found["events"]) == (len(cohort.outcomes), sum(cohort.outcomes))
    assert found["auroc"] == pytest.approx(cohort.auroc, abs=0.02)
    assert found["calibration_slope"] == pytest.approx(1, abs=0.15)
    assert (found["unfit"], found["ranks_only"]) == ([], False)
    assert found["verdict"]["level"] == "good" or found["published"]
    assert not any((tmp_path / "models").iterdir())

    command("models", "import", recipe, found["out"] / "model.json", "--config", config)
    if recipe == "daily":
        stay = [charts.patient(), charts.admission(charts.ago(3))]
        stay += [charts.observation((charts.LOINC, "8867-4"), 120, "/min", charts.ago(1.2))]
        (tmp_path / "stay.json").write_text(json.dumps(charts.bundle(*stay)))
        line = command("assess", tmp_path / "stay.json", "--config", config, "--json")
        [result] = json.loads(line)["models"]
    else:
        ehr = Ehr(tmp_path, timezone="UTC", models_dir=str(tmp_path / "models"), models=(recipe,))
        cards = ehr.sign([charts.draft_order(KNEE)], charts.patient(), charts.hypertension())
        result = result_of(cards["deliriumRisk"])
    assert result["id"] == recipe
    assert 0 < result["probability"] < 1


@pytest.mark.parametrize(
    ("recipe", "learner"),
    [(recipe, one) for recipe in SIZES for one in LEARNERS[recipe] if one.form],
    ids=lambda value: getattr(value, "id", value),
)
def test_a_model_file_equals_the_librarys_model_on_new_patients(recipe, learner):
    train, test = cohort_of(recipe, 200), cohort_of(recipe, 100, seed=1)
    outcome = procedure.run(train, [replace(learner, cs=learner.cs[-2:], select=None)], seed=0)
    model = model_of(model_bytes(outcome.model(provenance(train))), "model.json")
    assert export.difference(model, outcome.chosen, test) < 1e-6
    assert bool(model.with_crp) == (recipe == "preop-logistic")
    # Calibrated and as served. Trees before an operation draw what is unknown, so not those rows.
    theirs = logistic(outcome.log_odds(Table(outcome.chosen.design, test))[learner.id])
    drawn = np.isnan(test.values).any(axis=1) & (recipe != "daily" and learner.form != "linear")
    assert test.served(Predictor(model))[~drawn] == pytest.approx(theirs[~drawn], abs=1e-6)


def test_a_file_that_differs_from_the_fit_is_noticed(monkeypatch):
    monkeypatch.setattr(export, "_scorer", lambda *_: Linear(0, (Term("age_years", 0.01),)))
    with pytest.raises(RuntimeError, match="differs"):
        training.train(
            cohort_of("knee", 200), Plan(2, 1), training.learners_of("knee", ["ridge"]), {}
        )


def test_shuffled_labels_give_chance_and_an_unfit_model():
    cohort = cohort_of("surge-ahead", 800)
    shuffled = np.random.default_rng(0).permutation(cohort.y).tolist()
    cases = [replace(case, delirium=y) for case, y in zip(cohort.cases, shuffled, strict=True)]
    found = training.train(
        replace(cohort, cases=cases), Plan(repeats=1), LEARNERS["surge-ahead"], {}
    )
    assert found.figures["auroc"] == pytest.approx(0.5, abs=0.06)
    assert ["chance" in why for why in found.model.unfit] == [True]


def test_an_outcome_that_only_marks_the_patient_is_not_learnt():
    """Trees would know a patient again by old results, if the folds parted their days."""
    cohort = cohort_of("daily", 200)
    marked = np.random.default_rng(0).random(200)[cohort.patients] < 0.5
    cases = [replace(case, delirium=bool(y)) for case, y in zip(cohort.cases, marked, strict=True)]
    learners = training.learners_of("daily", ["xgboost"])
    found = training.train(replace(cohort, cases=cases), Plan(3, 1), learners, {})
    assert found.figures["auroc"] == pytest.approx(0.5, abs=0.1)


def test_the_same_seed_gives_the_same_files_in_whatever_order_the_records_come(
    simulated, study, tmp_path
):
    _, file = simulated("daily", 100)
    (turned := tmp_path / "turned.ndjson").write_text(
        "\n".join(file.read_text().splitlines()[::-1])
    )

    def files(path, seed):
        out = study("train", "daily", path, *QUICK, "--learner", "shallow", "--seed", seed)["out"]
        return {file.name: file.read_bytes() for file in out.iterdir()}

    first = files(file, 1)
    assert sorted(first) == ["metrics.json", "model.json", "report.html"]
    assert files(turned, 1) == first
    assert files(file, 2)["model.json"] != first["model.json"]


def test_a_split_by_date_tests_on_later_patients_alone(simulated, study, refused):
    cohort, file = simulated("knee", 300)
    arguments = "train", "knee", file, "--learner", "ridge", "--split-date"
    found = study(*arguments, "2024-06-01")
    done = [r for r in cohort.resources if r["resourceType"] == "Procedure"]
    assert found["n"] == sum(r["performedPeriod"]["start"] > "2024-06-01" for r in done)
    model = read_model(found["out"] / "model.json")
    assert model.fitted.rows == 300
    assert model.fitted.held_out == HeldOut(found["n"], found["events"])
    assert (model.validations[0].patients, model.validations[0].events) == (
        found["n"],
        found["events"],
    )
    assert "after that date, no outcomes" in refused(*arguments, "2026-01-01")


def test_a_model_fitted_on_codes_only_ranks(simulated, study):
    _, file = simulated("knee", 300)
    found = study("train", "knee", file, *QUICK, "--learner", "ridge", "--labels", "icd")
    model = read_model(found["out"] / "model.json")
    assert (model.ranks_only, model.fitted.label_method) == (True, "icd")


def test_a_model_fitted_on_undated_labels_says_what_it_predicts(simulated, study, tmp_path):
    cohort, file = simulated("knee", 300)
    rows = (f"stay-{number},{y}" for number, y in enumerate(cohort.outcomes))
    (labels := tmp_path / "own.csv").write_text("\n".join(["encounter,delirium", *rows]))
    found = study("train", "knee", file, *QUICK, "--learner", "ridge", "--labels", labels)
    moved = study("validate", "surge-ahead", file, *QUICK, "--recalibrate", "--labels", labels)
    for out in (found["out"], moved["out"]):
        model = read_model(out / "model.json")
        assert model.outcome == "Delirium at some time in the admission"
        assert any("cannot tell when delirium began" in limit for limit in model.limits)
        assert "7 days" not in model.attributes.output + (out / "report.html").read_text()


def test_a_model_that_is_replaced_is_kept(simulated, tmp_path):
    (tmp_path / "model.json").write_text("another run")
    for _ in range(2):
        file = simulated("knee", 300)[1]
        command("train", "knee", file, *QUICK, "--learner", "ridge", "--out", tmp_path)
        assert (tmp_path / "model.previous.json").read_text() == "another run"


def test_a_small_site_is_told_that_the_published_model_does_better(study, real_cohort):
    found = study("train", "surge-ahead", real_cohort, "--learner", "ridge")
    assert round(found["published"]["baseline_auroc"], 3) == 0.857 > found["auroc"]
    assert any("than the published model" in point for point in found["verdict"]["points"])
    assert "Cardiopulmonary bypass" in read_model(found["out"] / "model.json").limits[-1]


def test_the_mimic_demo_has_its_screened_days_and_is_too_small(shared, study):
    config = ROOT / "docs/examples/mimic/config.toml"
    arguments = "train", "daily", shared / "data/mimic-iv-demo", "--config", config
    found = study(*arguments, "--learner", "shallow")
    assert (found["n"], found["events"], found["patients"]) == (458, 171, 85)
    assert found["auroc"] >= 0.81
    assert found["populations"][0]["baseline_auroc"] == pytest.approx(0.77, abs=0.005)
    assert "too few patients" in read_model(found["out"] / "model.json").unfit[0]


def test_training_refuses_what_it_cannot_do(simulated, refused, tmp_path):
    _, file = simulated("knee", 20)
    assert "too few patients for the folds" in refused("train", "knee", file)
    assert "did you mean 'ridge'" in refused("train", "knee", file, "--learner", "rigde")
    assert "no model file can hold" in refused("train", "daily", file, "--learner", "network")
    assert "is not a folder" in refused("train", "knee", file, "--out", file / "below")
    (config := tmp_path / "site.toml").write_text('models_dir = "kept"')
    assert "takes its models from there" in refused("train", "knee", file, "--config", config)
    error = refused("train", "knee", simulated("surge-ahead", 20)[1])
    assert "no outcomes" in error
    assert "Left out 20: the model is for knee arthroplasty alone" in error
