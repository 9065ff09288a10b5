"""The authors' knee model: raw, from charts, and with unknown inputs."""

import csv
import random

import numpy as np
import pytest

from cds_service.features.inputs import Input
from cds_service.models.importing import imported
from cds_service.models.predictor import Predictor
from cds_service.models.spread import distribution
from cds_service.terminology.tables import Tables
from tests.support import charts as c
from tests.support.assessing import assess
from tests.support.models import KNEE_FILES, KNEE_JSON, KNEE_PICKLE, assessor_with, knee_model

SEDATIVES = "zolpidem", "temazepam", "zopiclone", "zaleplon", "triazolam"
OTHERS = """amlodipine atorvastatin lisinopril metformin omeprazole levothyroxine furosemide aspirin
bisoprolol allopurinol losartan clopidogrel alendronate spironolactone finasteride"""
TYPICAL = 71, 4.1, 0, 0, 5, 0, 0


@pytest.fixture(scope="module")
def knee():
    return Predictor(knee_model())


@pytest.fixture(scope="module")
def reference(knee):
    """Seven inputs, the margin and the probability."""
    with (KNEE_FILES / "reference_rows.csv").open() as file:
        return np.array([[float(it or "nan") for it in row[1:]] for row in [*csv.reader(file)][1:]])


def score(knee, values=TYPICAL, **changes):
    given = dict(zip(knee.names, values, strict=True)) | changes
    return knee.score({k: v if isinstance(v, Input) else Input(v) for k, v in given.items()})


@pytest.mark.parametrize("file", [KNEE_PICKLE, KNEE_JSON])
def test_the_reference_rows(reference, file):
    model = imported("knee", file, Tables())
    (formula,) = Predictor(model).formulas
    raw = formula.probabilities(formula.scores(reference[:, :7]))
    assert (len(raw), model.origin, model.threshold) == (23, "published", 0.085)
    assert raw == pytest.approx(reference[:, 8], abs=1e-6)


def chart(age, albumin, fall_risk, sedatives, oral, neurologic, depression):
    names = [*SEDATIVES[: int(sedatives)], *OTHERS.split()[: int(oral - sedatives)]]
    return [
        c.patient(int(age)),
        c.hypertension(),
        c.order((c.SNOMED, "609588000"), occurrenceDateTime=c.ahead(5)),
        c.observation((c.LOINC, "1751-7"), albumin * 10, "g/L"),
        c.observation((c.LOINC, "59460-6"), 55 if fall_risk else 15),
        *(c.drug(f"{name} 10 MG Oral Tablet") for name in names),
        *([c.condition((c.ICD10CM, "G40.909"))] if neurologic else []),
        *([c.condition((c.ICD10CM, "F32.9"))] if depression else []),
    ]


def test_the_complete_reference_rows_from_charts(knee, reference):
    complete = reference[~np.isnan(reference).any(axis=1)]
    assessor = assessor_with(knee.spec)
    results = [assess(*chart(*row[:7]), assessor=assessor)["models"][0] for row in complete]
    assert len(results) == 13
    assert [r["probability"] for r in results] == pytest.approx(complete[:, 8], abs=1e-6)
    assert all(r["range"] == [r["probability"]] * 2 and not r["ask"] for r in results)


def test_missing_albumin_does_not_take_the_missing_branch(knee):
    result = score(knee, albumin=None)
    assert 0.044 < result.range[0] <= result.probability <= result.range[1] < 0.063
    assert (result.above_threshold, result.ask) == (False, ("albumin",))


def test_the_draws_stand_for_many_random_ones(knee):
    unknown = {v.name: distribution(v.unknown) for v in knee.spec.inputs[1:] if v.unknown}
    rows, rng = np.tile([82.0, *TYPICAL[1:]], (4000, 1)), random.Random(1)
    for name, spread in unknown.items():
        rows[:, knee.names.index(name)] = rng.choices(*spread, k=len(rows))
    expected = np.quantile(knee.predict(rows), [0.025, 0.5, 0.975])
    result = score(knee, age_years=82, **dict.fromkeys(unknown))
    assert (result.range[0], result.probability, result.range[1]) == pytest.approx(
        expected, rel=0.12
    )
    assert result == score(Predictor(knee.spec), age_years=82, **dict.fromkeys(unknown))
    assert {*result.ask} == {*unknown}


def test_the_question_that_moves_the_result_most_comes_first(knee):
    assert score(knee, albumin=None, fall_risk=None).ask == ("fall_risk", "albumin")


def test_an_open_neurologic_disorder_is_covered_both_ways_and_asked_first(knee):
    result = score(knee, age_years=80, neurologic_disorder=None, fall_risk=None)
    ends = [score(knee, age_years=80, neurologic_disorder=it, fall_risk=it) for it in (0, 1)]
    assert result.range == (ends[0].probability, ends[1].probability)
    assert (result.ask[0], result.figure) == ("neurologic_disorder", None)


def test_a_partial_count_is_a_lower_bound(knee):
    partial = score(knee, oral_drug_count=Input(None, at_least=19))
    assert partial.range[0] >= score(knee, oral_drug_count=19).probability > 0.06


def test_contributions_add_up_to_the_difference_between_patients(knee, reference):
    usual, frail = (score(knee, row[:7]) for row in reference[[3, 6]])
    apart = sum(frail.contributions.values()) - sum(usual.contributions.values())
    assert apart == pytest.approx(reference[6, 7] - reference[3, 7], abs=1e-5)


def test_a_dementia_drug_leaves_no_single_figure(knee):
    found = assess(*chart(*TYPICAL), c.drug("donepezil"), assessor=assessor_with(knee.spec))
    (card,) = found["cards"]
    assert found["models"][0]["ask"] == ["neurologic_disorder"]
    assert "about" not in card["summary"] and "Neurologic disorder is open" in card["detail"]
