"""The resources that the app writes: https://hl7.org/fhir/R4/riskassessment.html"""

from collections.abc import Iterable
from typing import Any

from cds_service.fhir.dates import iso

Json = dict[str, Any]

IDENTIFIER = "urn:delirium-cds:record"
_HL7 = "http://terminology.hl7.org/CodeSystem"
_DELIRIUM = {"system": "http://snomed.info/sct", "code": "2776000", "display": "Delirium"}
_LIKELIHOODS = {"low": "low", "medium": "moderate", "high": "high", "very-high": "high"}


def stated_observation(
    code: dict[str, str], name: str, value: bool | float | None, unit: str, patient: str, at: float
) -> Json:
    """A value of None is "cannot assess". Without a unit, a number is a score."""
    said: Json
    if value is None:
        reason = _coded("data-absent-reason", "asked-unknown") | {"text": "Cannot assess"}
        said = {"dataAbsentReason": reason}
    elif isinstance(value, bool):
        said = {"valueBoolean": value}
    elif unit:
        ucum = {"unit": unit, "system": "http://unitsofmeasure.org", "code": unit}
        said = {"valueQuantity": {"value": value} | ucum}
    else:
        said = {"valueInteger": int(value)}
    return {
        "resourceType": "Observation",
        "status": "final",
        "category": [_coded("observation-category", "survey")],
        "code": {"coding": [code], "text": name},
        "subject": {"reference": f"Patient/{patient}"},
        "effectiveDateTime": iso(at),
    } | said


def risk_assessment(
    patient: str, performer: str, method: str, prediction: Json, basis: Iterable[str], note: str
) -> Json:
    fields = {
        "resourceType": "RiskAssessment",
        "status": "final",
        "code": {"text": "Delirium risk"},
        "method": {"text": method},
        "subject": {"reference": f"Patient/{patient}"},
        "performer": {"reference": performer},
        "basis": [{"reference": reference} for reference in basis],
        "prediction": [prediction] if prediction else [],
        "note": [{"text": note}],
    }
    return {name: value for name, value in fields.items() if value}


def prediction(rationale: str, band: str, figure: int | None, span: tuple[int, int] | None) -> Json:
    """Figures are in per cent, as R4 has them. An open band gives no qualitative risk."""
    found: Json = {"outcome": {"coding": [_DELIRIUM]}, "rationale": rationale}
    if band in _LIKELIHOODS:
        found["qualitativeRisk"] = _coded("risk-probability", _LIKELIHOODS[band])
    if figure is not None:
        found["probabilityDecimal"] = figure
    elif span:
        unit = {"unit": "%", "system": "http://unitsofmeasure.org", "code": "%"}
        low, high = ({"value": end} | unit for end in span)
        found["probabilityRange"] = {"low": low, "high": high}
    return found


def _coded(system: str, code: str) -> Json:
    return {"coding": [{"system": f"{_HL7}/{system}", "code": code}]}
