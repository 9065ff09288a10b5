"""How the chart words resources that the fictional patients do not have."""

import pytest

from cds_service.web.demo.rows import row


def test_a_blood_pressure_reads_systolic_first():
    parts = [
        {"code": {"coding": [{"code": code}]}, "valueQuantity": {"value": value}}
        for code, value in (("8462-4", 80), ("8480-6", 130))
    ]
    assert row({"resourceType": "Observation", "component": parts}, {})["value"] == "130 / 80"


@pytest.mark.parametrize(
    ("reference", "name"),
    [("#m", "Contained"), ("Medication/m", "Included"), ("Medication/other", "Displayed")],
)
def test_a_referenced_drug_is_named(reference, name):
    order = {
        "resourceType": "MedicationRequest",
        "contained": [{"id": "m", "code": {"text": "Contained"}}],
        "medicationReference": {"reference": reference, "display": "Displayed"},
    }
    assert row(order, {"m": {"code": {"text": "Included"}}})["name"] == name


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ({"prediction": [{"probabilityDecimal": 31}]}, "31%"),
        (
            {"prediction": [{"probabilityRange": {"low": {"value": 5}, "high": {"value": 55}}}]},
            "5–55%",
        ),
        ({"prediction": [{"rationale": "Risk factors"}]}, ""),
        ({"dataAbsentReason": {"text": "Cannot assess"}}, "Cannot assess"),
    ],
)
def test_what_the_app_writes_has_its_value(said, value):
    assert row({"resourceType": "RiskAssessment"} | said, {})["value"] == value
