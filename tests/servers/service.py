"""The real `serve` command, and an EHR that calls it over HTTP."""

import json
import os
import socket
import sys
import uuid
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
import requests

from tests.servers.processes import free_port, running, wait_until
from tests.support.card_rules import check_response
from tests.support.charts import bundle
from tests.support.ehr import ISSUER, Signer, metric_in

COMMAND = [sys.executable, "-m", "cds_service"]


class Service:
    def __init__(self, folder, fhir_servers=(), store="sqlite:///delirium.db", program=COMMAND):
        self.program = program
        self.signer = Signer()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / "serve.log"
        self.config = folder / "config.toml"
        self.process = None
        (folder / "keys.json").write_text(self.signer.jwks)
        hosts = [urlsplit(url).hostname for url in fhir_servers]
        # A cold or public server is slow, and these tests are not about speed.
        self.config.write_text(f"""
            public_url = "{self.url}"
            store = "{store}"
            timezone = "UTC"
            deadline_seconds = 100
            plain_http_hosts = {json.dumps(hosts)}

            [[clients]]
            issuer = "{ISSUER}"
            jwks_file = "keys.json"
            fhir_servers = {json.dumps(list(fhir_servers))}
        """)

    def command(self, workers=1):
        options = f"--config={self.config}", f"--port={self.port}", f"--workers={workers}"
        return [*self.program, "serve", *options]

    @contextmanager
    def serving(self, workers=1):
        command, alive = self.command(workers), f"{self.url}/healthz"
        environment = os.environ | {"TMPDIR": str(self.config.parent)}
        with running(command, alive, self.log, env=environment) as self.process:
            wait_until(lambda: sum(map(_listens, self.workers())) == workers)
            yield self

    def workers(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if "--multiprocessing-fork" in child.cmdline()]

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def events(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def headers(self, path):
        return self.signer.headers(f"{self.url}/cds-services/delirium-{path}")

    def post(self, path, headers=None, session=requests, **body):
        url = f"{self.url}/cds-services/delirium-{path}"
        return session.post(url, headers=headers or self.headers(path), timeout=120, **body)

    def metric(self, name, **labels):
        text = requests.get(f"{self.url}/metrics", timeout=60).text
        return metric_in(text, name, **labels)

    def templates(self):
        url = f"{self.url}/cds-services"
        reply = requests.get(url, headers=self.signer.headers(url), timeout=60)
        assert reply.status_code == 200
        return {service["hook"]: service["prefetch"] for service in reply.json()["services"]}

    def prefetch(self, fhir, patient, hook="patient-view"):
        """As EHRs do it: the first page of each of discovery's templates."""
        return {
            key: fhir.get(template.replace("{{context.patientId}}", patient))
            for key, template in self.templates()[hook].items()
        }

    def call(self, patient, signing=None, prefetch=None, fhir=None):
        """patient-view, or order-sign if an order is being signed."""
        context = {"userId": "Practitioner/u1", "patientId": patient}
        body = {"hook": hook_for(signing), "hookInstance": str(uuid.uuid4()), "context": context}
        if signing:
            context["draftOrders"] = bundle(signing, type="collection")
        if prefetch:
            body["prefetch"] = prefetch
        if fhir:
            body["fhirServer"] = fhir.base
        if fhir and fhir.token:
            body["fhirAuthorization"] = {"access_token": fhir.token, "token_type": "Bearer"}
        return self.send(body)

    def send(self, body):
        reply = self.post(body["hook"], json=body)
        assert reply.status_code == 200, reply.text
        return checked(reply.json())


def _listens(worker):
    return any(c.status == psutil.CONN_LISTEN for c in worker.net_connections())


def hook_for(signing):
    return "order-sign" if signing else "patient-view"


def checked(response):
    """The cards, held to the CDS Hooks rules, less the uuids and links of a hook call."""
    check_response(response)
    for card in response["cards"]:
        card.pop("links", None)
        for part in (card, *card.get("suggestions", ())):
            del part["uuid"]
    return response["cards"]


def topics(cards):
    return [card["source"]["topic"]["code"] for card in cards]
