"""Records that may be from after an operation change none of its inputs."""

import random
import time

import numpy as np
import pytest

from cds_service.study.inputs import candidates
from cds_service.study.labels.evidence import evidence_in
from cds_service.study.outcomes import Outcomes
from cds_service.study.reading import Reader, cohort_of
from tests.support import charts
from tests.support.assessing import default_assessor
from tests.support.charts import ALZHEIMER, DELIRIUM, LOINC, LORAZEPAM, SNOMED
from tests.support.courses import AT, hour, records_of, screen

KNEE, IN_STAY = (SNOMED, "179344006"), {"reference": "Encounter/stay"}
LOCAL = {"coding": [{"system": "urn:example:local", "code": "17"}]}
DAY_BEFORE, THE_DAY = hour(-24)[:10], hour(3)[:10]
MIDNIGHT = hour(-5)
STAY = charts.admission(hour(-30), hour(100), id="stay")
DONE = charts.procedure(KNEE, performedPeriod={"start": hour(3), "end": hour(5)})
HISTORY = charts.condition("Hypertension", recordedDate=hour(-9000))
SUDDEN = DELIRIUM, "History of delirium", "Fall", "Stroke", "Hip fracture", "Pneumonia"


def read(*resources, done=DONE):
    site, rows = default_assessor(), {}
    for recipe in ("surge-ahead", "knee", "preop-logistic"):
        inputs = candidates(recipe, site.terms)
        reader = Reader(recipe, tuple(inputs), Outcomes(recipe, "screen"))
        share = reader(site, records_of(STAY, done, screen(30, "positive"), *resources))
        cohort = cohort_of(reader, inputs, [share])
        (line,) = cohort.values
        rows |= {
            name: value for name, value in zip(inputs, line, strict=True) if not np.isnan(value)
        }
    return rows, " ".join(cohort.origin.cautions)


def doubtful(chance):
    """One record of each kind: later, with only a day or month, or with no date that is valid."""

    def when():
        vague = THE_DAY, MIDNIGHT, THE_DAY[:7], None, "soon"
        return chance.choice([hour(3), hour(14), hour(70), *vague])

    def visit():
        return chance.choice([None, IN_STAY, {"reference": "Encounter/absent"}])

    def result(code, value, unit):
        return charts.observation((LOINC, code), value, unit, effectiveDateTime=when())

    return [
        charts.condition(chance.choice(SUDDEN), recordedDate=when(), encounter=visit()),
        charts.condition(DELIRIUM, recordedDate=when(), encounter=visit(), code=LOCAL),
        charts.condition(ALZHEIMER, recordedDate=when(), encounter=IN_STAY),
        charts.condition(ALZHEIMER, recordedDate=None, encounter=IN_STAY, onsetDateTime=hour(-30)),
        charts.drug(LORAZEPAM, authoredOn=when(), encounter=visit()),
        charts.drug(None, authoredOn=when(), medicationReference={"reference": "Medication/x"}),
        charts.statement(chance.choice([LORAZEPAM, "donepezil"]), dateAsserted=when()),
        charts.order("Contact isolation", authoredOn=when()),
        charts.stated("frailty", 7, effectiveDateTime=when()),
        result("1988-5", 12, "mg/dL"),
        result("1751-7", 2, "g/dL"),
    ]


@pytest.mark.parametrize("seed", range(30))
def test_what_may_be_from_afterwards_changes_no_input(seed):
    chance = random.Random(seed)
    done = chance.choice([DONE, charts.procedure(KNEE, performedDateTime=THE_DAY)])
    before = [HISTORY] * (seed % 2)
    assert read(*before, *doubtful(chance), done=done)[0] == read(*before, done=done)[0]


@pytest.mark.parametrize("when", [hour(2), DAY_BEFORE, hour(-29)])
def test_what_is_surely_from_before_counts(when):
    inputs, cautions = read(
        charts.condition(ALZHEIMER, recordedDate=when),
        charts.drug(LORAZEPAM, authoredOn=when),
        charts.observation((LOINC, "1988-5"), 12, "mg/dL", when),
    )
    assert [inputs[name] for name in ("dementia", "benzodiazepine", "crp")] == [1, 1, 12]
    assert "no date" not in cautions


def test_an_earlier_record_that_cannot_be_read_still_leaves_inputs_unknown():
    unreadable = charts.condition(DELIRIUM, recordedDate=DAY_BEFORE, code=LOCAL)
    assert "dementia" in read(HISTORY)[0]
    assert "dementia" not in read(HISTORY, unreadable)[0]


def test_of_undated_records_only_lasting_diagnoses_count_and_the_report_says_so():
    inputs, cautions = read(charts.condition(ALZHEIMER, recordedDate=None))
    assert inputs["dementia"] == 1
    assert "1 of the operations have a lasting diagnosis" in cautions
    inputs, cautions = read(HISTORY, charts.condition(DELIRIUM, recordedDate=None))
    assert inputs["delirium_history"] == 0
    assert "1 of the operations have a drug or another diagnosis" in cautions


def test_the_operations_own_booking_needs_no_date_of_writing():
    booked = {"start": hour(3), "end": hour(4.5)}
    order = charts.order(KNEE, authoredOn=None, occurrencePeriod=booked)
    assert read(order)[0]["surgery_minutes"] == 90


@pytest.mark.parametrize("hours", [14, 75])
def test_the_undated_booking_of_a_return_to_theatre_changes_no_input(hours):
    first = charts.appointment(KNEE, start=hour(3), end=hour(4))
    again = charts.appointment(KNEE, start=hour(hours), end=hour(hours + 4), id="a")
    assert read(HISTORY, again)[0] == read(HISTORY)[0]
    assert read(HISTORY, first, again)[0]["surgery_minutes"] == 60


@pytest.mark.parametrize("second", [KNEE, "Revision of total knee replacement"])
def test_an_operation_begins_with_the_first_of_its_procedures(second):
    later = charts.procedure(second, performedPeriod={"start": hour(4.5), "end": hour(6)})
    during = charts.observation((LOINC, "1751-7"), 2, "g/dL", hour(4))
    assert "albumin" not in read(HISTORY, later, during)[0]


def test_a_billed_copy_with_only_a_day_does_not_move_the_start():
    billed = charts.procedure(KNEE, performedDateTime=THE_DAY)
    that_morning = charts.observation((LOINC, "1751-7"), 2, "g/dL", hour(2))
    assert read(HISTORY, billed, that_morning)[0]["albumin"] == 2


@pytest.mark.parametrize(("hours", "rows"), [(-28, 0), (-900, 1)])
def test_an_admissions_label_is_no_outcome_of_an_operation_that_followed_it(hours, rows):
    site, coded = default_assessor(), charts.condition(DELIRIUM, recordedDate=hour(100))
    reader = Reader("preop-logistic", ("delirium_history",), Outcomes("preop-logistic", "icd"))
    records = records_of(STAY, DONE, coded | {"encounter": IN_STAY}, screen(hours, "positive"))
    assert len(reader(site, records).cases) == rows


def test_rows_and_labels_do_not_depend_on_the_day_of_the_run(monkeypatch):
    overdue = charts.admission(hour(-30), hour(1), status="in-progress")
    scan = charts.order("CT head", authoredOn=hour(3))
    site, records = default_assessor(), records_of(overdue, DONE, scan, screen(-4, "positive"))
    reader = Reader("preop-logistic", ("age_years",), Outcomes("preop-logistic", "kim"))
    later = evidence_in(site, records), reader(site, records).left_out
    monkeypatch.setattr(time, "time", lambda: AT + 7200)
    assert (evidence_in(site, records), reader(site, records).left_out) == later
