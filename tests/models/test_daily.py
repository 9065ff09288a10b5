"""The daily model, on one inpatient's chart."""

import json
import math

import pytest
from msgspec.structs import replace

from cds_service.chart.records import Records
from cds_service.fhir.decode import decode
from cds_service.fhir.resources import Patient
from cds_service.models.daily import DailyModel
from cds_service.models.predictor import Predictor
from cds_service.models.spec import Linear, Term, Variable
from cds_service.terminology.tables import Tables
from tests.support import charts as c
from tests.support.models import assessor_with, daily_model

HEART_RATE = c.LOINC, "8867-4"


def unwell():
    pulses = [
        c.observation(HEART_RATE, rate, "/min", c.ago(hours=rate - 100)) for rate in (104, 120)
    ]
    return [c.admission(c.ago(3)), c.observation(c.CAM, "Positive"), *pulses]


def assess(assessor, *resources, person=None, gaps=(), daily=True):
    page = decode(json.dumps(c.bundle(person or c.patient(), *resources)).encode())
    records = Records(page.resources[Patient][0])
    records.add(page)
    records.gaps |= dict.fromkeys(gaps, "the server answered 500")
    return assessor.assess(records, daily=daily)


def test_the_risk_and_its_drivers_by_measure():
    assessment = assess(assessor_with(daily_model()), *unwell())
    daily = assessment.daily
    assert daily.probability == pytest.approx(1 / (1 + math.exp(-1)))
    assert (daily.threshold, daily.above_threshold, assessment.not_applied) == (0.3, True, {})
    assert {driver.name: driver.share for driver in daily.drivers} == {
        "delirium_screen": 1,
        "heart_rate": 1,
    }
    assert [driver.label for driver in daily.drivers] == [
        "The last screen was positive",
        "Heart rate, 24-hour mean: 112 /min",
    ]
    assert assessment.to_json()["models"] == [daily.to_json()]


def test_the_sites_threshold_replaces_the_files():
    daily = assess(assessor_with(daily_model(), daily_threshold=0.8), *unwell()).daily
    assert (daily.threshold, daily.above_threshold) == (0.8, False)


def test_a_model_that_only_ranks_gives_no_risk():
    assessor = assessor_with(daily_model(label_method="icd"), daily_threshold=0.8)
    high, low = (assess(assessor, *chart).daily for chart in (unwell(), unwell()[:1]))
    assert (high.probability, high.threshold, high.above_threshold) == (None, None, True)
    assert high.rank > 0.9 > 0.1 > low.rank and high.order > low.order
    assert "0.73" not in json.dumps(high.to_json())


@pytest.mark.parametrize(
    ("fit", "skipped", "options", "why"),
    [
        ({}, 1, {}, "not known to be in hospital"),
        ({}, 0, {"gaps": ["Observation"]}, "could not be read whole: the server answered 500"),
        ({}, 0, {"person": c.patient(deceasedDateTime=c.ago(hours=1))}, "has died"),
        ({}, 0, {"daily": False}, "scored by the census"),
        ({"patients_with_outcome": 99}, 0, {}, "unfit"),
    ],
)
def test_who_is_not_scored(fit, skipped, options, why):
    assessment = assess(assessor_with(daily_model(**fit)), *unwell()[skipped:], **options)
    assert assessment.daily is None and why in assessment.not_applied["daily"]
    assert assessment.situation.not_applied == {}


@pytest.mark.parametrize(
    ("name", "value", "label"),
    [
        ("delirium_screen.mean_24h", 0.8, "Screens in the past day were mixed"),
        ("delirium_screen.mean_24h", 1, "Every screen in the past day was positive"),
        ("delirium_screen.max", None, "Never screened"),
        ("temperature.max_24h", 38.6, "Temperature, 24-hour highest: 38.6 °C"),
        ("male", 0, "Female sex"),
    ],
)
def test_drivers_in_a_clinicians_words(name, value, label):
    scorer = Linear(0, (Term(name, 1, mean=-1),))
    model = Predictor(replace(daily_model(), inputs=(Variable(name, 0),), scorer=scorer))
    daily = DailyModel(model, Tables(), None).score_values({} if value is None else {name: value})
    assert [driver.label for driver in daily.drivers] == [label]
