"""Who is listed, who comes first, and who is overdue."""

import pytest

from cds_service.census import patient
from cds_service.store.answers import Answer, add_answers
from cds_service.store.database import Database
from cds_service.store.schema import PatientKey
from tests.census.hospital import CALENDAR, MORNING, SERVER, before, inpatient, pulse, screen
from tests.support import charts as c
from tests.support.ehr import ISSUER
from tests.support.models import daily_model


def groups(hospital):
    return [(key, entry.group) for key, entry in hospital.listed().items()]


def test_only_those_in_hospital_at_the_last_five_oclock_are_listed(hospital):
    hospital.admit(
        inpatient("in"),
        inpatient("left-since", stay=c.admission(before(3), before(hours=-1))),
        inpatient("left", stay=c.admission(before(3), before(hours=1))),
        inpatient("came-since", stay=c.admission(before(hours=-1))),
        inpatient("clinic", stay=c.admission(before(1), **{"class": {"code": "AMB"}})),
    )
    lines = hospital.census()
    assert lines.keys() == {"in", "left-since"} and lines["in"]["at"] == before()
    assert lines["in"].keys() >= {"patient", "at", "features", "models", "not_applied", "cards"}
    assert hospital.census("--at", "now").keys() == {"in", "came-since"}


def test_without_a_model_the_rules_rank_and_there_is_no_percentage(hospital):
    operation = c.order(c.HIP, occurrenceDateTime=c.ahead(2))
    hospital.admit(
        inpatient("a-young", age=40),
        inpatient("b-old"),
        inpatient("c-drug", c.drug(c.LORAZEPAM)),
        inpatient("d-alcohol", c.condition("Alcohol dependence")),
        inpatient("e-operation", operation, age=66),
        inpatient("f-dementia", c.condition(c.ALZHEIMER)),
        inpatient("g-both", c.condition(c.ALZHEIMER), operation | {"id": "o2"}),
        inpatient("h-positive", screen(True), age=30),
    )
    printed = hospital.run("census").stdout
    assert groups(hospital) == [
        ("h-positive", "delirium"),
        *((key, "high") for key in ("g-both", "f-dementia")),
        *((key, "raised") for key in ("e-operation", "d-alcohol", "c-drug", "b-old")),
        ("a-young", "other"),
    ]
    assert sorted(hospital.listed(), key=printed.index) == list(hospital.listed())
    assert "%" not in printed and "lorazepam" in printed


def test_a_model_ranks_by_risk_after_the_positive_screens(hospital):
    hospital.configure("daily_threshold = 0.2", model=daily_model())
    hospital.admit(
        inpatient("calm", pulse(70)),
        inpatient("fast", pulse(105), age=40),
        inpatient("faster", pulse(130), age=40),
        inpatient("positive", screen(True, 5), screen(False, 2)),
    )
    line = hospital.census()["faster"]
    order = [("positive", "delirium"), ("faster", "high"), ("fast", "below"), ("calm", "below")]
    assert groups(hospital) == order
    risk = hospital.listed()["faster"].daily
    assert risk.words == "about 27% in 24 h" and "Heart rate" in risk.drivers[0]
    assert line["models"][0]["probability"] == pytest.approx(0.2689, abs=1e-4)
    assert line["features"]["heart_rate.mean_24h"] == {"value": 130}
    assert line["features"]["delirium_screen.latest"]["value"] is None
    assert [card["source"]["topic"]["code"] for card in line["cards"]] == ["deliriumDaily"]


def test_a_model_that_only_ranks_gives_an_order_and_no_percentage_or_band(hospital):
    hospital.configure(model=daily_model(label_method="icd"))
    was_positive = screen(True, 5 * 24 + 1)
    hospital.admit(
        inpatient("a", pulse(70)), inpatient("b", pulse(130)), inpatient("c", was_positive)
    )
    assert "%" not in hospital.run("census").stdout
    assert groups(hospital) == [("c", "high"), ("b", "ranked"), ("a", "ranked")]
    line = hospital.census()["b"]
    assert line["models"][0]["probability"] is None and not line["cards"]


@pytest.mark.parametrize("fit", [{}, {"label_method": "icd"}], ids=["risks", "ranks"])
def test_a_model_does_not_play_down_whom_the_rules_find_high(hospital, fit):
    hospital.configure("daily_threshold = 0.2", model=daily_model(**fit))
    hospital.admit(inpatient("a", pulse(105)), inpatient("b", pulse(70), c.condition(c.ALZHEIMER)))
    hospital.run("census")
    first, _ = hospital.listed().values()
    assert (first.patient, first.group, first.daily.words) == ("b", "high", "")


def test_a_model_that_is_not_installed_is_said_to_be(hospital):
    hospital.configure('models = ["daily"]')
    hospital.admit(inpatient("a"))
    assert "daily model was not used, as it is not installed" in hospital.run("census").stderr


def test_a_positive_screen_dated_only_today_is_the_last_screen(hospital):
    today = c.observation(c.CAM, "positive", when=str(CALENDAR.day(MORNING)))
    hospital.admit(inpatient("a", screen(False, 10), today))
    found = hospital.census()["a"]["census"]
    assert (found["group"], found["screen"]) == ("delirium", "positive")
    assert found["screened"] == before(hours=5)


def test_a_patient_past_the_expected_discharge_is_listed_with_ward_and_doubt(hospital):
    where = [{"location": {"display": "East"}}]
    stay = c.admission(before(3), before(hours=10), status="in-progress", location=where)
    hospital.admit(inpatient("a", stay=stay))
    found = hospital.census()["a"]["census"]
    assert found["ward"] == "East" and "may have left" in found["reasons"][-1]


def test_an_unfit_model_is_refused_everywhere(hospital):
    hospital.configure(model=daily_model(patients_with_outcome=40))
    hospital.admit(inpatient("a"))
    assert "unfit" in hospital.run("census", status=2).stderr
    assert hospital.standing().has_failed
    assert "unfit" in hospital.run("serve", "--port=0", status=2).stderr


@pytest.mark.parametrize(
    ("screens", "state", "overdue", "group"),
    [
        ([], "none", True, "raised"),
        ([screen(False, 23)], "negative", False, "raised"),
        ([screen(False, 25)], "negative", True, "raised"),
        ([screen(False, -1)], "none", True, "raised"),
        ([screen(False, 24 * 30)], "none", True, "raised"),
        ([screen(True, 40)], "positive", True, "delirium"),
        ([screen(True, 40), screen(False, 3)], "negative", False, "high"),
    ],
)
def test_screening(hospital, screens, state, overdue, group):
    hospital.admit(inpatient("a", pulse(70), *screens))
    found = hospital.census()["a"]["census"]
    assert (found["screen"], found["overdue"], found["group"]) == (state, overdue, group)


@pytest.mark.parametrize("model", [None, daily_model()], ids=["rules", "model"])
def test_an_unreadable_list_never_ranks_low(hospital, model):
    hospital.configure(model=model)
    broken = screen(False) | {"status": {"not": "a code"}}
    hospital.admit(inpatient("a", pulse(105)), inpatient("b", screen(False), broken, age=30))
    hospital.run("census")
    first, _ = hospital.listed().values()
    assert (first.patient, first.group, first.daily) == ("b", "unread", None)
    assert first.screen == "unknown" and first.overdue and "results" in first.unread[0]


def test_a_crash_on_one_chart_lists_that_patient_first_and_stops_nothing(hospital, monkeypatch):
    def crash_on_b(entry, *rest, ranked=patient.ranked):
        return 1 / 0 if entry.patient == "b" else ranked(entry, *rest)

    monkeypatch.setattr(patient, "ranked", crash_on_b)
    hospital.admit(inpatient("a", screen(True)), inpatient("b"))
    assert "ZeroDivisionError" in hospital.census()["b"]["not_assessed"]
    assert groups(hospital) == [("b", "not-assessed"), ("a", "delirium")]
    assert hospital.listed()["b"].ward == "Ward A"


def test_saved_answers_count_under_their_own_client_and_server(hospital):
    hospital.configure(client='[clients.app]\nclient_id = "x"')
    answer = Answer("1", MORNING - 60, "Practitioner/u1", "", "dementia", "1")
    for number, key in enumerate([(ISSUER, SERVER, "a"), ("other", SERVER, "b")]):
        add_answers(Database(hospital.store), PatientKey(*key), [answer._replace(id=str(number))])
    hospital.run("census", hospital.admit(inpatient("b"), inpatient("a", pulse(70))))
    assert groups(hospital) == [("a", "high"), ("b", "raised")]


def test_quiet_names_no_patient_and_chart_text_cannot_drive_the_terminal(hospital):
    hospital.admit(inpatient("zq7", name="Zq7 \x1b[2J", ward="W\0\x07"))
    assert "zq7" not in hospital.run("census", "--quiet").output.lower()
    assert "Zq7 ?[2J" in hospital.run("census").stdout


def test_assess_prints_the_daily_result_too(hospital):
    hospital.configure(model=daily_model())
    printed = hospital.run("assess", hospital.admit(inpatient("a", pulse(130))), "--at", before())
    assert "Daily model: about 27% in 24 h" in printed.stdout


@pytest.mark.parametrize(("ended", "group"), [(-2, "unread"), (2, "raised")])
def test_a_nameless_order_that_ended_after_the_instant_is_not_none(hospital, ended, group):
    period = {"start": before(days=2), "end": before(hours=ended)}
    lost = {"medicationReference": {"reference": "Medication/lost"}}
    order = c.drug(None, status="completed", dispenseRequest={"validityPeriod": period}, **lost)
    hospital.admit(inpatient("p1", screen(False), order))
    assert hospital.census()["p1"]["census"]["group"] == group
