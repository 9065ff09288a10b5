import re

import numpy as np
import pytest
from msgspec.structs import replace

from cds_service.models.catalogue import write_model
from cds_service.models.predictor import Predictor
from cds_service.study.report.verdict import verdict
from tests.support import axe
from tests.support.models import daily_model, step_knee
from tests.web.conftest import browser

__all__ = ["browser"]

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def uneven(study, tmp_path_factory):
    """The model is right for women, and tells nothing about men."""
    folder, random = tmp_path_factory.mktemp("uneven"), np.random.default_rng(0)
    write_model(step_knee(until="2023-12-31"), folder / "knee.json")
    values = np.column_stack([random.integers(60, 90, 2400), random.uniform(3, 4.5, 2400).round(1)])
    risks, lines = Predictor(step_knee()).predict(values), []
    for row, ((age, albumin), risk) in enumerate(zip(values, risks, strict=True)):
        sex, language = "FM"[row % 2], "rare" if row < 3 else HOSTILE if row < 30 else "en"
        y = random.random() < (risk if sex == "F" else risks.mean())
        lines.append(f"mrn-{row},{age},{albumin},{sex},{language},{y},2024-03-01")
    header = "patient,age_years,albumin,sex,language,delirium,date"
    (folder / "registry.csv").write_text("\n".join([header, *lines]))
    return study("validate", folder / "knee.json", folder / "registry.csv", "--recalibrate")


@pytest.fixture(scope="module")
def daily(study, simulated):
    quick = "--folds", 2, "--repeats", 2, "--learner", "lasso", "--learner", "network"
    return study("train", "daily", simulated("daily", 100)[1], *quick)


def test_a_group_that_fares_worse_is_named_and_a_small_one_is_not_judged(uneven):
    sexes, languages = (
        {g["group"]: g for g in uneven["subgroups"][by]} for by in ("Sex", "Language")
    )
    assert "ranks worse" in sexes["Male"]["concerns"]
    assert not sexes["Female"]["concerns"]
    assert any("sex “Male” (ranks worse" in point for point in uneven["verdict"]["points"])
    assert (languages[HOSTILE]["small"], languages[HOSTILE]["concerns"]) == (True, [])
    assert "rare" not in languages
    assert "auroc" not in languages["Other"]


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        (replace(step_knee(), threshold=0.24), {0.1: "daily screening", 0.2: "high bundle"}),
        (replace(step_knee(), threshold=0.085), {0.085: "daily screening", 0.2: "high bundle"}),
        (replace(step_knee(label_method="icd"), threshold=0.085), {}),
        (daily_model(), {0.3: "flagged"}),
        (daily_model(label_method="icd"), {}),
    ],
)
def test_the_report_gives_the_steps_that_the_service_takes(model, steps, study, tmp_path):
    write_model(model, tmp_path / "model.json")
    names, rows = ",".join(one.name for one in model.inputs), ["80,3", "60,4"]
    rows = ["1,120,130", "0,70,80"] if model.id == "daily" else rows
    lines = f"patient,{names},delirium", f"a,{rows[0]},1", f"b,{rows[1]},0"
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    found = study("validate", tmp_path / "model.json", tmp_path / "rows.csv")
    assert {
        one["threshold"]: one["served"] for one in found["thresholds"] if one["served"]
    } == steps
    assert (found["out"] / "report.html").read_text().count("As served") == len(steps)
    assert sum("Acting above" in point for point in found["verdict"]["points"]) == len(steps)


def test_the_headline_is_not_green_while_a_doubt_stands(daily):
    sound = {"auroc": (0.75, 0.85), "calibration_in_the_large": (0, 0), "calibration_slope": (1, 1)}

    def headline(gain=0.01, undated=0):
        found = daily | {"unfit": [], "patients_with_delirium": 200, "auroc": 0.8}
        found["intervals"] = sound
        found["populations"] = [daily["populations"][0] | {"intervals": {"gain": (gain, 0.1)}}]
        found["data"] = daily["data"] | {"with_undated_diagnosis": undated}
        return verdict(found)[:2]

    assert headline()[0] == "good"
    assert headline(gain=-0.01)[0] == headline(undated=40)[0] == "warn"
    assert "last screen" in headline(gain=-0.01)[1]


def test_no_file_names_a_patient_or_a_path(uneven, daily):
    for found in (uneven, daily):
        for file in found["out"].iterdir():
            assert not re.search(r"mrn-|sim-|stay-|pytest-", file.read_text())


def test_the_daily_report_has_the_three_populations_and_a_learner_that_cannot_be_chosen(daily):
    everyone, not_now, never = daily["populations"]
    assert everyone["n"] == 400 > not_now["n"] > never["n"]
    assert everyone["auroc"] == daily["auroc"]
    assert [(one["id"], one["chosen_in"]) for one in daily["learners"]] == [
        ("lasso", 1),
        ("network", 0),
    ]


@pytest.mark.parametrize(("report", "width"), [("uneven", 1100), ("daily", 1100), ("daily", 360)])
def test_the_report_stands_alone_and_is_accessible(report, width, request, browser):
    address = (request.getfixturevalue(report)["out"] / "report.html").as_uri()
    page, asked = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda sent: asked.append(sent.url))
    page.goto(address)
    assert asked == [address]
    assert page.locator("svg.chart").count() == 6
    assert page.locator("img, script").count() == 0
    assert not re.search(r"\b(nan|None|inf)\b", page.inner_text("main"))
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert axe.violations(page) == []
    page.close()
