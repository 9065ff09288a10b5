"""Our scorers against the libraries that fit the models."""

import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from xgboost import DMatrix, XGBClassifier

from cds_service.features.inputs import Input
from cds_service.models import build
from cds_service.models.catalogue import model_bytes, model_of
from cds_service.models.formula import logistic, logit
from cds_service.models.predictor import Predictor
from cds_service.models.sklearn_trees import trees_of_sklearn
from cds_service.models.spec import Linear, Platt, Term, Variable
from cds_service.models.xgboost_json import trees_of_xgboost
from tests.support.models import daily_model, install, provenance, step_knee
from tests.support.needs import ROOT

NAMES = "age_years", "albumin", "crp", "depression"


def patients(seed, count=600, missing=0.0):
    rng = np.random.default_rng(seed)
    columns = (
        rng.integers(60, 95, count),
        # Tenths are not exact in binary, and many fall on a threshold.
        rng.normal(4, 0.5, count).round(1),
        rng.lognormal(-1, 1.2, count),
        rng.random(count) < 0.2,
    )
    rows = np.column_stack(columns).astype(float)
    outcomes = rng.random(count) < logistic((rows - [75, 4, 1, 0]) @ [0.08, -1, 0.2, 1] - 1)
    rows[rng.random(rows.shape) < missing] = np.nan
    return rows, outcomes


def through_a_file(scorer, inputs=None, recipe="daily", **more):
    inputs = inputs or [Variable(name) for name in NAMES]
    model = build.site_model(recipe, inputs, scorer, provenance(), threshold=0.3, **more)
    return Predictor(model_of(model_bytes(model), "model.json"))


def on_the_edges(trees, rows):
    """Each limit, and its nearest neighbours in 64 and in 32 bits."""
    found = []
    for tree in trees.trees[:5]:
        for place, limit in zip((n for n in tree.input if n >= 0), tree.left_up_to, strict=True):
            if abs(limit) < 1e6:
                short = np.float32(limit)
                near = [np.nextafter(it, to) for it in (limit, short) for to in (it - 1, it + 1)]
                for value in (limit, short, *near):
                    found.append(rows[len(found) % len(rows)].copy())
                    found[-1][place] = value
    return np.array(found)


@pytest.mark.parametrize("options", [{}, {"tree_method": "exact", "gamma": 1, "subsample": 0.5}])
def test_xgboost(options):
    fitted = XGBClassifier(n_jobs=1, **options).fit(*patients(1, missing=0.1))
    trees = trees_of_xgboost(bytes(fitted.get_booster().save_raw("json")), NAMES)
    rows, _ = patients(2, missing=0.1)
    rows = np.concatenate([rows, on_the_edges(trees, rows)])
    model = through_a_file(trees)
    assert model.predict(rows) == pytest.approx(fitted.predict_proba(rows)[:, 1], abs=1e-6)
    theirs = fitted.get_booster().predict(
        DMatrix(rows[:50]), pred_contribs=True, approx_contribs=True
    )
    ours = [model.formulas[0].explain(row)[1] for row in rows[:50]]
    assert np.array(ours) == pytest.approx(theirs[:, :-1], abs=1e-4)


@pytest.mark.parametrize(
    ("learner", "missing"),
    [
        (DecisionTreeClassifier(random_state=0), 0.1),
        (RandomForestClassifier(30, random_state=0, class_weight="balanced"), 0.1),
        (ExtraTreesClassifier(20, min_samples_leaf=3, random_state=0), 0),
        (GradientBoostingClassifier(n_estimators=40, random_state=0), 0),
    ],
)
def test_scikit_learn_trees(learner, missing):
    fitted = learner.fit(*patients(1, missing=missing))
    trees = trees_of_sklearn(fitted, NAMES)
    rows, _ = patients(2, missing=missing)
    rows = np.concatenate([rows, on_the_edges(trees, rows)])
    model = through_a_file(trees)
    assert model.predict(rows) == pytest.approx(fitted.predict_proba(rows)[:, 1], abs=1e-6)
    explained = [model.formulas[0].explain(row) for row in rows[:30]]
    # The shares account for all that sets one patient apart from another.
    assert np.ptp([score - shares.sum() for score, shares in explained]) < 1e-9


def expanded(rows):
    return np.column_stack([rows, rows[:, 0] ** 2, np.log(rows[:, 1]), np.log1p(rows[:, 2])])


def fitted_linear():
    rows, outcomes = patients(1)
    mean, sd = expanded(rows).mean(axis=0), expanded(rows).std(axis=0)
    fitted = LogisticRegression().fit((expanded(rows) - mean) / sd, outcomes)
    forms = [(name, "none", 0) for name in NAMES]
    forms += [("age_years", "square", 0), ("albumin", "log", 0), ("crp", "log", 1)]
    terms = tuple(
        Term(name, *numbers, transform, shift)
        for (name, transform, shift), *numbers in zip(forms, fitted.coef_[0], mean, sd, strict=True)
    )
    return Linear(fitted.intercept_[0], terms), lambda x: fitted.predict_proba(
        (expanded(x) - mean) / sd
    )[:, 1]


def variables():
    columns = zip(NAMES, patients(1)[0].T, (0, 0.5, 0, 0), strict=True)
    return [replace(build.variable_of(name, column), lowest=low) for name, column, low in columns]


def test_logistic_regression_with_squares_and_logs():
    scorer, theirs = fitted_linear()
    model, (rows, _) = (
        through_a_file(scorer, variables(), "preop-logistic"),
        patients(2, missing=0.1),
    )
    filled = np.where(np.isnan(rows), [variable.default for variable in variables()], rows)
    assert model.predict(rows) == pytest.approx(theirs(filled), abs=1e-6)


def forest(names=NAMES):
    rows, outcomes = patients(1)
    fitted = RandomForestClassifier(10, max_depth=5, random_state=0)
    return trees_of_sklearn(fitted.fit(rows[:, : len(names)], outcomes), names)


@pytest.mark.parametrize(
    "scorers",
    [
        lambda: (fitted_linear()[0], None),
        lambda: (replace(forest(), platt=Platt(0.8, 0.1)), None),
        lambda: (forest(NAMES[:2]), fitted_linear()[0]),
    ],
)
def test_predict_is_what_serving_gives(scorers):
    scorer, with_crp = scorers()
    model = through_a_file(scorer, variables(), "preop-logistic", with_crp=with_crp)
    rows, _ = patients(3, 120, missing=0.3)
    at_least = np.zeros_like(rows)
    at_least[::2, 0] = 85
    served = [
        model.score(
            {
                name: Input(None, at_least=int(least)) if np.isnan(value) else Input(value)
                for name, value, least in zip(NAMES, row, leasts, strict=True)
            }
        )
        for row, leasts in zip(rows, at_least, strict=True)
    ]
    assert model.predict(rows, at_least).tolist() == [result.probability for result in served]
    assert all(result.range[0] <= result.range[1] for result in served)


def test_recalibration_moves_the_log_odds_and_the_threshold():
    before, (rows, _) = through_a_file(forest()), patients(2)
    scores = before.predict(rows)
    once = build.recalibrated(before.spec, 0.7, -0.4, provenance(), scores)
    twice = build.recalibrated(once, 1.5, 0.2, provenance(), Predictor(once).predict(rows))
    after = Predictor(model_of(model_bytes(twice), "model.json"))
    assert logit(after.predict(rows)) == pytest.approx(1.5 * (0.7 * logit(scores) - 0.4) + 0.2)
    assert ((after.predict(rows) > twice.threshold) == (scores > 0.3)).all()
    assert twice.quantiles[49] == pytest.approx(np.median(after.predict(rows)))


def test_serving_imports_no_training_library(tmp_path):
    install(tmp_path, step_knee(), daily_model())
    script = """
import sys
from cds_service.config import Config
from cds_service.hooks.service import Service
from cds_service.web.site import create_app
from tests.support import charts
from tests.support.assessing import assess

store = f"sqlite:///{sys.argv[1]}/store.db"
service = Service(Config(models_dir=sys.argv[1], models=("knee", "daily"), store=store))
assert create_app(service).test_client().get("/models/daily").status_code == 200
assert assess(charts.order("total knee replacement"), assessor=service.assessor)["models"]
print(*sys.modules)
"""
    command = [sys.executable, "-c", script, tmp_path]
    loaded = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert "numpy" in loaded.split()
    assert not {"sklearn", "xgboost", "scipy", "matplotlib"} & {*loaded.split()}
