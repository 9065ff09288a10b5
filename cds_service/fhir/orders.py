"""The draft orders that cards offer."""

from collections.abc import Iterable
from typing import Any

from cds_service.fhir.datatypes import each
from cds_service.fhir.resources import PROPOSED, ServiceRequest

# Epic takes the ordering mode from this category, on a ServiceRequest too.
INPATIENT = {
    "system": "http://terminology.hl7.org/CodeSystem/medicationrequest-category",
    "code": "inpatient",
}


def draft_service_request(
    codings: Iterable[dict[str, str]], name: str, instructions: str, patient: str
) -> dict[str, Any]:
    return {
        "resourceType": "ServiceRequest",
        "status": "draft",
        "intent": "proposal",
        "category": [{"coding": [INPATIENT]}],
        "code": {"coding": list(codings), "text": name},
        "subject": {"reference": f"Patient/{patient}"},
        "note": [{"text": instructions}],
    }


def is_only_proposed(request: ServiceRequest) -> bool:
    """An EHR may sign one of our drafts by changing its status alone. Their category tells them."""
    return request.intent in PROPOSED and not any(
        (coding.system, coding.code) == (INPATIENT["system"], INPATIENT["code"])
        for concept in each(request.category)
        for coding in concept.coding
    )
