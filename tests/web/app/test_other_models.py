"""The app with the knee model, licensed weights, several models, and one that only ranks."""

import json

import pytest
from playwright.sync_api import expect

from tests.support import axe
from tests.support import charts as c
from tests.support.ehr import result_of
from tests.support.models import install, knee_model, licensed_model, step_knee
from tests.web.app.clinic import FRAIL


@pytest.fixture
def clinic_with(open_clinic, tmp_path):
    def opened(*models, age=86):
        folder = install(tmp_path / "models", *(m for m in models if not isinstance(m, str)))
        names = tuple(getattr(model, "id", model) for model in models)
        clinic = open_clinic(settings={"models_dir": folder, "models": names})
        clinic.ehr.chart = [
            c.patient(age, name=[{"text": "Pat Fictional"}]),
            c.hypertension(),
            c.drug("Zolpidem 5 MG Oral Tablet"),
            c.order("Total knee replacement", occurrenceDateTime=c.ahead(5)),
        ]
        return clinic

    return opened


def written(clinic):
    (assessment,) = clinic.ehr.written("RiskAssessment")
    return assessment


def test_the_knee_model_from_an_open_card_to_the_chart(page, clinic_with):
    clinic = clinic_with(knee_model())
    card = clinic.risk()
    assert (result_of(card)["band"], result_of(card)["ask"][0]) == ("undetermined", "fall_risk")
    page.goto(clinic.launch_url(card))
    expect(page.locator("#status")).to_contain_text("Not settled")
    page.locator("#fall_risk-1").click()
    expect(page.locator("#row-fall_risk")).to_contain_text("Your answer")
    page.locator("#albumin").fill("3.1")
    page.locator("#albumin").press("Enter")
    expect(page.locator("#status")).to_contain_text("no question is left")
    expect(page.locator("#why")).to_contain_text("High fall risk: Yes")
    expect(page.locator("#what-if")).to_contain_text("Without sedatives")
    assert axe.violations(page) == []
    page.locator("#write").click()
    expect(page.locator("#messages")).to_contain_text("Written to the chart")
    card, assessment = clinic.risk(), written(clinic)
    assert card["summary"] == page.locator("#headline").inner_text()
    assert assessment["method"]["text"] == "Knee arthroplasty 2022"
    figure = assessment["prediction"][0]["probabilityDecimal"]
    assert figure == round(100 * result_of(card)["probability"]) >= 20


def test_a_typed_crp_brings_in_the_other_variant(clinic_with, tmp_path):
    visit = clinic_with(licensed_model(tmp_path)).visit()
    assert visit.form["shown"] == ["asa_class", "bmi"] and visit.text("row-crp")
    before = visit.do("view", asa_class="3", bmi="22").text("headline")
    assert "CRP: 12 mg/dL" in visit.do("view", crp="12").text("why")
    assert visit.text("headline") != before


def test_a_second_models_questions_are_asked_and_its_higher_risk_is_kept(clinic_with):
    clinic = clinic_with(knee_model(), "surge-ahead", age=70)
    visit = clinic.visit()
    assert visit.form["shown"][:3] == ["fall_risk", "albumin", "surgery_minutes"]
    assert visit.text("row-age_months") and not visit.text("row-age_years")
    visit.do("write", **FRAIL, fall_risk="0", albumin="4.2")
    assert "The plan follows the SURGE-Ahead model" in visit.text("status")
    assert not visit.text("people") and "SURGE-Ahead gives" in visit.text("note")
    (prediction,) = written(clinic)["prediction"]
    assert prediction["qualitativeRisk"]["coding"][0]["code"] == "high"
    assert not {"probabilityDecimal", "probabilityRange"} & prediction.keys()


def test_a_model_that_only_ranks_gives_no_figure_anywhere(clinic_with):
    clinic = clinic_with(step_knee(label_method="kim"))
    visit = clinic.visit()
    assert visit.form["shown"] == ["albumin"]
    page = visit.do("write", albumin="3").text()
    assert "ranks above 9 in 10" in visit.text("status") and "Albumin: 3 g/dL" in visit.text("why")
    assert "%" not in page + json.dumps(written(clinic))
    assert written(clinic)["prediction"][0].keys() == {"outcome", "rationale"}
    assert "We cannot put a number" in visit.do("handout").text()


def test_the_bar_is_not_settled_on_part_of_a_chart_whichever_model_is_higher(clinic_with):
    clinic = clinic_with(step_knee(), "surge-ahead", age=70)
    answers = FRAIL | {"albumin": "4.2"}
    assert "Settled" in clinic.visit().do("view", **answers).text("brief")
    clinic.ehr.chart.append(c.procedure("Colonoscopy", performedPeriod=7))
    visit = clinic.visit().do("view", **answers)
    assert "The plan follows" in visit.text("status") and "Not settled" in visit.text("brief")
