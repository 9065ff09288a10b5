"""A fictional hospital: its export, its configuration, and the real command."""

import json
import time
from collections import defaultdict
from zoneinfo import ZoneInfo

from click.testing import CliRunner

from cds_service import config
from cds_service.cli import main
from cds_service.fhir.dates import DAY, HOUR, Calendar, iso, last_morning
from cds_service.hooks.app import create_app
from cds_service.hooks.service import Service
from cds_service.store import lists
from cds_service.store.census import Owner
from cds_service.store.database import Database
from cds_service.store.engines import transaction
from cds_service.store.runs import standing_of
from tests.support import charts as c
from tests.support import models
from tests.support.charts import ZONE
from tests.support.ehr import ISSUER, PUBLIC_URL, Ehr

CALENDAR = Calendar(ZoneInfo(ZONE))
MORNING = last_morning(time.time(), CALENDAR)
SERVER = "https://ehr.example.org/fhir"
HEART_RATE = c.LOINC, "8867-4"


def before(days=0, hours=0):
    return iso(MORNING - days * DAY - hours * HOUR)


def screen(positive, hours=3):
    return c.observation(c.CAM, "positive" if positive else "negative", when=before(hours=hours))


def pulse(rate, hours=3):
    return c.observation(HEART_RATE, rate, "/min", when=before(hours=hours))


def inpatient(key, *more, age=80, ward="Ward A", stay=None, name=None):
    place = {"location": [{"location": {"display": ward}}]} if ward else {}
    history = c.hypertension(), c.drug("Amoxicillin", status="completed")
    records = stay or c.admission(before(days=4), **place), *history, *more
    person = c.patient(age, id=key, name=[{"text": name or f"Fictional {key}"}])
    return [person, *(r | {"subject": {"reference": f"Patient/{key}"}} for r in records)]


def in_hospital(key, hospital, ward, *more, **options):
    site = {"location": {"display": hospital}, "physicalType": c.coded("urn:example", "si")}
    where = {"location": [site, {"location": {"display": ward}}]}
    return inpatient(key, *more, stay=c.admission(before(days=4), **where), **options)


def ndjson(resources):
    return "".join(json.dumps(resource) + "\n" for resource in resources)


def export(folder, *charts):
    """A file for each type, in place of those that are there."""
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    by_type = defaultdict(list)
    for resource in (resource for chart in charts for resource in chart):
        by_type[resource["resourceType"]].append(resource)
    for kind, resources in by_type.items():
        (folder / f"{kind}.ndjson").write_text(ndjson(resources))
    return folder


class Hospital(Ehr):
    def __init__(self, folder, store=None):
        super().__init__(folder)
        self.folder, self.files, self.config = folder, folder / "export", folder / "config.toml"
        self.store = store or f"sqlite:///{folder / 'census.db'}"
        self.configure()

    def configure(self, top="", client='[clients.census]\npaths = ["export"]', model=None):
        if model:
            models.install(self.folder, model)
            (self.folder / "models").mkdir(exist_ok=True)
            (self.folder / "daily.json").replace(self.folder / "models/daily.json")
            top += '\nmodels_dir = "models"\nmodels = ["surge-ahead", "daily"]'
        self.config.write_text(
            f'public_url = "{PUBLIC_URL}"\ntimezone = "{ZONE}"\nstore = "{self.store}"\n{top}\n'
            f'[[clients]]\nissuer = "{ISSUER}"\njwks_file = "keys.json"\n'
            f'fhir_servers = ["{SERVER}"]\n{client}\n'
        )

    def serve(self):
        self.service = Service(config.load(self.config))
        self.http = create_app(self.service).test_client()
        return self

    def admit(self, *charts):
        return export(self.files, *charts)

    def run(self, *arguments, status=0):
        arguments = [*map(str, arguments), "--config", str(self.config)]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def census(self, *arguments):
        lines = map(json.loads, self.run("census", "--json", *arguments).stdout.splitlines())
        return {line["patient"]: line for line in lines}

    def yesterday(self):
        self.run("census", "--keep", "--at", before(days=1))

    def standing(self):
        return standing_of(Database(self.store), Owner(ISSUER, SERVER), CALENDAR, 120, time.time())

    def listed(self, run=None):
        run = run or self.standing().list
        with transaction(Database(self.store).engine, writing=False) as connection:
            found = lists.ranked(connection, run.id, lists.Selection(), 0, 10**6)
        return {entry.patient: entry for entry in found}
