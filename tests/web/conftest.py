import json

import pytest
from werkzeug.wrappers import Response

from cds_service.web.demo.launch import serving
from tests.web.harness import HOSTILE, Demo, stub


@pytest.fixture
def demo():
    with serving(None, 0) as url:
        yield Demo(url)


@pytest.fixture
def junk_server():
    """A FHIR server with markup in its text, resources of the wrong shape and a broken search."""
    subject = {"reference": "Patient/odd"}
    patient = {
        "resourceType": "Patient",
        "id": "odd",
        "name": [{"text": HOSTILE}],
        "birthDate": "1940-05-05",
    }
    dementia = {"coding": [{"system": "http://snomed.info/sct", "code": "26929004"}]}
    held = {
        "Patient": [
            patient,
            {"resourceType": "Patient", "id": "shapeless", "name": "x", "birthDate": ["1940"]},
            {"resourceType": "Patient", "id": "../elsewhere"},
            None,
        ],
        "Condition": [
            {
                "resourceType": "Condition",
                "id": "c1",
                "subject": subject,
                "code": dementia | {"text": f"Dementia {HOSTILE}"},
            }
        ],
        "Observation": [{"resourceType": "Observation", "code": 7, "valueQuantity": [[]]}, "x"],
    }

    def answer(request):
        kind = request.path.strip("/")
        if kind == "Procedure":
            return Response("<html>Try later</html>", mimetype="text/html")
        entries = [{"resource": resource} for resource in held.get(kind, [])]
        body = {
            "metadata": {"resourceType": "CapabilityStatement", "fhirVersion": "4.0.1"},
            "Patient/odd": patient,
        }.get(kind, {"resourceType": "Bundle", "type": "searchset", "entry": entries})
        return Response(json.dumps(body), mimetype="application/fhir+json")

    with stub(answer) as server:
        yield server
