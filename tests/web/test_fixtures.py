"""The fictional patients and example requests are valid FHIR, and move in time as one."""

import gzip
import json
from datetime import UTC, date, datetime, timedelta

import pytest
from fhir.resources.R4B import get_fhir_model_class

from cds_service.config import Client, Config
from cds_service.hooks.app import create_app
from cds_service.hooks.service import Service
from cds_service.shipped import FIXTURES
from cds_service.web.demo.catalogue import CATALOGUE, Item, draft
from cds_service.web.demo.cds_client import ISSUER, CdsClient
from cds_service.web.demo.fixtures import load, tour
from tests.web.harness import stub, topic

NOW = datetime(2031, 7, 15, 22, 30, tzinfo=UTC)
BUNDLES = load(NOW)


def validated(resource):
    return get_fhir_model_class(resource["resourceType"]).model_validate(resource)


def objects(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for member in value:
            yield from objects(member)


def keys(bundle):
    return ["{resourceType}/{id}".format(**entry["resource"]) for entry in bundle["entry"]]


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda bundle: bundle["id"])
def test_a_patient_is_a_valid_closed_and_tagged_collection(bundle):
    model = validated(bundle)
    assert (model.type, model.timestamp) == ("collection", NOW)
    assert keys(bundle)[0] == f"Patient/{bundle['id']}"
    assert {o["reference"] for o in objects(bundle) if "reference" in o} <= set(keys(bundle))
    assert {entry.resource.meta.tag[0].code for entry in model.entry} == {"HTEST"}


def test_ids_are_unique_across_patients():
    ids = [entry["resource"]["id"] for bundle in BUNDLES for entry in bundle["entry"]]
    assert len(ids) == len(set(ids))


def test_the_tour_visits_every_patient():
    assert set(tour()) == {bundle["id"] for bundle in BUNDLES}


def test_dates_and_instants_move_together():
    def sample(bundles):
        patient, condition = (entry["resource"] for entry in bundles[0]["entry"][:2])
        born = date.fromisoformat(patient["birthDate"])
        return born, datetime.fromisoformat(condition["recordedDate"])

    gap = timedelta(days=4000)
    assert sample(load(NOW + gap)) == tuple(moment + gap for moment in sample(BUNDLES))


@pytest.mark.parametrize("item", [*CATALOGUE.values(), Item("operation", "x"), Item("drug", "x")])
def test_a_draft_order_is_valid(item):
    assert validated(draft(item, "p1")).status == "draft"


@pytest.mark.parametrize("hook", ["patient-view", "order-sign"])
def test_an_example_request_holds_valid_resources(hook):
    request = json.loads((FIXTURES / "requests" / f"{hook}.json").read_bytes())
    held = [validated(o) for o in objects(request) if "resourceType" in o]
    assert request["hook"] == hook
    assert request["context"]["patientId"] in [resource.id for resource in held]


@pytest.mark.parametrize(
    ("system", "tables"),
    [
        ("http://snomed.info/sct", ["snomed-gps-2020/gps", "snomed-check/snomed_seen"]),
        ("http://hl7.org/fhir/sid/icd-10-cm", ["icd/icd10cm_2026"]),
        ("http://www.nlm.nih.gov/research/umls/rxnorm", ["rxnorm/products"]),
        ("http://loinc.org", ["loinc/loinc_seen"]),
    ],
)
def test_every_code_exists(shared, system, tables):
    known = set()
    for table in tables:
        with gzip.open(shared / "terminology" / f"{table}.tsv.gz", "rt", encoding="utf-8") as rows:
            known |= {row.partition("\t")[0] for row in rows}
    everything = [BUNDLES, [draft(item, "p1") for item in CATALOGUE.values()]]
    used = {o["code"].replace(".", "") for o in objects(everything) if o.get("system") == system}
    assert used
    assert used - known == set()


@pytest.mark.parametrize("hook", ["patient-view", "order-sign"])
def test_an_example_request_is_complete_and_brings_a_card(tmp_path, hook):
    request = json.loads((FIXTURES / "requests" / f"{hook}.json").read_bytes())
    keys = tmp_path / "keys.json"
    with stub(lambda _: app) as (url, _):
        client = CdsClient(url, 30)
        keys.write_text(json.dumps(client.jwks()))
        config = Config(url, (Client(ISSUER, str(keys)),), store=f"sqlite:///{tmp_path}/cds.db")
        app = create_app(Service(config))
        service = client.service_for(hook)
        exchange = client.call(service, request)
    assert set(request["prefetch"]) == set(service["prefetch"])
    assert [topic(card) for card in exchange.response["cards"]] == ["deliriumRisk"]
