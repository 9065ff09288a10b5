"""Patients whose Encounters do not say whether they are in hospital."""

import pytest

from tests.census.hospital import before, inpatient, ndjson, pulse, screen
from tests.support import charts as c
from tests.support.ehr import ISSUER

WARD = {"location": [{"location": {"display": "Ward B"}}]}
SURE = inpatient("sure", screen(False))
UNSURE = [
    (c.admission(before(40), status="unknown", **WARD), "unknown status"),
    (c.admission(before(40), status=None, **WARD), "unknown status"),
    (c.admission(None, status="unknown", **WARD), "unknown status"),
    (c.admission(before(9), status="planned", **WARD), "still planned"),
    (c.admission(before(9), before(5), status="planned", **WARD), "still planned"),
]


def alarms(hospital):
    hospital.serve()
    return [hospital.metric(f"census_{name}", client=ISSUER) for name in ("partial", "damage")]


@pytest.mark.parametrize(("stay", "why"), UNSURE)
@pytest.mark.parametrize(
    ("charted", "group"), [([screen(True)], "delirium"), ([pulse(80), pulse(80, 20)], "raised")]
)
def test_one_who_is_charted_as_an_inpatient_is_listed(hospital, stay, why, charted, group):
    hospital.admit(SURE, inpatient("x", *charted, stay=stay))
    line, entry = hospital.census()["x"]["census"], hospital.listed()["x"]
    assert (entry.group, entry.ward, line["reasons"]) == (group, "Ward B", [*entry.reasons])
    assert "may not be in hospital" in entry.reasons[-1] and why in entry.reasons[-1]
    assert alarms(hospital) == [0, 0]


@pytest.mark.parametrize(("stay", "why"), UNSURE)
def test_one_who_only_came_to_a_clinic_is_counted_without_alarm(hospital, stay, why):
    hospital.admit(SURE, inpatient("x", pulse(80, 19), pulse(80, 20), pulse(80, 99), stay=stay))
    said = hospital.run("census", "--quiet")
    assert "Not listed: 1 patient with" in said.stdout and why in said.stdout and not said.stderr
    assert list(hospital.listed()) == ["sure"] and alarms(hospital) == [0, 0]


@pytest.mark.parametrize(
    ("start", "more", "listed", "counted"),
    [
        (6, [pulse(80)], True, False),
        (6, [pulse(80, 30), pulse(80, 7)], False, True),
        (-6, [pulse(80), pulse(80, 30)], False, False),
        (60, [pulse(80, 50), pulse(80, 30), c.admission(before(hours=59), before(1))], False, True),
    ],
    ids=["came last night", "charted before", "comes today", "came under another Encounter"],
)
def test_a_planned_admission_goes_by_what_was_charted_since(hospital, start, more, listed, counted):
    stay = c.admission(before(hours=start), status="planned")
    hospital.admit(SURE, inpatient("x", *more, stay=stay))
    assert ("Not listed" in hospital.run("census").stdout) is counted
    assert ("x" in hospital.listed()) is listed


def test_the_dead_are_neither_listed_nor_counted(hospital):
    person, *records = inpatient("x", pulse(80), pulse(80, 30), stay=UNSURE[0][0])
    local = c.admission(before(1), subject={"reference": "Patient/x"}, **{"class": {"code": "7"}})
    hospital.admit(SURE, [person | {"deceasedBoolean": True}, *records, local])
    assert hospital.census().keys() == {"sure"} and not hospital.standing().list.summary.damage


def test_without_their_observations_they_may_be_missing(hospital):
    files = hospital.admit(SURE, inpatient("x", stay=UNSURE[0][0]))
    (files / "Observation.2.ndjson").touch()
    assert "patients may be missing" in hospital.run("census").stderr


@pytest.mark.parametrize("whose", ["x", None])
def test_a_doubt_does_not_hide_the_patients_malformed_encounter(hospital, whose):
    files = hospital.admit(SURE, inpatient("x", stay=UNSURE[0][0]))
    broken = ndjson([c.admission(7, subject={"reference": "Patient/x"})]) if whose else "{broken\n"
    with (files / "Encounter.ndjson").open("a") as file:
        file.write(broken)
    assert ("not_assessed" in hospital.census().get("x", {})) is bool(whose)
    assert hospital.standing().list.summary.partial


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ({"code": "13", "display": "Support OP"}, "13"),
        ({"code": "13", "display": "Support OP"}, "Support OP"),
        (None, ""),
    ],
)
def test_a_site_can_say_that_a_class_is_no_stay(hospital, setting, name):
    hospital.admit(SURE, inpatient("x", stay=c.admission(before(1), **{"class": setting})))
    assert "outpatient_classes" in hospital.run("census").stderr and alarms(hospital) == [1, 1]
    hospital.configure(top=f'outpatient_classes = ["{name}"]')
    assert not hospital.run("census").stderr and alarms(hospital) == [0, 0]
    assert list(hospital.listed()) == ["sure"]


def test_a_class_cannot_be_both(hospital):
    hospital.configure(top='outpatient_classes = ["IMP"]')
    assert "'IMP' is in both" in hospital.run("census", status=2).stderr
