"""A fictional patient's course in hospital, around one morning."""

import json
from base64 import b64encode
from datetime import UTC, datetime, timedelta

from cds_service.chart.records import Records, by_key
from cds_service.fhir.decode import decode
from cds_service.fhir.resources import Location, Medication, Patient
from tests.support.assessing import default_assessor
from tests.support.charts import CAM, bundle, concept, observation, patient, resource

MORNING = datetime(2024, 6, 10, 5, tzinfo=UTC)
AT = MORNING.timestamp()


def hour(hours):
    """Counted from that morning."""
    return (MORNING + timedelta(hours=hours)).isoformat()


def records_of(*resources, gaps=()):
    if not any(r["resourceType"] == "Patient" for r in resources):
        resources = patient(birthDate="1944-01-01"), *resources
    page = decode(json.dumps(bundle(*resources)).encode())
    assert not page.damaged
    records = Records(page.of(Patient)[0], page.resources, locations=by_key(page.of(Location)))
    records.medications |= by_key(page.of(Medication))
    records.gaps |= dict.fromkeys(gaps, "the file was cut off")
    return records


def course_of(*resources, gaps=(), assessor=None):
    return (assessor or default_assessor()).course(records_of(*resources, gaps=gaps))


def screen(hours, result, **fields):
    return observation(CAM, result, when=hour(hours), **fields)


def dose(what, hours, amount=None, unit="mg", method=None, **fields):
    dosage = {} if amount is None else {"dose": {"value": amount, "unit": unit}}
    defaults = {
        "status": "completed",
        "medicationCodeableConcept": what and concept(what),
        "effectiveDateTime": None if hours is None else hour(hours),
        "dosage": dosage | ({"method": {"text": method}} if method else {}),
    }
    return resource("MedicationAdministration", defaults, fields)


def note(text, hours=0, kind="text/plain", attachment=None, **fields):
    data = b64encode(text if isinstance(text, bytes) else text.encode()).decode()
    content = [{"attachment": {"contentType": kind, "data": data} | (attachment or {})}]
    defaults = {"status": "current", "date": hour(hours), "content": content}
    return resource("DocumentReference", defaults, fields)
