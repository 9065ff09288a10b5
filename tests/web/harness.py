"""Driving the demo without a browser, and small servers for it to talk to."""

import threading
from contextlib import contextmanager

import requests
from werkzeug.serving import make_server
from werkzeug.wrappers import Request

from cds_service.web.demo.app import create_app
from cds_service.web.demo.catalogue import CATALOGUE
from cds_service.web.demo.cds_client import CdsClient
from cds_service.web.demo.ehr import Ehr
from cds_service.web.demo.fixture_records import FixtureRecords
from cds_service.web.demo.oauth import AuthServer, Registration

HOSTILE = "<img src=x onerror=alert(1)> [click](https://example.org) **bold**"


class Demo:
    """Makes the calls that the page makes."""

    def __init__(self, url):
        self.url = url

    def post(self, call, **body):
        return requests.post(f"{self.url}/api/{call}", json=body, timeout=60)

    def ask(self, call, **body):
        answer = self.post(call, **body)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def draft(self, patient, order):
        item = CATALOGUE[order]
        return self.ask("draft", patient=patient, kind=item.kind, name=item.name)

    def fire(self, patient, order=None):
        if order is None:
            return self.ask("patient-view", patient=patient)
        return self.ask("order-sign", patient=patient, orders=[self.draft(patient, order)])


def actions(card, kind):
    offered = (action for s in card.get("suggestions", []) for action in s.get("actions", []))
    return [action for action in offered if action["type"] == kind]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def topic(card):
    return card["source"]["topic"]["code"]


@contextmanager
def stub(answer):
    """Serves `answer(request)` on loopback. Yields the URL and the requests seen so far."""
    seen = []

    @Request.application
    def app(request):
        seen.append((request.method, request.path))
        return answer(request)

    server = make_server("127.0.0.1", 0, app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=(0.05,))
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}", seen
    finally:
        server.shutdown()
        thread.join()


@contextmanager
def smart_ehr(service_url, **options):
    """The mock EHR on a port of its own. Yields the Ehr and the requests that it has seen.

    `options` are those of Registration, and can be changed later in `ehr.auth.app`. The app's
    launch URL takes the query `ehr.auth.launch(patient)`; `ehr.filed` holds what it writes.
    """
    with stub(lambda _: app) as (url, seen):
        auth = AuthServer(url, Registration(f"{service_url}/app/callback", **options))
        ehr = Ehr(FixtureRecords(), CdsClient(service_url, 30), auth.fhir_base, auth)
        app = create_app(ehr)
        yield ehr, seen
