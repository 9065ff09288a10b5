"""What the screen says, and what becomes of an answer."""

import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from click.testing import CliRunner

from cds_service.advice.interview import Interview
from cds_service.advice.questions import CANNOT_ASSESS
from cds_service.assess import Assessor
from cds_service.cli import main
from cds_service.config import Config
from cds_service.errors import BadInput
from cds_service.features.registry import FEATURES
from cds_service.shipped import MAPPINGS
from cds_service.store.answers import answers_of
from cds_service.store.schema import PatientKey
from cds_service.web.demo.fixtures import tour
from tests.servers.uploads import fixture_chart
from tests.support import charts as c
from tests.support.ehr import ISSUER, result_of
from tests.web.app.clinic import FIT, FRAIL, clinic_in, routine


def history(clinic):
    return answers_of(clinic.service.keeper.database, PatientKey(ISSUER, clinic.ehr.base, "p1"))


@pytest.fixture(scope="module")
def shared_clinic(tmp_path_factory):
    """For tests that save nothing."""
    with clinic_in(tmp_path_factory.mktemp("clinic")) as clinic:
        yield clinic


@pytest.fixture
def visit_of(shared_clinic):
    def visit(chart):
        shared_clinic.ehr.chart = chart
        return shared_clinic.visit(patient=chart[0]["id"])

    return visit


def test_answers_narrow_the_range_without_the_ehr_and_reach_the_next_card(open_clinic, store):
    clinic = open_clinic(store=store)
    card = clinic.risk()
    visit = clinic.visit(card)
    assert visit.text("headline") == card["summary"]
    assert visit.form["shown"] == result_of(card)["ask"]
    assert "Not settled" in visit.text("status") and not visit.text("people")
    del clinic.ehr.seen[:]
    visit.do("view", **FRAIL)
    assert "Settled: the whole range is at or above 20%" in visit.text("status")
    assert result_of(clinic.risk())["band"] == "undetermined"
    assert "Saved" in visit.do("save").said
    assert clinic.ehr.seen == []
    settled = clinic.risk()
    assert settled["summary"] == visit.text("headline")
    figure = re.search(r"about (\d+)%", settled["summary"])[1]
    assert f"About {figure} in 100 people like this" in visit.text("people")
    assert f"About {figure} in 100 people like you" in visit.do("handout").text()
    assert "Answered by Demo Clinician, " in clinic.visit().text("row-frailty")


@pytest.mark.parametrize("name", tour())
def test_the_snapshot_gives_what_the_card_gives(visit_of, shared_clinic, name):
    chart = fixture_chart(name)
    chart.append(c.order(c.HIP, subject={"reference": f"Patient/{chart[0]['id']}"}))
    visit, cards = visit_of(chart), shared_clinic.cards()
    card = cards.get("deliriumPresent") or cards.get("deliriumRisk")
    expected = card["summary"] if card else "No delirium risk estimate for this patient"
    assert visit.text("headline") == expected
    for suggestion in card.get("suggestions", ()) if card else ():
        assert f"{suggestion['label']}." in visit.text("plan")


@pytest.mark.parametrize(
    "chart",
    [
        routine(c.condition(c.PARKINSON), *c.fit()),
        routine(c.condition(c.DELIRIUM, "resolved"), *c.fit()),
        routine(c.observation(c.CAM, "positive"), *c.fit()),
        routine(*c.fit(), age=66),
        routine(operation=False),
    ],
    ids=["parkinsonism", "earlier delirium", "delirium now", "too young", "no operation"],
)
def test_no_percentage_and_no_low_where_the_card_gives_none(visit_of, chart):
    visit = visit_of(chart)
    for text in (visit.text(), visit.do("handout").text()):
        assert not re.search(r"\d%|in 100|\blow\b(?! oxygen)", text, re.I), text


def test_open_dementia_gives_a_range_and_no_single_figure(visit_of):
    visit = visit_of(routine(c.drug("Donepezil 10 mg tablet"))).do("view", **FRAIL)
    assert "Settled" in visit.text("status") and "dementia" in visit.form["shown"]
    assert not re.search(r"about \d", visit.text(), re.I)
    assert visit.do("view", dementia="1").text("people")


def test_an_unread_list_is_named_and_gives_no_number_to_the_patient(clinic):
    damaged = c.procedure("Colonoscopy", performedPeriod=7)
    clinic.ehr.chart = routine(damaged, *c.fit())
    visit = clinic.visit()
    assert "the procedures (an entry is malformed). The risk may be higher" in visit.text("result")
    assert "may be higher" in visit.text("note") and not visit.text("people")
    assert "cannot put a number" in visit.do("handout").text()


def test_every_input_can_be_answered(visit_of):
    visit = visit_of(routine())
    questions = Interview(Assessor(Config()).terms).questions
    for name in FEATURES:
        question = questions[name]
        highest = question.number(question.measure.highest)
        for typed, shown in ((highest, question.show(question.measure.highest)), ("", "")):
            visit.form["typed"] = {}
            row = visit.do("view", **{name: typed or CANNOT_ASSESS}).text(f"row-{name}")
            assert row.startswith(f"{question.label} {shown}".strip()) and "Your answer" in row


@pytest.mark.parametrize("typed", ["-5", "0", "961", "1e2", "nan", "2 h", "١٢٠", "<b>", "1,200"])
def test_an_impossible_value_is_named_beside_its_field(visit_of, typed):
    visit = visit_of(routine()).do("view", surgery_minutes=typed, asa_class="3")
    assert visit.text("error-surgery_minutes") == "Enter a number from 1 to 960 min."
    assert visit.form["typed"] == {"surgery_minutes": typed, "asa_class": "3"}
    assert visit.text("row-asa_class").startswith("ASA class 3")


def test_any_answers_in_any_order_give_a_page(visit_of):
    random = Random(1)
    visit = visit_of(routine(c.drug(c.LORAZEPAM)))
    headlines = set()
    for _ in range(200):
        name = random.choice([*visit.form["shown"], *FEATURES, *["delirium_now", "age_months"] * 3])
        visit.form["editing"] = name
        visit.do("view", **{name: random.choice(["0", "1", "3", "85", CANNOT_ASSESS])})
        headlines.add(visit.text("headline").split()[0])
        if random.random() < 0.1:
            expected = "Mend the marked" if 'class="error"' in visit.html else "What is delirium?"
            assert expected in visit.post("handout").text
            visit.form["typed"] = {}
    assert headlines >= {"Possible", "High", "Delirium", "No"}


def test_saving_keeps_the_possible_answers(clinic):
    visit = clinic.visit().do("save", frailty="2.5", albumin="3,4")
    assert "Not saved: Clinical Frailty Scale" in visit.said
    assert [(a.input, a.value) for a in history(clinic)] == [("albumin", "3.4")]
    assert visit.form["typed"] == {"frailty": "2.5"}


def test_cannot_assess_is_not_asked_again(clinic):
    clinic.visit().do("save", moca_memory=CANNOT_ASSESS)
    assert "moca_memory" not in [*result_of(clinic.risk())["ask"], *clinic.visit().form["shown"]]


def test_an_answered_question_keeps_its_place(visit_of):
    visit = visit_of(routine())
    order = visit.form["shown"]
    assert visit.do("view", **{order[2]: "1"}).form["shown"] == order


def test_a_chart_value_is_corrected_and_the_correction_taken_back(open_clinic, store, tmp_path):
    clinic = open_clinic(store=store)
    clinic.ehr.chart = routine(c.condition((*c.ALZHEIMER, "Alzheimer's disease"), id="c1"))
    visit, before = clinic.visit(), clinic.risk()["summary"]
    assert re.search(r"Yes Alzheimer's disease, \d+ \w+ \d{4} Condition/c1", visit.text("inputs"))
    assert "The chart has: Yes" in visit.do("save", dementia="0").text("row-dementia")
    card = clinic.risk()
    assert "dementia" in before and "dementia" not in card["summary"]
    visit.take_back("dementia").do("save")
    assert clinic.risk()["summary"] == before

    (tmp_path / "site.toml").write_text(f"store = {json.dumps(store)}")
    done = CliRunner().invoke(main, ["explain", card["uuid"], f"--config={tmp_path}/site.toml"])
    (entry,) = json.loads(done.output)
    given, taken = entry["answers"]
    assert entry["findings"]["features"]["dementia"]["evidence"] == [f"Observation/{given['id']}"]
    assert (given["user_id"], given["value"]) == ("Practitioner/demo", "0")
    assert (taken["value"], taken["replaces"]) == ("taken-back", given["id"])


def test_a_mistaken_delirium_leaves_no_history(clinic):
    clinic.visit().do("save", delirium_now="1")
    clinic.visit(clinic.cards()["deliriumPresent"]).do("save", delirium_now="0")
    assert "earlier delirium" not in clinic.risk()["detail"]


def test_the_page_says_when_the_chart_outweighs_an_answer(clinic):
    card = clinic.risk([c.draft_order(c.HIP), c.draft_drug(c.LORAZEPAM)])
    row = clinic.visit(card).do("view", benzodiazepine="0").text("row-benzodiazepine")
    assert row.startswith("Benzodiazepine Yes") and "“No” is not used" in row


def test_a_wrong_operating_time_can_be_corrected_afterwards(clinic):
    period = {"start": c.ago(hours=12), "end": c.ago(hours=3)}
    clinic.ehr.chart = routine(c.procedure(c.HIP, performedPeriod=period), operation=False)
    row = clinic.visit().do("view", surgery_minutes="90").text("row-surgery_minutes")
    assert row.startswith("Operating time 90 min") and "The chart has: 540 min" in row


def test_saving_again_or_at_once_adds_nothing(open_clinic, store):
    clinic = open_clinic(store=store)
    visit = clinic.visit()
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: visit.post("save", typed=FRAIL), range(4)))
    assert [reply.status_code for reply in replies] == [200] * 4
    assert "nothing new" in clinic.visit().do("save", **FRAIL).said
    assert len(history(clinic)) == len(FRAIL)


def test_a_later_finding_leaves_the_earlier_one_standing(clinic, monkeypatch):
    earlier = time.time() - 40 * 86400
    visit = clinic.visit()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: earlier)
        visit.do("save", frailty="3", depression="1")
    assert not visit.do("save", frailty="6").text("row-depression")
    assert "3 of 9" in visit.take_back("frailty").do("save").text("row-frailty")


@pytest.mark.parametrize("names_the_card", [True, False])
def test_answers_about_a_draft_hold_for_its_order_and_no_other(clinic, names_the_card):
    clinic.ehr.chart = routine(operation=False)
    card = clinic.risk([c.draft_order(c.HIP)])
    visit = clinic.visit(card if names_the_card else None)
    assert "Hip replacement, order not yet signed" in visit.text()
    visit.do("save", bypass="0", **FIT)
    clinic.ehr.chart = routine()
    assert clinic.risk()["summary"] == visit.text("headline")
    clinic.ehr.chart = routine(c.order("Coronary artery bypass graft"), operation=False)
    result = result_of(clinic.risk())
    assert result["contributions"]["bypass"] > 0
    assert {"surgery_minutes", "asa_class"} <= {*result["ask"]} and "frailty" not in result["ask"]


def test_a_draft_is_not_shown_from_another_card_or_to_another_user(clinic):
    clinic.risk([c.draft_order("Colectomy")])
    for visit in (clinic.visit(clinic.risk()), clinic.visit(user="Practitioner/other")):
        assert "hip replacement" in visit.text("headline")


def test_unsaved_answers_do_not_pass_to_another_operation(clinic):
    visit = clinic.visit().do("view", **FIT)
    clinic.ehr.chart = routine(c.order("Colectomy"), operation=False)
    assert "operation has changed" in visit.do("reread").said
    assert visit.form["typed"].keys() == {"moca_memory", "frailty"}


def test_what_if_is_the_model_on_the_changed_input(clinic):
    clinic.ehr.chart = routine(c.drug(c.LORAZEPAM))
    visit = clinic.visit().do("view", **FRAIL)
    shown = visit.text("what-if")
    assert "association, not what the change would bring" in shown
    for label, change in (
        ("seizures.", {"benzodiazepine": "0"}),
        ("180 min", {"surgery_minutes": "180"}),
    ):
        visit.form["typed"] = FRAIL | change
        figure = re.search(r"about \d+%", visit.do("view").text("headline"))[0]
        assert f"{label} {figure}" in shown


def test_without_the_store_the_card_comes_and_says_so(open_clinic, postgres):
    clinic = open_clinic(store=postgres.new_database())
    visit = clinic.visit().do("save", **FRAIL)
    with postgres.stopped():
        card, reply = clinic.risk(), visit.post("save", typed={"recent_fall": "1"})
    assert card["detail"].startswith("**Could not be read:** the saved answers")
    assert reply.status_code == 503 and "cannot be read or saved" in reply.text
    assert 'lost="answers"} 1.0' in clinic.service.metrics.text().decode()
    assert result_of(clinic.risk())["band"] == "high"


def test_the_handout_is_tailored(visit_of):
    plain = visit_of(routine()).do("handout").text()
    assert "Eat and drink regularly" in plain and "do not know your own chance" in plain
    tailored = visit_of(routine(c.condition("Heart failure"))).do("handout").text()
    assert "Eat and drink regularly" not in tailored and "how much you should drink" in tailored


def test_a_model_with_other_inputs_needs_no_change_to_the_app(open_clinic, tmp_path):
    model = json.loads((MAPPINGS.parent / "cds_service/models/surge-ahead.json").read_text())
    unknown = {"mean": 3.8, "sd": 0.5, "lowest": 1, "highest": 6, "step": 0.1}
    albumin = {"name": "albumin", "default": 3.8, "unknown": unknown}
    age = {"name": "age_years", "default": 75}
    model["scorer"]["terms"] = [
        {"input": "albumin", "weight": -2, "mean": 3.8},
        {"input": "age_years", "weight": 0.05, "mean": 75},
    ]
    age["unknown"] = {"mean": 75, "sd": 5, "lowest": 70, "highest": 100}
    (folder := tmp_path / "models").mkdir()
    (folder / "local.json").write_text(
        json.dumps(model | {"id": "local", "inputs": [albumin, age]})
    )
    visit = open_clinic(settings={"models_dir": str(folder), "models": ("local",)}).visit()
    assert visit.form["shown"] == ["albumin"] and not visit.text("row-age_months")
    assert "Albumin: 2.5 g/dL" in visit.do("view", albumin="2.5").text("why")


@pytest.mark.parametrize(
    ("table", "old", "new", "cause"),
    [
        ("questions", "frailty,", "frailtee,", "row 17: unknown input 'frailtee'"),
        ("questions", "bmi,BMI,", "crp,BMI,", "no row for bmi"),
        ("what-ifs", "0.75", "-1", "times must be"),
        ("handout", ",renal,", ",kidney,", "unknown when 'kidney'"),
    ],
)
def test_a_bad_table_stops_the_start(open_clinic, tmp_path, table, old, new, cause):
    path = tmp_path / f"{table}.csv"
    shutil.copy(MAPPINGS / path.name, path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(BadInput, match=cause):
        open_clinic(settings={"tables_dir": str(tmp_path)})
