"""A site with a worklist, an EHR to sign in at, and users without a browser."""

import html
import json
import re
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

import requests
from msgspec.structs import replace

from cds_service.census.plan import Plan
from cds_service.census.run import Taker
from cds_service.config import Worklist
from cds_service.fhir.dates import ALWAYS, DAY, NEVER
from cds_service.store.migrate import migrate
from cds_service.store.rounds import audit_of
from cds_service.web.demo.oauth import CLIENT_ID
from cds_service.web.demo.records import USER
from tests.census.hospital import MORNING, export
from tests.web.app.clinic import clinic_in

COLLEAGUE = "Practitioner/colleague"


class Team:
    def __init__(self, clinic, folder):
        self.clinic, self.ehr, self.service = clinic, clinic.ehr, clinic.service
        self.home, self.files = f"{clinic.url}/app/worklist", folder / "export"

    def census(self, *charts, days_ago=0, client=0):
        if charts:
            export(self.files, *charts)
        plan = Plan(
            self.service.config.clients[client], MORNING - days_ago * DAY, (self.files,), ""
        )
        Taker(self.service.assessor, plan).take(lambda _: None)

    def try_sign_in(self, user=USER, query=""):
        self.ehr.auth.user = user
        page = requests.get(f"{self.home}/launch?{query}", timeout=60)
        if not page.ok:
            return page
        start = json.loads(html.unescape(re.search('data-start="(.*?)"', page.text)[1]))
        back = requests.get(start["url"], allow_redirects=False, timeout=60).headers["Location"]
        held = urlencode(start["ticket"] | dict(parse_qsl(urlsplit(back).query)))
        return requests.post(f"{self.home}/api/session", headers={"X-Launch": held}, timeout=60)

    def sign_in(self, *arguments, **options):
        reply = self.try_sign_in(*arguments, **options)
        assert reply.status_code == 200, reply.text
        return Member(self.home, reply.json()["secret"])

    def audit(self):
        migrate(engine := self.service.keeper.database.engine)
        return list(audit_of(engine, ALWAYS, NEVER, None, {}))


class Member:
    def __init__(self, home, secret):
        self.home, self.secret = home, secret

    def post(self, action, headers=None, **form):
        headers = {"Authorization": f"Bearer {self.secret}"} | (headers or {})
        return requests.post(f"{self.home}/api/{action}", json=form, headers=headers, timeout=60)

    def do(self, action, **form):
        reply = self.post(action, **form)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def patients(self, action="view", **form):
        return re.findall('data-patient="(.*?)"', self.do(action, **form)["html"])

    def text(self, action="view", **form):
        return " ".join(
            html.unescape(re.sub("<.*?>", " ", self.do(action, **form)["html"])).split()
        )


@contextmanager
def team_in(folder, users=(USER, COLLEAGUE), more=lambda client: (), **options):
    """`more` makes further clients from the usual one. With no `users`, there is no worklist."""

    def clients(client):
        worklist = None if users is None else Worklist(CLIENT_ID, users=users)
        return replace(client, worklist=worklist), *more(client)

    with clinic_in(folder, clients=clients, **options) as clinic:
        yield Team(clinic, folder)
