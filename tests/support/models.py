"""Small models with made-up weights, and the knee model from its authors' file."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from cds_service.assess import Assessor
from cds_service.config import Config
from cds_service.models import build
from cds_service.models.catalogue import write_model
from cds_service.models.importing import imported
from cds_service.models.spec import Provenance, Tree, Trees, Variable
from cds_service.terminology.tables import Tables
from tests.support.needs import SHARED, need

KNEE_FILES = SHARED / "data" / "knee-model"
KNEE_PICKLE = KNEE_FILES / "Predict_Delirium_after_knee_arthroplasty.pkl"
KNEE_JSON = KNEE_FILES / "as-xgboost.json"
# Weights of our own invention, in the form in which a site types licensed ones.
WEIGHTS = """\
input,weight,weight_with_crp,transform,mean,sd
intercept,-2.2,-2.1,,,
age_years,0.6,0.5,,74,8
bmi,-0.2,-0.2,,24,4
bmi,0.05,0.05,square,590,200
asa_class,0.3,0.3,,2.3,0.7
delirium_history,1.5,1.4,,,
cognitive_impairment,1.1,1.0,,,
medication_count,0.25,0.2,log1p,1.4,0.7
surgical_risk,0.2,0.2,,2,
open_cavity,0.7,0.6,,,
crp,,0.3,log,-1,1.5
"""


def provenance(**changes):
    figures = {"patients": 900, "patients_with_outcome": 150, "rows": 1000, "events": 160}
    figures |= {"auroc": 0.8, "auroc_interval": (0.75, 0.85)}
    return Provenance(**{"data": "Made up", "label_method": "screen"} | figures | changes)


def stump(place, limit, left, right, missing_left=1):
    return Tree((place, -1, -1), ((left + right) / 2, left, right), (limit,), (missing_left,))


def step_knee(**fit):
    """Its log odds are -3, with 1 more over 75 and 1.5 more at an albumin up to 3.5."""
    inputs = [
        build.variable_of("age_years", np.arange(50, 95)),
        build.variable_of("albumin", np.array([3.2, 3.8, 4.0, 4.2, 4.4])),
    ]
    trees = Trees(("age_years", "albumin"), (stump(0, 75, 0, 1), stump(1, 3.5, 1.5, 0)), base=-3)
    quantiles = build.quantiles_of(np.linspace(0.04, 0.2, 50))
    return build.site_model("knee", inputs, trees, provenance(**fit), quantiles=quantiles)


def daily_model(**fit):
    """Its log odds are -3, with 2 more after a positive screen, and 2 for a fast heart."""
    names = "delirium_screen.latest", "heart_rate.mean_24h", "heart_rate.max_24h"
    stumps = stump(0, 0.5, 0, 2), stump(1, 100, 0, 1.5), stump(2, 110, 0, 0.5)
    return build.site_model(
        "daily",
        [Variable(name) for name in names],
        Trees(names, stumps, base=-3),
        provenance(**fit),
        threshold=0.3,
        quantiles=build.quantiles_of(np.linspace(0.01, 0.8, 50)),
    )


@cache
def knee_model():
    need(KNEE_PICKLE.is_file(), "needs ../shared/data/knee-model")
    return imported("knee", KNEE_PICKLE, Tables())


def licensed_model(folder, weights=WEIGHTS):
    (folder / "weights.csv").write_text(weights, encoding="utf-8")
    return imported("preop-logistic", folder / "weights.csv", Tables())


def install(folder, *models):
    for model in models:
        write_model(model, folder / f"{model.id}.json")
    return str(folder)


def assessor_with(*models, **settings):
    """They are active in that order. A name stands for a built-in model."""
    names = tuple(model if isinstance(model, str) else model.id for model in models)
    with tempfile.TemporaryDirectory() as folder:
        install(Path(folder), *(model for model in models if not isinstance(model, str)))
        return Assessor(Config(timezone="UTC", models_dir=folder, models=names, **settings))
