"""The draft orders that cards offer."""

from collections.abc import Iterable
from typing import Any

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
