"""Fictional cohorts whose delirium follows invented weights, as coded FHIR records.

Each chart also holds what happened afterwards, which gives the outcome away to a reader that leaks.
"""

import json
import math
from datetime import UTC, datetime, timedelta
from functools import cache
from random import Random
from typing import NamedTuple

import numpy as np

from cds_service.study import reading
from cds_service.study.inputs import candidates
from cds_service.study.metrics import auroc
from cds_service.study.outcomes import Outcomes
from tests.support import charts
from tests.support.assessing import default_assessor
from tests.support.charts import ALZHEIMER, CAM, DELIRIUM, HIP, LOINC, LORAZEPAM, RXNORM, SNOMED
from tests.support.courses import dose, records_of

FIRST_DAY = datetime(2023, 1, 2, 8, tzinfo=UTC)
KNEE, BYPASS = (SNOMED, "179344006"), (SNOMED, "232717009")
AORTA, BREAST = (SNOMED, "21574003"), (SNOMED, "392021009")
DEPRESSION = charts.ICD10CM, "F32.9"
ZOLPIDEM, PARACETAMOL = (RXNORM, "39993"), (RXNORM, "161")
HOME_DRUGS = "1191", "4603", "6809", "6918", "7646", "10582", "17767", "29046", "83367"


class Simulated(NamedTuple):
    resources: list
    # For each row, the log odds that its outcome was drawn from.
    truth: list
    outcomes: list

    @property
    def auroc(self):
        return auroc(np.array(self.outcomes), np.array(self.truth))

    def write(self, path):
        path.write_text("".join(json.dumps(resource) + "\n" for resource in self.resources))
        return path


class Chart:
    def __init__(self, number, random, youngest):
        self.random, self.id = random, f"sim-{number}"
        self.start = FIRST_DAY + timedelta(days=random.randrange(700))
        self.age = youngest + int(random.triangular(0, 28, 4))
        born = (self.start - timedelta(days=self.age * 365.25 + 100)).date().isoformat()
        speaks = {"language": charts.coded("urn:ietf:bcp:47", random.choice(["en", "en", "es"]))}
        sex = random.choice(["female", "male"])
        person = charts.patient(id=self.id, birthDate=born, gender=sex, communication=[speaks])
        self.resources, self.rows = [person], []
        self.add(charts.admission(self.at(-2), self.at(24 * 5), id=f"stay-{number}"))
        self.diagnose((SNOMED, "38341003"))

    def at(self, hours):
        return (self.start + timedelta(hours=hours)).isoformat()

    def add(self, resource):
        self.resources.append(resource | {"subject": {"reference": f"Patient/{self.id}"}})

    def diagnose(self, code, chance=1, hours=-9000):
        if has := self.random.random() < chance:
            self.add(charts.condition(code, recordedDate=self.at(hours)))
        return has

    def prescribe(self, code, chance=1, hours=-5000):
        if takes := self.random.random() < chance:
            self.add(charts.drug(code, authoredOn=self.at(hours)))
        return takes

    def home_drugs(self):
        share = self.random.random()
        return sum(self.prescribe((RXNORM, code), share) for code in HOME_DRUGS)

    def observe(self, code, value, unit=None, hours=-30):
        self.add(charts.observation(code, value, unit, self.at(hours)))
        return value

    def measure(self, loinc, mean, sd, unit, hours=-30):
        value = round(mean + sd * max(-3, min(self.random.gauss(), 3)), 1)
        return self.observe((LOINC, loinc), value, unit, hours)

    def outcome(self, log_odds, hours):
        delirious = self.random.random() < 1 / (1 + math.exp(-log_odds))
        self.observe(CAM, "positive" if delirious else "negative", hours=hours)
        self.rows.append((log_odds, delirious))
        return delirious

    def operate(self, code, log_odds, minutes=90):
        booked = {"start": self.at(0), "end": self.at(minutes / 60)}
        order = charts.order(code, status="completed", authoredOn=self.at(-200))
        self.add(order | {"occurrencePeriod": booked})
        delirious = self.outcome(log_odds, 30)
        took = {"start": self.at(0), "end": self.at(minutes / 60 + 4 * delirious)}
        self.add(charts.procedure(code, performedPeriod=took))
        if delirious:
            self.diagnose(ALZHEIMER, hours=6)
            self.diagnose(DELIRIUM, hours=31)
            self.prescribe(LORAZEPAM, hours=8)
            self.observe((LOINC, "1751-7"), 2.0, "g/dL", hours=5)


def surge_ahead(chart):
    random = chart.random
    code, minutes = random.choice([HIP, HIP, BYPASS]), random.randrange(50, 300)
    z = -1.9 + 0.005 * (minutes - 175) + 0.7 * (code == BYPASS) + 0.04 * (chart.age - 80)
    z += 1.8 * chart.diagnose(ALZHEIMER, 0.1) + 0.7 * chart.prescribe(LORAZEPAM, 0.2)
    z += 0.6 * (chart.observe((LOINC, "97816-3"), random.randint(1, 4)) - 2.5)
    z += 0.25 * (chart.observe((SNOMED, "763264000"), random.randint(1, 7)) - 4)
    if random.random() < 0.8:
        z -= 0.3 * (chart.observe((charts.FEATURE, "moca_memory"), random.randint(0, 5)) - 2)
    chart.measure("2160-0", 1.1, 0.2, "mg/dL")
    chart.measure("29463-7", 75, 10, "kg")
    chart.operate(code, z + 0.08 * chart.home_drugs(), minutes)


def knee(chart):
    z = -2.7 + 0.07 * (chart.age - 65) + 0.12 * chart.home_drugs()
    z += 0.9 * chart.prescribe(ZOLPIDEM, 0.2) + 0.8 * chart.diagnose(DEPRESSION, 0.2)
    z += 1.3 * chart.diagnose(charts.PARKINSON, 0.12)
    z += 0.9 * (chart.observe((LOINC, "59460-6"), chart.random.randrange(0, 70, 5)) >= 45)
    if chart.random.random() < 0.9:
        z -= 1.5 * (chart.measure("1751-7", 4, 0.4, "g/dL") - 4)
    chart.operate(KNEE, z)


def preop_logistic(chart):
    random = chart.random
    code = random.choice([BREAST, HIP, HIP, AORTA])
    z = -2.1 + 0.07 * (chart.age - 70) + {BREAST: -0.5, HIP: 0, AORTA: 1}[code]
    z += 1.2 * chart.diagnose(ALZHEIMER, 0.12) + 1.5 * chart.diagnose(DELIRIUM, 0.08)
    z += 0.4 * (chart.observe((LOINC, "97816-3"), random.randint(1, 4)) - 2.5)
    z -= 0.08 * (chart.measure("39156-5", 26, 4, "kg/m2") - 26)
    if random.random() < 0.6:
        crp = chart.observe((LOINC, "1988-5"), round(random.expovariate(0.5), 2), "mg/dL")
        z += 0.8 * (math.log1p(crp) - 0.9)
    chart.operate(code, z + 0.08 * chart.home_drugs())


def daily(chart):
    delirious = False
    chart.add(dose(PARACETAMOL, None, 1000, effectiveDateTime=chart.at(0)))
    # The first 05:00 is 21 hours in.
    for morning in range(21, 21 + 4 * 24, 24):
        z = -2.4 + 0.05 * (chart.age - 70) + 1.6 * delirious
        z += 0.05 * (chart.measure("8867-4", 85, 15, "/min", morning - 3) - 85)
        z -= 0.12 * (chart.measure("2951-2", 138, 4, "mmol/L", morning - 8) - 138)
        if chart.random.random() < 0.25:
            chart.add(dose(LORAZEPAM, None, 1, effectiveDateTime=chart.at(morning - 6)))
            z += 1.2
        delirious = chart.outcome(z, morning + 5)


COHORTS = {
    "surge-ahead": (surge_ahead, 70),
    "knee": (knee, 55),
    "preop-logistic": (preop_logistic, 60),
    "daily": (daily, 60),
}


def _charts(recipe, patients, seed):
    (fill, youngest), random = COHORTS[recipe], Random(seed)
    for number in range(patients):
        fill(chart := Chart(number, random, youngest))
        yield chart


def simulate(recipe, patients, seed=0):
    found = Simulated([], [], [])
    for chart in _charts(recipe, patients, seed):
        found.resources.extend(chart.resources)
        found.truth.extend(z for z, _ in chart.rows)
        found.outcomes.extend(y for _, y in chart.rows)
    return found


@cache
def cohort_of(recipe, patients, seed=0):
    """As `train` would read them."""
    site = default_assessor()
    inputs = candidates(recipe, site.terms)
    reader = reading.Reader(recipe, tuple(inputs), Outcomes(recipe, "screen"))
    shares = (reader(site, records_of(*one.resources)) for one in _charts(recipe, patients, seed))
    return reading.cohort_of(reader, inputs, shares)
