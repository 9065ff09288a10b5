"""A calling EHR: its key, its tokens and its requests."""

import json
import time
import uuid
from datetime import UTC, datetime, timedelta

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from prometheus_client.parser import text_string_to_metric_families

from cds_service.config import Client, Config
from cds_service.hooks.app import create_app
from cds_service.hooks.service import Service
from tests.support.card_rules import check_response
from tests.support.charts import bundle

ISSUER = "https://ehr.example.org"
PUBLIC_URL = "https://cds.example.org"
KEYS = {
    "Condition": "conditions",
    "MedicationRequest": "medicationRequests",
    "MedicationStatement": "medicationStatements",
    "Observation": "observations",
    "Procedure": "procedures",
    "ServiceRequest": "serviceRequests",
    "Appointment": "appointments",
    "Encounter": "encounters",
}


class Signer:
    def __init__(self, key_id="key-1", algorithm="ES384"):
        self.key_id, self.algorithm = key_id, algorithm
        elliptic = algorithm.startswith("ES")
        self.key = (
            ec.generate_private_key(ec.SECP384R1())
            if elliptic
            else rsa.generate_private_key(65537, 2048)
        )

    @property
    def jwks(self):
        public = jwt.get_algorithm_by_name(self.algorithm).to_jwk(self.key.public_key(), True)
        return json.dumps({"keys": [public | {"kid": self.key_id}]})

    def token(self, audience, **changes):
        now = int(time.time())
        claims = {
            "iss": ISSUER,
            "aud": audience,
            "iat": now,
            "exp": now + 300,
            "jti": str(uuid.uuid4()),
        }
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        return jwt.encode(claims, self.key, self.algorithm, {"kid": self.key_id})

    def headers(self, audience, **changes):
        return {"Authorization": f"Bearer {self.token(audience, **changes)}"}


def hook_request(*resources, signing=None, **fields):
    """With complete prefetch: patient-view, or order-sign if there are orders being signed."""
    patient = next(r for r in resources if r["resourceType"] == "Patient")
    prefetch = {"patient": patient} | {
        key: bundle(*(r for r in resources if r["resourceType"] == name))
        for name, key in KEYS.items()
    }
    context = {"userId": "Practitioner/u1", "patientId": patient["id"]}
    if signing is not None:
        context["draftOrders"] = bundle(*signing, type="collection")
    hook = "patient-view" if signing is None else "order-sign"
    return {
        "hook": hook,
        "hookInstance": str(uuid.uuid4()),
        "context": context,
        "prefetch": prefetch,
    } | fields


class Ehr:
    """Calls the real application in this process, with real tokens."""

    def __init__(self, folder, fhir_servers=(), **settings):
        self.signer = Signer()
        self.jwks_file = folder / "keys.json"
        self.jwks_file.write_text(self.signer.jwks)
        client = Client(ISSUER, str(self.jwks_file), fhir_servers=tuple(fhir_servers))
        settings = {"store": f"sqlite:///{folder / 'store.db'}", "clients": (client,)} | settings
        self.service = Service(Config(PUBLIC_URL, **settings))
        self.http = create_app(self.service).test_client()

    def discover(self):
        return self.http.get(
            "/cds-services", headers=self.signer.headers(f"{PUBLIC_URL}/cds-services")
        )

    def post(self, body, hook=None, headers=None):
        path = f"/cds-services/delirium-{hook or body['hook']}"
        headers = self.signer.headers(PUBLIC_URL + path) if headers is None else headers
        data = body if isinstance(body, bytes) else json.dumps(body)
        return self.http.post(path, data=data, headers=headers, content_type="application/json")

    def feedback(self, *items, hook="order-sign", **claims):
        path = f"/cds-services/delirium-{hook}/feedback"
        headers = self.signer.headers(PUBLIC_URL + path, **claims)
        return self.http.post(path, json={"feedback": items}, headers=headers)

    def metric(self, name, **labels):
        return metric_in(self.http.get("/metrics").text, name, **labels)

    def cards(self, body):
        """By topic. Every response is held to the rules of CDS Hooks on the way."""
        response = self.post(body)
        assert response.status_code == 200, response.text
        check_response(response.json)
        return {card["source"]["topic"]["code"]: card for card in response.json["cards"]}

    def view(self, *resources):
        return self.cards(hook_request(*resources))

    def sign(self, drafts, *resources):
        return self.cards(hook_request(*resources, signing=drafts))


@pytest.fixture(scope="session")
def ehr(tmp_path_factory):
    return Ehr(tmp_path_factory.mktemp("ehr"), timezone="UTC")


def decision(card, outcome="overridden", reason="alreadyInPlace", hours_ago=0):
    when = datetime.now(UTC) - timedelta(hours=hours_ago)
    item = {"card": card["uuid"], "outcome": outcome, "outcomeTimestamp": when.isoformat()}
    if outcome == "accepted":
        return item | {"acceptedSuggestions": [{"id": card["suggestions"][0]["uuid"]}]}
    coding = {"system": "urn:delirium-cds:override", "code": reason}
    return item | {"overrideReason": {"reason": coding}}


def metric_in(text, name, **labels):
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    chosen = [s for s in samples if s.name == f"delirium_cds_{name}"]
    assert chosen, f"no metric is called {name}"
    return sum(s.value for s in chosen if labels.items() <= s.labels.items())


def result_of(card):
    return card["extension"]["delirium-cds.assessment"]
