"""Unfit models, models that only rank, and to whom each recipe applies."""

import json

import numpy as np
import pytest

from cds_service.assess import Assessor
from cds_service.config import Config
from cds_service.errors import BadInput
from cds_service.models import build, safety
from cds_service.models.catalogue import installed_models, model_bytes
from cds_service.models.spec import HeldOut
from cds_service.versions import versions_of
from tests.support import charts as c
from tests.support.assessing import assess
from tests.support.models import assessor_with, daily_model, licensed_model, provenance, step_knee

SURGE_AHEAD = installed_models(None)["surge-ahead"].spec


def recalibrated(model, slope=1.0, **fit):
    return build.recalibrated(model, slope, 0.3, provenance(**fit), np.linspace(0.01, 0.9, 50))


@pytest.mark.parametrize(
    ("fit", "reason"),
    [
        ({"patients_with_outcome": 100}, None),
        ({"patients_with_outcome": 99}, "outcome: 99"),
        ({"held_out": HeldOut(200, 50)}, None),
        ({"held_out": HeldOut(200, 49)}, "too few held-out patients"),
        ({"auroc": 0.56, "auroc_interval": (0.5, 0.62)}, "no better than chance"),
        ({"auroc_interval": None}, "no held-out AUROC"),
    ],
)
def test_what_makes_a_fit_or_a_recalibration_unfit(fit, reason):
    for model in (step_knee(**fit), recalibrated(SURGE_AHEAD, **fit)):
        assert [reason in found for found in safety.unfit(model)] == ([True] if reason else [])


def test_a_recalibration_that_turns_the_order_round_is_unfit():
    assert "slope" in safety.unfit(recalibrated(SURGE_AHEAD, -0.2))[0]


@pytest.mark.parametrize("method", [*safety.LABELS])
def test_only_screens_and_assessments_give_a_percentage(method):
    fitted = step_knee(label_method=method)
    models = fitted, recalibrated(fitted), recalibrated(SURGE_AHEAD, label_method=method)
    assert {safety.ranks_only(model) for model in models} == {method not in ("screen", "site")}


def test_taking_the_marks_out_of_a_file_changes_nothing(tmp_path):
    file = json.loads(model_bytes(step_knee(label_method="icd", patients_with_outcome=20)))
    assert file.pop("unfit") and file.pop("ranks_only")
    (tmp_path / "knee.json").write_text(json.dumps(file))
    model = installed_models(tmp_path)["knee"]
    assert model.unfit and model.ranks_only


def test_an_unfit_model_loads_but_reaches_no_card():
    assessor = assessor_with(step_knee(patients_with_outcome=20))
    with pytest.raises(BadInput, match=r"'knee' is unfit.*outcome: 20"):
        assessor.require_fit()
    found = assess(c.order("total knee replacement"), assessor=assessor)
    assert found["models"] == [] and "unfit" in found["not_applied"]["knee"]
    assert "%" not in json.dumps(found["cards"])


def test_serve_refuses_an_unfit_model_only_while_it_is_active(tmp_path):
    from cds_service.hooks.service import Service

    (tmp_path / "daily.json").write_bytes(model_bytes(daily_model(patients_with_outcome=20)))
    settings = {"models_dir": str(tmp_path), "store": f"sqlite:///{tmp_path}/store.db"}
    assert Service(Config(**settings)).assessor.models["daily"].unfit
    with pytest.raises(BadInput, match="'daily' is unfit"):
        Service(Config(**settings, models=("daily",)))


def test_actions_cannot_be_active():
    with pytest.raises(BadInput, match="label command alone"):
        Assessor(Config(models=("actions",)))


@pytest.mark.parametrize(
    ("age", "operation", "applied"),
    [
        (49, "total knee replacement", []),
        (50, "partial knee replacement", ["knee"]),
        (59, "colectomy", []),
        (60, "revision knee replacement", ["knee", "preop-logistic"]),
        (70, "total hip replacement", ["surge-ahead", "preop-logistic"]),
        (70, "knee arthroscopy", ["surge-ahead", "preop-logistic"]),
        (70, "coronary artery bypass graft", ["surge-ahead"]),
        (70, "craniotomy", ["surge-ahead"]),
        (70, "cataract surgery", []),
    ],
)
def test_populations(tmp_path, age, operation, applied):
    assessor = assessor_with("surge-ahead", step_knee(), licensed_model(tmp_path))
    found = assess(c.patient(age), c.order(operation), assessor=assessor)
    assert [model["id"] for model in found["models"]] == applied


def test_the_audit_tells_one_file_from_another():
    models = step_knee(), step_knee(seed=1), recalibrated(step_knee())
    assert len({versions_of(assessor_with(model))["models"]["knee"] for model in models}) == 3
