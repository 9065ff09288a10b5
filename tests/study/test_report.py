import re

import numpy as np
import pytest

from cds_service.models.catalogue import write_model
from cds_service.models.predictor import Predictor
from tests.support import axe
from tests.support.models import step_knee
from tests.web.conftest import browser

__all__ = ["browser"]

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def uneven(study, tmp_path_factory):
    """The model is right for women, and tells nothing about men."""
    folder, random = tmp_path_factory.mktemp("uneven"), np.random.default_rng(0)
    write_model(step_knee(), folder / "knee.json")
    values = np.column_stack([random.integers(60, 90, 2400), random.uniform(3, 4.5, 2400).round(1)])
    risks, lines = Predictor(step_knee()).predict(values), []
    for row, ((age, albumin), risk) in enumerate(zip(values, risks, strict=True)):
        sex, language = "FM"[row % 2], "rare" if row < 3 else HOSTILE if row < 30 else "en"
        y = random.random() < (risk if sex == "F" else risks.mean())
        lines.append(f"mrn-{row},{age},{albumin},{sex},{language},{y}")
    header = "patient,age_years,albumin,sex,language,delirium"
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
