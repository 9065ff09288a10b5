"""Who is on our own server before any test. Their records would show in anyone's result."""

from tests.support import charts

AGES = {"other-1": 91, "other-2": 74, "other-3": 35}


def other_patients():
    return [resource for patient, age in AGES.items() for resource in _chart(patient, age)]


def _chart(patient, age):
    theirs = {"subject": {"reference": f"Patient/{patient}"}}
    records = [
        charts.condition(charts.ALZHEIMER, **theirs),
        charts.condition(charts.PARKINSON, **theirs),
        charts.drug(charts.LORAZEPAM, **theirs),
        charts.statement("zolpidem", **theirs),
        charts.observation(charts.CREATININE, 4.2, "mg/dL", **theirs),
        charts.observation(charts.CAM, True, **theirs),
        charts.order(charts.HIP, **theirs),
        charts.admission(charts.ago(1), **theirs),
    ]
    return [
        charts.patient(age, id=patient, name=[{"family": "Bystander", "given": [patient]}]),
        *(record | {"id": f"{patient}-{n}"} for n, record in enumerate(records)),
    ]
