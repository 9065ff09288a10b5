"""The 173 real patients of the SURGE-Ahead validation cohort, sent through order-sign."""

import csv
import math
from statistics import mean

import pytest

from tests.support.charts import (
    ALZHEIMER,
    CREATININE,
    HIP,
    ICD10CM,
    LOINC,
    LORAZEPAM,
    RXNORM,
    SNOMED,
    WEIGHT,
    ago,
    ahead,
    condition,
    draft_order,
    drug,
    hypertension,
    observation,
    patient,
    stated,
)
from tests.support.ehr import result_of

# Table 2 of the paper in the cohort's column order: weight, mean, SD, default. It is written out
# again here, so that the model file is checked against something other than itself.
TABLE_2 = {
    "surgery_minutes": (0.53, 146.05, 85.29, 146),
    "age_months": (0.10, 934.47, 58.86, 934),
    "creatinine_clearance": (-0.03, 69.21, 22.39, 69),
    "asa_class": (0.39, 2.81, 0.6, 3),
    "moca_orientation": (-0.27, 5.85, 0.56, 6),
    "moca_memory": (-0.34, 2.24, 1.66, 2),
    "medication_count": (0.11, 6.09, 3.42, 6),
    "multimorbidity": (0.14, 1.27, 1.35, 1),
    "frailty": (0.21, 3.62, 1.37, 3),
    "moca_fluency": (-0.26, 0, 1, 0),
    "dementia": (2.53, 0, 1, 0),
    "recent_fall": (0.31, 0, 1, 0),
    "isolation": (0.15, 0, 1, 0),
    "benzodiazepine": (0.42, 0, 1, 0),
    "bypass": (0.53, 0, 1, 0),
}
ONE_POINT_EACH = [(ICD10CM, "I50.9"), (SNOMED, "13645005"), (ICD10CM, "E11.9"), (ICD10CM, "I25.2")]
INGREDIENTS = """17767 83367 29046 6809 6918 7646 10582 4603 1191 5487 52175 36567 11289 32968
    519 25480 36437 77492 20352 40790"""
HOME_DRUGS = [(RXNORM, code) for code in INGREDIENTS.split()]


@pytest.fixture(scope="module")
def cohort(shared):
    with (shared / "data/surge-ahead-cohort/cohort.csv").open() as file:
        _, *rows = csv.reader(file)
    return [
        {name: float(cell) for name, cell in zip(TABLE_2, row, strict=False) if cell}
        | {"delirium": row[-1] == "True"}
        for row in rows
    ]


def published(row):
    z = -0.61 + sum(w * (row.get(name, d) - m) / sd for name, (w, m, sd, d) in TABLE_2.items())
    return 1 / (1 + math.exp(-0.97 * z + 1.07))


def routine_chart(row):
    age = int(row["age_months"] // 12)
    diagnoses = [ALZHEIMER] * int(row["dementia"]) + ONE_POINT_EACH
    drugs = [LORAZEPAM] * int(row["benzodiazepine"]) + HOME_DRUGS
    chart = [patient(age, int(row["age_months"] % 12)), hypertension()]
    chart += map(condition, diagnoses[: int(row["multimorbidity"])])
    chart += map(drug, drugs[: int(row["medication_count"])])
    if clearance := row.get("creatinine_clearance"):
        creatinine = (140 - age) * 65 * 0.85 / (72 * clearance)
        chart += [observation(CREATININE, creatinine, "mg/dL"), observation(WEIGHT, 65, "kg")]
    return chart


def full_chart(row):
    chart, booking = routine_chart(row), {}
    if minutes := row.get("surgery_minutes"):
        booking = {"occurrencePeriod": {"start": ahead(2), "end": ahead(2, minutes=minutes)}}
    if "asa_class" in row:
        chart.append(observation((LOINC, "97816-3"), row["asa_class"]))
    chart.append(observation((SNOMED, "763264000"), row["frailty"]))
    if row["recent_fall"]:
        chart.append(condition((ICD10CM, "W19.XXXA"), recordedDate=ago(20)))
    else:
        chart.append(observation((LOINC, "59454-9"), (LOINC, "LA32-8")))
    drafts = [draft_order(HIP, **booking)]
    if row["isolation"]:
        drafts.append(draft_order((SNOMED, "40174006")))
    else:
        chart.append(stated("isolation", False))
    chart += [stated(name, row[name]) for name in row if name.startswith("moca_")]
    return drafts, chart


def test_probabilities_and_auc_are_the_published_ones(ehr, cohort):
    scores = []
    for row in cohort:
        drafts, chart = full_chart(row)
        result = result_of(ehr.sign(drafts, *chart)["deliriumRisk"])
        assert result["probability"] == pytest.approx(published(row), abs=1e-6)
        assert set(result.get("ask", ())) == TABLE_2.keys() - row.keys()
        scores.append((result["probability"], row["delirium"]))
    cases = [p for p, delirium in scores if delirium]
    others = [p for p, delirium in scores if not delirium]
    assert (len(cases), len(others)) == (50, 123)
    assert round(mean(case > other for case in cases for other in others), 3) == 0.857


def test_a_few_questions_settle_nearly_everyone(ehr, cohort):
    high = missed = undetermined = questions = 0
    for row in cohort:
        chart = routine_chart(row)
        while True:
            result = result_of(ehr.sign([draft_order(HIP)], *chart)["deliriumRisk"])
            if result["band"] != "undetermined" or "ask" not in result:
                break
            name = result["ask"][0]
            chart.append(stated(name, row.get(name, TABLE_2[name][3])))
            questions += 1
        high += published(row) >= 0.2
        missed += published(row) >= 0.2 and result["band"] in ("low", "medium")
        undetermined += result["band"] == "undetermined"
    print(f"{missed=} of {high}, {undetermined=}, questions={questions / len(cohort):.2f}")
    assert high == 87
    assert missed <= 5
    assert undetermined <= 5
    assert questions / len(cohort) <= 4.2
