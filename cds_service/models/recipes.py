"""The five papers. Each fixes a population, an outcome and the inputs to choose among."""

from typing import NamedTuple

_AFTER_OPERATION = "Delirium within 7 days after the operation"


class Recipe(NamedTuple):
    name: str
    outcome: str
    patients: str
    citation: str
    min_age: int = 0
    # Empty where they depend on what a site records.
    inputs: tuple[str, ...] = ()


RECIPES = {
    "surge-ahead": Recipe(
        "SURGE-Ahead",
        _AFTER_OPERATION,
        "ages 70 and over",
        "Benovic et al. 2024, Introducing a machine learning algorithm for delirium prediction: "
        "the SURGE-Ahead project",
        70,
        (
            "dementia",
            "bypass",
            "surgery_minutes",
            "benzodiazepine",
            "asa_class",
            "recent_fall",
            "frailty",
            "isolation",
            "multimorbidity",
            "medication_count",
            "age_months",
            "creatinine_clearance",
            "moca_fluency",
            "moca_orientation",
            "moca_memory",
        ),
    ),
    "knee": Recipe(
        "Knee arthroplasty",
        _AFTER_OPERATION,
        "knee arthroplasty at ages 50 and over",
        "Jung et al. 2022, A machine-learning model to predict postoperative delirium following "
        "knee arthroplasty using electronic health records",
        50,
        (
            "age_years",
            "albumin",
            "fall_risk",
            "sedative_count",
            "oral_drug_count",
            "neurologic_disorder",
            "depression",
        ),
    ),
    "preop-logistic": Recipe(
        "Pre-operative logistic",
        _AFTER_OPERATION,
        "ages 60 and over, except in cardiac and intracranial surgery",
        "Dodsworth et al. 2023, Development and validation of an international preoperative risk "
        "assessment model for postoperative delirium",
        60,
        (
            "age_years",
            "bmi",
            "asa_class",
            "delirium_history",
            "cognitive_impairment",
            "medication_count",
            "surgical_risk",
            "open_cavity",
            "crp",
        ),
    ),
    "daily": Recipe(
        "Daily inpatient",
        "A positive delirium screen in the next 24 hours",
        "every inpatient, as of 05:00",
        "Daily Automated Prediction of Delirium Risk in Hospitalized Patients: Model Development "
        "and Validation",
    ),
    "actions": Recipe(
        "Clinician actions",
        "Delirium during an admission that has ended",
        "labelling past admissions",
        "Coombes et al. 2021, A novel model to label delirium in an intensive care unit from "
        "clinician actions",
    ),
}
PREOPERATIVE = "surge-ahead", "knee", "preop-logistic"
