"""An answer outweighs only what the clinician had before them."""

import pytest
from werkzeug.wrappers import Response

from cds_service.store import drafts
from tests.support import charts as c
from tests.support.ehr import result_of
from tests.web.app.clinic import FIT, routine

TODAY = c.ago(0)[:10]
LATER = {
    "dementia dated today": ("dementia", c.condition(c.ALZHEIMER, recordedDate=TODAY)),
    "dementia undated": ("dementia", c.condition(c.ALZHEIMER, recordedDate=None)),
    "dementia with an old onset": (
        "dementia",
        c.condition(c.ALZHEIMER, recordedDate=None, onsetDateTime=c.ago(400)),
    ),
    "a fracture": ("hip_fracture", c.condition("Fracture of neck of femur", recordedDate=TODAY)),
    "delirium": ("delirium_now", c.condition(c.DELIRIUM, recordedDate=TODAY)),
    "a back-timed screen": (
        "delirium_now",
        c.observation(c.CAM, "positive", when=c.ago(minutes=20)),
    ),
}


def summaries(cards):
    return [card["summary"] for card in cards.values()]


@pytest.mark.parametrize("arrives", ["before saving", "after saving"])
@pytest.mark.parametrize(("name", "record"), LATER.values(), ids=LATER)
def test_a_no_yields_to_what_the_clinician_did_not_see(clinic, name, record, arrives):
    clinic.ehr.chart = routine(record, *c.fit())
    unanswered = summaries(clinic.cards())
    clinic.ehr.chart = routine(*c.fit())
    visit = clinic.visit().do("view", **{name: "0"})
    if arrives == "after saving":
        visit.do("save")
    assert summaries(clinic.cards()) != unanswered
    clinic.ehr.chart = routine(record, *c.fit())
    visit.do("save")
    assert summaries(clinic.cards()) == unanswered


def test_a_no_yields_to_the_order_being_signed(clinic):
    clinic.visit().do("save", hip_fracture="0", **FIT)
    assert clinic.risk([c.draft_order("Hip fracture repair")])["summary"].startswith("High")


def test_a_no_yields_when_the_same_record_is_confirmed(clinic):
    doubt = c.condition(c.ALZHEIMER, id="c9", verificationStatus={"text": "provisional"})
    clinic.ehr.chart = routine(doubt)
    clinic.visit().do("save", dementia="0")
    assert result_of(clinic.risk())["contributions"]["dementia"] <= 0
    clinic.ehr.chart = routine(c.condition(c.ALZHEIMER, id="c9"))
    assert result_of(clinic.risk())["contributions"]["dementia"] > 0


def test_a_score_yields_to_another_that_was_not_seen(clinic):
    clinic.visit().do("save", **FIT)
    fit = result_of(clinic.risk())["contributions"]["frailty"]
    clinic.ehr.chart = routine(c.observation("Clinical Frailty Scale", 7, when=c.ago(hours=1)))
    assert result_of(clinic.risk())["contributions"]["frailty"] > fit


def test_the_card_and_the_note_name_a_no_against_the_chart(clinic):
    clinic.ehr.chart = routine(c.condition(c.PARKINSON, recordedDate=TODAY), *c.fit())
    visit = clinic.visit().do("save", parkinsonism="0")
    assert "answered no:** parkinsonism" in clinic.risk()["detail"]
    assert "answered no: parkinsonism" in visit.text("note")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (c.draft_order("Laparoscopic colectomy"), c.draft_order("Open colectomy")),
        (c.draft_order("Colectomy"), c.draft_order("Colectomy", priority="stat")),
        (c.draft_order("Off-pump CABG"), c.draft_order("On-pump CABG")),
    ],
)
def test_answers_do_not_pass_to_an_operation_done_another_way(clinic, first, second):
    clinic.ehr.chart = routine(operation=False)
    clinic.visit(clinic.risk([first])).do("save", **FIT)
    assert "surgery_minutes" not in result_of(clinic.risk([first]))["ask"]
    assert "surgery_minutes" in result_of(clinic.risk([second]))["ask"]


def test_the_page_says_when_the_card_s_draft_has_gone(clinic, monkeypatch):
    warning, draft = "no longer held here", c.draft_order("Colectomy")
    assert warning not in clinic.visit(clinic.risk([draft])).text("result")
    monkeypatch.setattr(drafts, "KEPT_FOR", 0)
    assert warning in clinic.visit(clinic.risk([draft])).text("result")
    assert warning not in clinic.visit(clinic.risk()).text("result")


def test_a_kept_draft_does_not_name_the_patient(clinic):
    subject = c.SUBJECT | {"display": "Pat Fictional"}
    card = clinic.risk([c.draft_order("Colectomy", subject=subject)])
    database = clinic.service.keeper.database
    key, _ = drafts.origin_of(database, card["uuid"])
    kept = drafts.behind(database, key, "", card["uuid"], 0)
    assert "Colectomy" in kept and "Fictional" not in kept


def test_a_stated_count_does_not_make_the_drug_list_whole(clinic):
    def offers_removal():
        card = clinic.cards([c.draft_drug("Temazepam 15 mg capsule")])["deliriumDrug"]
        return card["suggestions"][0]["label"].startswith("Remove")

    assert offers_removal()
    clinic.visit().do("save", medication_count="9")
    assert not offers_removal()


@pytest.mark.parametrize(
    "call", [{"fhirServer": "https://alias.example.org/fhir"}, {"claims": {"tenant": "t1"}}]
)
def test_a_call_that_cannot_reach_the_answers_says_so(clinic, call):
    assert "the saved answers" in clinic.risk(**call)["detail"]


def test_a_result_that_no_longer_holds_is_not_written(clinic):
    visit = clinic.visit().do("view", **FIT)
    clinic.ehr.chart.append(c.observation(c.CAM, "positive", when=c.ago(minutes=1)))
    assert "the chart has changed" in visit.do("write").said
    assert "delirium" in visit.text("headline") and "%" not in visit.text("headline")
    assert clinic.ehr.written("RiskAssessment") == []
    assert visit.do("write").said == "Written to the chart."


def test_low_is_not_settled_on_part_of_a_chart(clinic):
    clinic.ehr.intercept = lambda r: Response(status=403) if "/Procedure" in r.path else None
    visit = clinic.visit().do("view", **FIT)
    assert visit.text("status").startswith("Not settled: part")
    assert "Not settled" in visit.text("brief")


def test_no_handout_leaves_out_what_was_typed(clinic):
    visit = clinic.visit().do("handout", surgery_minutes="4 h")
    assert not visit.is_handout and "Mend the marked value" in visit.said
    assert visit.do("handout", surgery_minutes="240").is_handout
