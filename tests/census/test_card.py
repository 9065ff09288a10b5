"""patient-view repeats this morning's result, and never a stale one."""

import json
import os

import pytest

from cds_service.hooks import daily
from tests.census.hospital import CALENDAR, MORNING, SERVER, before, inpatient, pulse
from tests.support import charts as c
from tests.support.ehr import ISSUER, decision, hook_request, result_of
from tests.support.models import daily_model

TOPIC, LOW_THRESHOLD = "deliriumDaily", "daily_threshold = 0.2"
FAST, CALM = inpatient("fast", pulse(130)), inpatient("calm", pulse(70))


@pytest.fixture
def counted(hospital):
    hospital.configure(LOW_THRESHOLD, model=daily_model())
    hospital.admit(FAST, CALM)
    hospital.run("census")
    return hospital.serve()


def test_the_card_has_its_time_and_is_audited_explained_and_quieted(on_either_store):
    hospital = on_either_store
    hospital.configure(LOW_THRESHOLD, model=daily_model())
    hospital.admit(FAST, CALM)
    hospital.run("census")
    assert not hospital.serve().view(*CALM)
    card = hospital.view(*FAST)[TOPIC]
    assert card["indicator"] == "info" and "about 27%" in card["summary"]
    assert "05:00" in card["summary"] and "Heart rate" in card["detail"]
    assert result_of(card)["id"] == "daily" and card["links"][0]["url"].endswith("/models/daily")

    assert hospital.feedback(decision(card), hook="patient-view").status_code == 200
    (told,) = json.loads(hospital.run("explain", card["uuid"]).stdout)
    assert told["census"]["findings"]["daily_inputs"]["heart_rate.mean_24h"] == 130
    assert told["feedback"][0]["outcome"] == "overridden"
    assert not hospital.view(*FAST)
    assert hospital.metric("cards_total", topic=TOPIC, fate="quieted") == 1


def test_a_higher_band_ends_the_quiet(hospital):
    hospital.configure("daily_threshold = 0.1", model=daily_model())
    hospital.admit(inpatient("fast", pulse(105)))
    hospital.run("census")
    hospital.feedback(decision(hospital.serve().view(*FAST)[TOPIC]), hook="patient-view")
    assert not hospital.view(*FAST)
    hospital.admit(FAST)
    hospital.run("census")
    assert TOPIC in hospital.view(*FAST)


def test_yesterdays_result_is_not_shown(hospital):
    hospital.configure(LOW_THRESHOLD, model=daily_model())
    chart = inpatient("fast", pulse(130, hours=26))
    hospital.admit(chart)
    hospital.yesterday()
    assert hospital.listed()["fast"].group == "high"
    assert not hospital.serve().view(*chart)


@pytest.mark.parametrize(
    ("stays", "shown"),
    [
        ([(before(4), before(hours=-1))], False),
        ([(before(4), before(hours=-1)), (before(hours=-3), None)], False),
        ([(before(4), before(hours=-1)), (before(hours=-1), None)], True),
        ([], False),
    ],
    ids=["discharged", "readmitted", "transferred", "no stay"],
)
def test_it_ends_with_the_stay(counted, stays, shown):
    subject = {"reference": "Patient/fast"}
    chart = FAST[0], *FAST[2:], *(c.admission(*stay, subject=subject) for stay in stays)
    assert (TOPIC in counted.view(*chart)) == shown


def test_it_outlasts_an_expected_discharge(counted):
    stay = FAST[1] | {"period": {"start": before(4), "end": before(hours=10)}}
    assert TOPIC in counted.view(FAST[0], stay, *FAST[2:])


@pytest.mark.parametrize("hours", [2, 19])
def test_it_tells_the_datas_time_and_old_data_give_no_figure(hospital, hours):
    hospital.configure(LOW_THRESHOLD, model=daily_model())
    chart, written = inpatient("fast", pulse(130, hours=20)), MORNING - hours * 3600
    for path in hospital.admit(chart).iterdir():
        os.utime(path, (written, written))
    said, cards = hospital.run("census").output, hospital.serve().view(*chart)
    assert hospital.metric("census_data_age_seconds", client=ISSUER) == hours * 3600
    if hours == 2:
        assert f"recorded after {CALENDAR.show(written)}" in cards[TOPIC]["detail"]
    else:
        assert not cards and "%" not in said and "daily model was not used" in said
        assert hospital.listed()["fast"].group == "raised"


def test_it_gives_way_to_delirium_and_death_and_is_not_for_signing(counted):
    positive = c.observation(c.CAM, "positive", subject={"reference": "Patient/fast"})
    assert list(counted.view(*FAST, positive)) == ["deliriumPresent"]
    assert not counted.view(FAST[0] | {"deceasedBoolean": True}, *FAST[1:])
    assert not counted.sign([], *FAST)


def test_it_says_what_could_not_be_read_now(counted):
    body = hook_request(*FAST)
    del body["prefetch"]["conditions"], body["prefetch"]["encounters"]
    (card,) = counted.cards(body).values()
    assert "about 27%" in card["summary"] and "the problem list" in card["detail"]


@pytest.mark.parametrize(
    "change",
    [
        {"top": "daily_threshold = 0.25", "model": daily_model()},
        {"top": LOW_THRESHOLD, "model": daily_model(seed=2)},
        {},
    ],
    ids=["threshold", "model", "off"],
)
def test_a_model_that_is_no_longer_active_gives_no_card(counted, change):
    assert TOPIC in counted.view(*FAST)
    counted.configure(**change)
    assert not counted.serve().view(*FAST)


def test_the_same_id_on_another_server_or_tenant_is_another_patient(counted):
    assert TOPIC in counted.cards(hook_request(*FAST, fhirServer=SERVER + "/"))
    assert not counted.cards(hook_request(*FAST, fhirServer="https://other.example.org/fhir"))
    audience = "https://cds.example.org/cds-services/delirium-patient-view"
    reply = counted.post(hook_request(*FAST), headers=counted.signer.headers(audience, tenant="b"))
    assert reply.json == {"cards": []}


def test_without_a_daily_model_a_call_does_not_ask_the_store(hospital, monkeypatch):
    monkeypatch.delattr(daily, "entry_since")
    assert not hospital.serve().view(*FAST)
