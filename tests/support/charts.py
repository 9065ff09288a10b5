"""Builds the resources of a fictional patient, dated against the time of the test run."""

import itertools
from datetime import UTC, datetime, timedelta

NOW = datetime.now(UTC).replace(microsecond=0)
# Midnight exactly is read as a date without a time, so no whole hours from now may fall on it.
NOW -= timedelta(seconds=NOW.second == 0)
# Here it is about noon of NOW's date, so that no test runs across midnight or 05:00.
ZONE = f"Etc/GMT{NOW.hour - 12:+}"
SUBJECT = {"reference": "Patient/p1"}

SNOMED = "http://snomed.info/sct"
ICD10CM = "http://hl7.org/fhir/sid/icd-10-cm"
LOINC = "http://loinc.org"
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
FEATURE = "urn:delirium-cds:feature"

_numbers = itertools.count(1)


def ago(days=0, **more):
    return (NOW - timedelta(days=days, **more)).isoformat()


def ahead(days=0, **more):
    return (NOW + timedelta(days=days, **more)).isoformat()


def coded(system, code, text=None):
    return {"coding": [{"system": system, "code": code}]} | ({"text": text} if text else {})


def concept(what):
    """A name, a (system, code) pair, or a CodeableConcept as it is."""
    if isinstance(what, str):
        return {"text": what}
    return coded(*what) if isinstance(what, tuple) else what


def resource(type_name, defaults, fields):
    """A field given as None is left out."""
    whole = {"resourceType": type_name, "id": f"r{next(_numbers)}", "subject": SUBJECT}
    return {key: value for key, value in (whole | defaults | fields).items() if value is not None}


def patient(age=80, months=0, **fields):
    year, month = divmod(NOW.year * 12 + NOW.month - 1 - age * 12 - months, 12)
    born = f"{year}-{month + 1:02}-01"
    defaults = {"id": "p1", "subject": None, "birthDate": born, "gender": "female"}
    return resource("Patient", defaults, fields)


def condition(what, status="active", verification=None, **fields):
    systems = "http://terminology.hl7.org/CodeSystem/condition-"
    defaults = {
        "code": concept(what),
        "clinicalStatus": status and coded(f"{systems}clinical", status),
        "verificationStatus": verification and coded(f"{systems}ver-status", verification),
        "recordedDate": ago(400),
    }
    return resource("Condition", defaults, fields)


def drug(what, **fields):
    defaults = {"status": "active", "intent": "order", "authoredOn": ago(200)}
    named = {"medicationCodeableConcept": what and concept(what)}
    return resource("MedicationRequest", defaults | named, fields)


def draft_drug(what, **fields):
    return drug(what, **{"status": "draft", "authoredOn": None} | fields)


def statement(what, **fields):
    defaults = {"status": "active", "medicationCodeableConcept": concept(what)}
    return resource("MedicationStatement", defaults | {"dateAsserted": ago(20)}, fields)


def observation(what, value=None, unit=None, when=None, **fields):
    defaults = {"status": "final", "code": concept(what), "effectiveDateTime": when or ago(hours=2)}
    if isinstance(value, bool):
        defaults["valueBoolean"] = value
    elif isinstance(value, str):
        defaults["valueString"] = value
    elif isinstance(value, tuple | dict):
        defaults["valueCodeableConcept"] = concept(value)
    elif value is not None:
        units = {"system": "http://unitsofmeasure.org", "code": unit} if unit else {}
        defaults["valueQuantity"] = {"value": value} | units
    return resource("Observation", defaults, fields)


def stated(name, value=None, **fields):
    return observation((FEATURE, name), value, **fields)


def order(what, **fields):
    defaults = {"status": "active", "intent": "order", "code": concept(what), "authoredOn": ago(3)}
    return resource("ServiceRequest", defaults, fields)


def draft_order(what, **fields):
    return order(what, **{"status": "draft", "authoredOn": None} | fields)


def procedure(what, **fields):
    return resource("Procedure", {"status": "completed", "code": concept(what)}, fields)


def appointment(what, **fields):
    defaults = {"status": "booked", "subject": None, "serviceType": [concept(what)]}
    return resource("Appointment", defaults | {"participant": [{"actor": SUBJECT}]}, fields)


def admission(start, end=None, **fields):
    period = {"start": start} | ({"end": end} if end else {})
    defaults = {"status": "finished" if end else "in-progress", "class": {"code": "IMP"}}
    return resource("Encounter", defaults | {"period": period}, fields)


def bundle(*resources, **fields):
    entries = {"entry": [{"resource": r} for r in resources]} if resources else {}
    return {"resourceType": "Bundle", "type": "searchset"} | entries | fields


def outcome(severity="error", code="exception", detail=None):
    details = {"details": coded("urn:example:vendor", detail)} if detail else {}
    issue = {"severity": severity, "code": code} | details
    return {"resourceType": "OperationOutcome", "issue": [issue]}


HIP = SNOMED, "52734007"
ALZHEIMER = SNOMED, "26929004"
PARKINSON = SNOMED, "49049000"
DELIRIUM = ICD10CM, "F05"
CREATININE = LOINC, "2160-0"
WEIGHT = LOINC, "29463-7"
CAM = LOINC, "52495-9"
LORAZEPAM = RXNORM, "197901"


def hypertension():
    """Shows that the problem list is kept, and counts towards nothing."""
    return condition((SNOMED, "38341003", "Hypertension"))


def fit():
    """Every answer that a chart seldom holds, at its most favourable."""
    answers = {"asa_class": 2, "frailty": 2, "surgery_minutes": 70, "creatinine_clearance": 80}
    answers |= {"moca_memory": 5, "moca_orientation": 6, "moca_fluency": 1}
    answers |= {"recent_fall": False, "isolation": False}
    return [stated(name, value) for name, value in answers.items()]
