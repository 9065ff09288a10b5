"""An answer outweighs only what the clinician had before them."""

import time

import pytest
from werkzeug.wrappers import Response

from cds_service.advice.questions import CANNOT_ASSESS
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
    "delirium dated yesterday": (
        "delirium_now",
        c.condition(c.DELIRIUM, recordedDate=c.ago(1)[:10]),
    ),
    "delirium that began yesterday": (
        "delirium_now",
        c.condition(c.DELIRIUM, recordedDate=None, onsetDateTime=c.ago(1)[:10]),
    ),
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


def shown(clinic, name):
    """In a new visit, which assesses the chart and the saved answers as a card does."""
    visit = clinic.visit()
    visit.form["editing"] = name
    return visit.do("view").text(f"row-{name}")


def days_ago(monkeypatch, days, act):
    then = time.time() - days * 86400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: then)
        act()


def scale(score, **fields):
    return c.observation("Clinical Frailty Scale", score, **fields)


def booked(minutes):
    period = {"start": c.ahead(5), "end": c.ahead(5, minutes=minutes)}
    return c.order(c.HIP, id="o1", occurrencePeriod=period)


def sedative(name):
    return c.drug(f"{name} 10 mg tablet", authoredOn=TODAY)


DOUBT = c.condition(c.ALZHEIMER, verification="provisional")
NAMELESS = c.drug(None, medicationReference={"reference": "Medication/absent"})
# The input, its answer, the records before and after, and what the input then is.
CHANGES = {
    "a result corrected in place": ("frailty", "2", [scale(3, id="s")], [scale(7, id="s")], "7"),
    "a result entered late": ("frailty", "2", [], [scale(7, when=c.ago(3))], "7"),
    "a milder one entered late": ("frailty", "7", [], [scale(2, when=c.ago(minutes=30))], "7"),
    "a low result entered late": (
        "albumin",
        "4",
        [],
        [c.observation((c.LOINC, "1751-7"), 2.4, "g/dL", c.ago(2))],
        "2.4",
    ),
    "a longer booking": ("surgery_minutes", "60", [booked(90)], [booked(300)], "300"),
    "another sedative": (
        "sedative_count",
        "0",
        [sedative("Zolpidem")],
        [sedative("Zaleplon")],
        "1",
    ),
    "a sedative in a part-read list": (
        "sedative_count",
        "0",
        [NAMELESS],
        [NAMELESS, sedative("Zolpidem")],
        "Unknown",
    ),
    "one more drug in a short list": (
        "medication_count",
        "12",
        [],
        [c.drug("Amlodipine 5 mg tablet", authoredOn=c.ahead(minutes=4))],
        "12",
    ),
    "a creatinine without a weight": (
        "creatinine_clearance",
        "90",
        [],
        [c.observation(c.CREATININE, 4.1, "mg/dL")],
        "Unknown",
    ),
    "a drug beside a doubt": ("dementia", "0", [DOUBT], [DOUBT, c.drug("Donepezil")], "Unknown"),
    "a diagnosis timed just before": (
        "delirium_now",
        "0",
        [],
        [c.condition(c.DELIRIUM, recordedDate=c.ago(minutes=10))],
        "Yes",
    ),
    "a screen that is not understood": (
        "delirium_now",
        "0",
        [],
        [c.observation(c.CAM, "see note")],
        "Unknown",
    ),
    "cannot assess": ("frailty", CANNOT_ASSESS, [scale(7, id="s")], [scale(7, id="s")], "7"),
}


@pytest.mark.parametrize(
    ("name", "answer", "before", "after", "then"), CHANGES.values(), ids=CHANGES
)
def test_the_graver_of_an_answer_and_news_counts(clinic, name, answer, before, after, then):
    clinic.ehr.chart = routine(*before, operation=name != "surgery_minutes")
    row = clinic.visit().do("save", **{name: answer}).text(f"row-{name}")
    assert ("is not used" in row) == (answer == CANNOT_ASSESS)
    clinic.ehr.chart = routine(*after, operation=name != "surgery_minutes")
    label = clinic.service.interview.questions[name].label
    assert shown(clinic, name).startswith(f"{label} {then}")


@pytest.mark.parametrize(("tested", "is_asked"), [(1, True), (59.9, False)])
def test_subscores_yield_to_a_low_total_of_a_later_day(clinic, monkeypatch, tested, is_asked):
    visit = clinic.visit()
    days_ago(monkeypatch, 60, lambda: visit.do("save", moca_memory="5"))
    clinic.ehr.chart = routine(c.observation((c.LOINC, "72172-0"), 14, when=c.ago(tested)))
    assert ("moca_memory" in result_of(clinic.risk())["ask"]) == is_asked
    clinic.visit().do("save", moca_memory="1")
    assert "moca_memory" not in result_of(clinic.risk())["ask"]


def test_a_no_against_a_diagnosis_of_delirium_is_named(clinic):
    clinic.ehr.chart = routine(c.condition(c.DELIRIUM, recordedDate=c.ago(hours=5)))
    clinic.visit().do("save", delirium_now="0")
    assert "answered no:** delirium" in clinic.risk()["detail"]


@pytest.mark.parametrize(("hours", "user"), [(18, {}), (0.1, {"user": "Practitioner/other"})])
def test_a_lucid_spell_does_not_erase_delirium(clinic, monkeypatch, hours, user):
    visit = clinic.visit()
    days_ago(monkeypatch, hours / 24, lambda: visit.do("save", delirium_now="1"))
    visit.do("write")
    clinic.visit(**user).do("write", delirium_now="0", **FIT)
    assert "deliriumPresent" in clinic.cards()
    assert {copy["status"] for copy in clinic.ehr.written("Observation")} == {"final"}


def test_delirium_after_the_operation_is_not_put_before_it(clinic, monkeypatch):
    clinic.ehr.chart = routine(c.procedure(c.HIP, performedDateTime=c.ago(4)), operation=False)
    visit = clinic.visit()
    days_ago(monkeypatch, 2, lambda: visit.do("save", delirium_now="1"))
    card = clinic.risk()
    assert "earlier delirium" in card["summary"] and "just before" not in card["detail"]


@pytest.mark.parametrize(
    ("planned", "done", "holds"),
    [
        ("Laparoscopic colectomy", "Open colectomy", False),
        ("Colectomy", "Emergency colectomy", False),
        ("Colectomy", "Open colectomy", True),
        ("Laparoscopic colectomy", "Colectomy", True),
    ],
)
def test_answers_pass_only_to_the_procedure_that_was_planned(clinic, planned, done, holds):
    clinic.ehr.chart = routine(c.order(planned), operation=False)
    clinic.visit().do("save", **FIT)
    clinic.ehr.chart = routine(c.procedure(done, performedDateTime=c.ago(0)), operation=False)
    assert ("asa_class" not in result_of(clinic.risk())["ask"]) == holds


def test_unsaved_answers_do_not_pass_to_an_operation_done_another_way(clinic):
    clinic.ehr.chart = routine(c.order("Laparoscopic colectomy"), operation=False)
    visit = clinic.visit().do("view", **FIT)
    clinic.ehr.chart = routine(c.order("Open colectomy", priority="stat"), operation=False)
    assert "dropped" in visit.do("reread").said
    assert visit.form["typed"].keys() == {"moca_memory", "frailty"}


@pytest.mark.parametrize("reopened", [False, True])
def test_an_unsaved_no_does_not_outweigh_a_chart_that_is_read_later(clinic, reopened):
    visit = clinic.visit().do("view", delirium_now="0", **FIT)
    clinic.ehr.chart.append(c.observation(c.CAM, "positive", when=c.ago(minutes=1)))
    if reopened:
        visit.secret = clinic.visit().secret
    assert "Delirium now" in visit.do("view" if reopened else "reread").said
    assert visit.form["typed"] == FIT
    visit.do("save")
    assert "deliriumPresent" in clinic.cards()


def test_an_answer_that_the_chart_outweighs_is_not_written(clinic):
    visit = clinic.visit().do("save", dementia="0", frailty="2")
    clinic.ehr.chart.append(c.condition(c.ALZHEIMER))
    visit.do("reread").do("write")
    assert [o["code"]["coding"][0]["code"] for o in clinic.ehr.written("Observation")] == [
        "frailty"
    ]


def test_no_risk_is_written_that_leaves_out_what_was_typed(clinic):
    clinic.ehr.chart = routine(*c.fit())
    visit = clinic.visit().do("write", surgery_minutes="6 h")
    assert "Not written" in visit.said and clinic.ehr.written("RiskAssessment") == []


def test_a_low_risk_from_part_of_a_chart_is_written_only_with_its_warning(clinic):
    visit = clinic.visit().do("view", **FIT)
    clinic.ehr.intercept = lambda r: Response(status=403) if "/Procedure" in r.path else None
    assert "Not written" in visit.do("write").said
    visit.do("write")
    (written,) = clinic.ehr.written("RiskAssessment")
    assert "may be higher" in written["prediction"][0]["rationale"]
