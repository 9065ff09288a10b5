"""What can be ordered in the mock EHR, and the draft orders that result."""

import uuid
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from cds_service.fhir.orders import INPATIENT
from cds_service.web.demo.records import Json

Kind = Literal["operation", "drug"]

_SNOMED = "http://snomed.info/sct"
_RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
_SURGICAL = {"system": _SNOMED, "code": "387713003", "display": "Surgical procedure"}
_ORAL = {"system": _SNOMED, "code": "26643006", "display": "Oral route"}


class Item(NamedTuple):
    kind: Kind
    name: str
    code: str = ""  # SNOMED CT for an operation, RxNorm for a drug; none for free text
    directions: str = ""


CATALOGUE = {
    "hip-replacement": Item("operation", "Total hip replacement", "52734007"),
    "knee-replacement": Item("operation", "Total knee replacement", "609588000"),
    "colectomy": Item("operation", "Partial colectomy", "44378008"),
    "cholecystectomy": Item("operation", "Laparoscopic cholecystectomy", "45595009"),
    "cabg": Item("operation", "Coronary artery bypass grafting", "232717009"),
    "cataract": Item("operation", "Cataract extraction with lens implant", "385468004"),
    "acetaminophen": Item("drug", "Acetaminophen 500 mg", "198440", "Every 6 hours"),
    "diphenhydramine": Item("drug", "Diphenhydramine 25 mg", "1049630", "At bedtime"),
    "haloperidol": Item("drug", "Haloperidol 0.5 mg", "310670", "Twice daily"),
    "lorazepam": Item("drug", "Lorazepam 1 mg", "197901", "Every night"),
    "metoclopramide": Item("drug", "Metoclopramide 10 mg", "311666", "Three times daily"),
    "ondansetron": Item("drug", "Ondansetron 4 mg", "198052", "Every 8 hours"),
    "oxycodone": Item("drug", "Oxycodone 5 mg", "1049621", "Every 6 hours"),
    "zolpidem": Item("drug", "Zolpidem 5 mg", "854876", "At bedtime"),
}


def draft(item: Item, patient: str) -> Json:
    concept: Json = {"text": item.name}
    if item.code:
        system = _SNOMED if item.kind == "operation" else _RXNORM
        concept["coding"] = [{"system": system, "code": item.code}]
    if item.kind == "operation":
        order = {
            "resourceType": "ServiceRequest",
            "category": [{"coding": [_SURGICAL]}],
            "code": concept,
        }
    else:
        order = {
            "resourceType": "MedicationRequest",
            "category": [{"coding": [INPATIENT]}],
            "medicationCodeableConcept": concept,
        }
    if item.directions:
        order["dosageInstruction"] = [{"text": item.directions, "route": {"coding": [_ORAL]}}]
    return stamped(order, patient, "draft")


def stamped(order: Json, patient: str, status: str) -> Json:
    """The order as the EHR files it for this patient, now."""
    return order | {
        "id": str(uuid.uuid4()),
        "status": status,
        "intent": "order",
        "subject": {"reference": f"Patient/{patient}"},
        "authoredOn": datetime.now(UTC).isoformat(timespec="seconds"),
    }
