"""The risk card with the knee model, with several models, and with one that only ranks."""

import json

import pytest
from msgspec.structs import replace

from cds_service.models.spec import Linear, Term, Variable
from tests.support import charts as c
from tests.support.assessing import assess
from tests.support.ehr import result_of
from tests.support.models import assessor_with, knee_model, licensed_model, step_knee

KNEE = "total knee replacement"


def found(models, *more, age=72, albumin=4.2, morse=15):
    chart = [c.patient(age), c.hypertension(), c.order(KNEE), c.drug("Ramipril 5 MG Oral Tablet")]
    chart += [c.stated("albumin", albumin, unit="g/dL")] if albumin else []
    chart += [c.observation((c.LOINC, "59460-6"), morse)] if morse else []
    return assess(*chart, *more, assessor=assessor_with(*models))


def card(*arguments, **options):
    (shown,) = found(*arguments, **options)["cards"]
    return shown


def orders(shown):
    return {suggestion["label"] for suggestion in shown["suggestions"]}


def medium(**options):
    """The bundle without a percentage."""
    return orders(card([], **options))


def test_a_low_knee_risk():
    shown = card([knee_model()], age=66)
    assert shown["summary"] == "Low delirium risk after knee replacement, about 4%"
    assert orders(shown) < medium()
    assert "fall-risk cut-off is this service's own" in shown["detail"]


def test_above_its_threshold_the_knee_model_sets_the_medium_bundle():
    shown = card([knee_model()], age=74, morse=55)
    assert result_of(shown)["band"] == "low" and result_of(shown)["probability"] > 0.085
    assert orders(shown) == medium()
    assert shown["summary"].endswith("about 9%; but above the model's own threshold")


def test_an_open_knee_risk_leads_with_its_range_and_questions():
    shown = card([knee_model()], age=86, albumin=None, morse=None)
    assert result_of(shown)["band"] == "undetermined" and "about" not in shown["summary"]
    assert shown["summary"].endswith("to narrow it, find out albumin and Morse fall score")


def test_the_knee_model_does_not_talk_dementia_down():
    shown = card([knee_model()], c.condition(c.ALZHEIMER), age=66)
    assert shown["summary"] == "High delirium risk after knee replacement: dementia"
    assert "does not allow for dementia" in shown["detail"]


def test_the_first_model_leads_and_the_highest_bundle_wins():
    frail = [
        c.stated(k, v) for k, v in {"surgery_minutes": 300, "frailty": 7, "asa_class": 4}.items()
    ]
    first, second = (
        card(models, *frail)
        for models in ([knee_model(), "surge-ahead"], ["surge-ahead", knee_model()])
    )
    assert [result_of(shown)["band"] for shown in (first, second)] == ["low", "very-high"]
    assert orders(first) == orders(second) == orders(card(["surge-ahead"], *frail))
    assert "Low" not in first["summary"]
    assert "; but the SURGE-Ahead model gives about" in first["summary"]
    assert "**Other models:** Knee arthroplasty gives about" in second["detail"]


def test_each_model_that_does_not_apply_is_named():
    detail = card(["surge-ahead", step_knee()], c.condition(c.PARKINSON), age=45)["detail"]
    assert "the SURGE-Ahead model is for ages 70 and over; the Knee arthroplasty" in detail


def test_licensed_weights_ask_for_their_inputs_but_not_for_crp(tmp_path):
    shown = card([licensed_model(tmp_path)], age=86)
    assert result_of(shown)["ask"] == ["asa_class", "bmi"]
    assert "**Why:** age 86." in shown["detail"]


def test_an_absence_is_never_given_as_a_reason():
    scorer = Linear(-1, (Term("cognitive_impairment", -1, mean=0.5),))
    model = replace(step_knee(), inputs=(Variable("cognitive_impairment", 0),), scorer=scorer)
    shown = card([model])
    assert result_of(shown)["contributions"] == {"cognitive_impairment": 0.5}
    assert "cognitive impairment" not in shown["summary"] + shown["detail"]


@pytest.mark.parametrize(
    ("age", "albumin", "summary"),
    [
        (
            80,
            3.0,
            "Delirium risk after knee replacement ranks above 9 in 10 of this site's patients",
        ),
        (70, 4.2, "Raised delirium risk after knee replacement: age 70"),
        (55, 4.2, "Delirium prevention is advised after knee replacement"),
    ],
)
def test_a_model_that_only_ranks_gives_no_figure_and_takes_nothing_away(age, albumin, summary):
    everything = found([step_knee(label_method="icd")], age=age, albumin=albumin)
    (shown,), (entry,) = everything["cards"], everything["models"]
    assert shown["summary"] == summary and "%" not in json.dumps(shown)
    assert [entry[key] for key in ("probability", "range", "band")] == [None] * 3
    assert result_of(shown).keys() == {"id", "rank", "contributions"}
    assert orders(shown) == medium(albumin=albumin)


def test_a_rank_does_not_hide_another_models_risk():
    shown = card([step_knee(label_method="icd"), "surge-ahead"])
    assert "the SURGE-Ahead model gives" in shown["summary"]
    assert orders(shown) == orders(card(["surge-ahead"])) > medium()
