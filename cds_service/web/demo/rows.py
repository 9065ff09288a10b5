"""Turns FHIR resources into the plain text of the chart's banner and lists."""

from datetime import UTC, date, datetime
from typing import Any

from cds_service.web.demo.records import Json, dig, items, text

_SYSTOLIC = "8480-6"


def name_of(patient: Json) -> str:
    name = dig(patient, "name", 0)
    parts = [text(given) for given in items(name, "given")] + [text(name, "family")]
    return " ".join(parts).strip() or text(name, "text") or "Unnamed patient"


def banner(patient: Json) -> Json:
    return {
        "id": text(patient, "id"),
        "name": name_of(patient),
        "sex": text(patient, "gender"),
        "born": text(patient, "birthDate"),
        "age": _age(text(patient, "birthDate")),
        "mrn": text(patient, "identifier", 0, "value"),
        "deceased": patient.get("deceasedBoolean") is True or "deceasedDateTime" in patient,
    }


def row(resource: Json, medications: dict[str, Json]) -> dict[str, str]:
    """`medications` are the Medication resources that came with the search, by id."""
    status = _first(resource, "status") or text(resource, "clinicalStatus", "coding", 0, "code")
    verification = text(resource, "verificationStatus", "coding", 0, "code")
    is_ward_drug = resource["resourceType"] == "MedicationRequest" and (
        text(resource, "category", 0, "coding", 0, "code") == "inpatient"
    )
    labels = (status, verification, "inpatient" if is_ward_drug else "")
    usual = ("", "active", "final", "confirmed")
    return {
        "name": _title(resource, medications) or "Unnamed entry",
        "value": _value(resource) or _risk(dig(resource, "prediction", 0)),
        "note": text(resource, "dosageInstruction", 0, "text")
        or text(resource, "dosage", 0, "text"),
        "status": ", ".join(label for label in labels if label not in usual),
        "date": _first(resource, "effectiveDateTime", "onsetDateTime", "performedDateTime", "start")
        or _first(resource, "authoredOn", "recordedDate", "dateAsserted", "issued")
        or text(resource, "occurrenceDateTime")
        or text(resource, "performedPeriod", "start"),
    }


def _age(born: str) -> int | None:
    try:
        birthday = date.fromisoformat(born)
    except ValueError:
        return None
    today = datetime.now(UTC).date()
    return today.year - birthday.year - ((today.month, today.day) < (birthday.month, birthday.day))


def _first(value: Any, *keys: str) -> str:
    return next(filter(None, (text(value, key) for key in keys)), "")


def _concept(concept: Any) -> str:
    return text(concept, "text") or _first(dig(concept, "coding", 0), "display", "code")


def _title(resource: Json, medications: dict[str, Json]) -> str:
    contained = {f"#{text(held, 'id')}": held for held in items(resource, "contained")}
    key = text(resource, "medicationReference", "reference").rpartition("/")[2]
    return (
        _concept(resource.get("code"))
        or _concept(resource.get("medicationCodeableConcept"))
        or _concept(dig(contained.get(key) or medications.get(key), "code"))
        or text(resource, "medicationReference", "display")
        or _concept(dig(resource, "serviceType", 0))
        or text(resource, "description")
    )


def _value(resource: Any) -> str:
    if isinstance(answer := dig(resource, "valueBoolean"), bool):
        return "Yes" if answer else "No"
    if quantity := dig(resource, "valueQuantity"):
        number = dig(quantity, "value")
        shown = f"{number:g}" if isinstance(number, float) else text(number)
        return f"{text(quantity, 'comparator')}{shown} {_first(quantity, 'unit', 'code')}".strip()
    # A blood pressure reads systolic first, in whatever order the server lists it.
    parts = sorted(
        items(resource, "component"),
        key=lambda part: text(part, "code", "coding", 0, "code") != _SYSTOLIC,
    )
    return (
        _first(resource, "valueInteger", "valueString")
        or _concept(dig(resource, "valueCodeableConcept"))
        or " / ".join(filter(None, map(_value, parts)))
        or _concept(dig(resource, "dataAbsentReason"))
    )


def _risk(prediction: Any) -> str:
    ends = [text(prediction, "probabilityRange", end, "value") for end in ("low", "high")]
    figure = text(prediction, "probabilityDecimal") or "–".join(filter(None, ends))
    return figure and f"{figure}%"
