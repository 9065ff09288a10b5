"""An EHR with a real authorisation server, the service beside it, and a visit without a browser."""

import html
import json
import re
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

import requests
from flask import Flask

from cds_service.config import App, Client, Config
from cds_service.hooks.service import Service
from cds_service.web import site
from cds_service.web.demo import fhir_api, oauth
from cds_service.web.demo.filed import Filed
from cds_service.web.demo.records import USER, Unavailable
from tests.support import charts as c
from tests.support.card_rules import check_response
from tests.support.ehr import ISSUER, Signer, hook_request
from tests.web.harness import stub

# With a routine chart they settle the risk: high, and low.
FRAIL = {"surgery_minutes": "240", "asa_class": "3", "moca_memory": "1", "frailty": "6"}
FIT = {"surgery_minutes": "60", "asa_class": "2", "moca_memory": "5", "frailty": "2"}


def routine(*more, operation=True, **fields):
    person = c.patient(**{"name": [{"given": ["Pat"], "family": "Fictional"}]} | fields)
    booked = [c.order(c.HIP, id="o1", occurrenceDateTime=c.ahead(5))] if operation else []
    return [person, c.hypertension(), c.drug("Ramipril 5 mg tablet"), *booked, *more]


class SmartEhr:
    """`chart` can be changed at any time. `intercept` may answer a request in the EHR's place."""

    def __init__(self, url, seen, service_url, **registration):
        self.url, self.seen, self.chart, self.filed = url, seen, routine(), Filed()
        self.intercept = lambda request: None
        self.auth = oauth.AuthServer(
            url, oauth.Registration(f"{service_url}/app/callback", **registration)
        )
        self.base = self.auth.fhir_base
        self.app = Flask(__name__)
        self.app.register_blueprint(fhir_api.blueprint(self, self.auth.grants, self.filed))
        self.app.register_blueprint(oauth.blueprint(self.auth))

    def get(self, path):
        kind, _, key = path.partition("?")[0].partition("/")
        found = [r for r in self.chart if r["resourceType"] == kind and key in ("", r["id"])]
        if key and not found:
            raise Unavailable("There is no such patient.", 404)
        return found[0] if key else c.bundle(*found, total=len(found))

    def written(self, kind, patient="p1"):
        return self.filed.of(patient, kind)


@contextmanager
def smart_ehr(service_url, **registration):
    with stub(lambda request: ehr.intercept(request) or ehr.app) as (url, seen):
        ehr = SmartEhr(url, seen, service_url, **registration)
        yield ehr


class Clinic:
    def __init__(self, url, ehr, signer, service=None):
        self.url, self.ehr, self.signer, self.service = url, ehr, signer, service

    def cards(self, signing=None, claims=None, **fields):
        """By topic, for the first patient of the chart with what the app wrote to it."""
        chart = [*self.ehr.chart, *self.ehr.written("Observation")]
        body = hook_request(*chart, signing=signing, fhirServer=self.ehr.base) | fields
        body["context"]["userId"] = USER
        url = f"{self.url}/cds-services/delirium-{body['hook']}"
        headers = self.signer.headers(url, **claims or {})
        reply = requests.post(url, json=body, headers=headers, timeout=60)
        assert reply.status_code == 200, reply.text
        check_response(reply.json())
        return {card["source"]["topic"]["code"]: card for card in reply.json()["cards"]}

    def risk(self, *arguments, **fields):
        return self.cards(*arguments, **fields)["deliriumRisk"]

    def launch_url(self, card=None, patient="p1", **user):
        link = card["links"][0] if card else {"url": f"{self.url}/app/launch"}
        query = self.ehr.auth.launch(patient, link.get("appContext"), **user)
        return f"{link['url']}{'&' if '?' in link['url'] else '?'}{query}"

    def authorise(self, *arguments, **options):
        """What the browser holds when it is back at the callback."""
        page = requests.get(self.launch_url(*arguments, **options), timeout=60)
        assert page.status_code == 200, page.text
        start = json.loads(html.unescape(re.search('data-start="(.*?)"', page.text)[1]))
        back = requests.get(start["url"], allow_redirects=False, timeout=60).headers["Location"]
        return start["ticket"] | dict(parse_qsl(urlsplit(back).query))

    def finish(self, held):
        headers = {"X-Launch": urlencode(held)}
        return requests.post(f"{self.url}/app/api/session", headers=headers, timeout=60)

    def visit(self, *arguments, **options):
        reply = self.finish(self.authorise(*arguments, **options))
        assert reply.status_code == 200, reply.text
        return Visit(self.url, reply.json()).do("view")


class Visit:
    """Makes the calls that the page makes."""

    def __init__(self, url, session):
        self.url, self.secret, self.http = url, session["secret"], requests
        self.form = {"patient": session["patient"], "typed": {}}

    def post(self, action, headers=None, **changes):
        headers = {"Authorization": f"Bearer {self.secret}"} | (headers or {})
        url = f"{self.url}/app/api/{action}"
        return self.http.post(url, json=self.form | changes, headers=headers, timeout=60)

    def do(self, action, **typed):
        self.form["typed"] |= typed
        reply = self.post(action)
        assert reply.status_code == 200, reply.text
        state = reply.json()
        self.html, self.said = state.pop("html"), " ".join(m[1] for m in state.pop("messages"))
        self.is_handout = state.pop("isHandout")
        self.form |= state
        return self

    def take_back(self, name):
        self.form["editing"] = name
        value = re.search(rf'id="{name}-back"[^>]* value="(.*?)"', self.do("view").html)[1]
        return self.do("view", **{name: value})

    def text(self, element=None):
        """Of the whole page, or of the element with that id; empty if there is none."""
        pattern = rf'<(\w+) id="{element}"[^>]*>(.*?)</\1>' if element else "()(.*)"
        found = re.search(pattern, self.html, re.S)
        return " ".join(html.unescape(re.sub("<.*?>", " ", found[2])).split()) if found else ""


@contextmanager
def clinic_in(folder, store=None, app=None, clients=None, path="", settings=None, **registration):
    """`clients` makes the configured clients from the usual one. `path` is the public URL's."""

    def serve(request):
        # As a proxy does.
        request.environ["PATH_INFO"] = request.path.removeprefix(path)
        return application

    signer = Signer()
    (folder / "keys.json").write_text(signer.jwks)
    with stub(serve) as (url, _), smart_ehr(url + path, **registration) as ehr:
        app = App(oauth.CLIENT_ID, **app or {})
        client = Client(ISSUER, str(folder / "keys.json"), fhir_servers=(ehr.base,), app=app)
        config = Config(
            url + path,
            clients(client) if clients else (client,),
            store=store or f"sqlite:///{folder / 'store.db'}",
            **{"timezone": c.ZONE} | (settings or {}),
        )
        application = site.create_app(service := Service(config))
        yield Clinic(url + path, ehr, signer, service)


def with_app(service, ehr, more=""):
    """Sets the app up in the configuration of a real `serve`."""
    text = service.config.read_text().replace("fhir_servers = []", f'fhir_servers = ["{ehr.base}"]')
    service.config.write_text(f'{text}\n[clients.app]\nclient_id = "{oauth.CLIENT_ID}"\n{more}')
