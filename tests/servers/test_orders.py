"""The draft orders that cards offer are ones that a real server takes."""

import csv

import pytest

from cds_service.terminology.systems import ORDER
from cds_service.web.demo.catalogue import CATALOGUE, draft
from tests.servers.fhir_client import reference
from tests.support.needs import ROOT

with (ROOT / "mappings/bundle-items.csv").open(encoding="utf-8") as table:
    ITEMS = [row["item"] for row in csv.DictReader(table)]


def offered(service, fhir, patient):
    """By item, the orders offered on signing a hip replacement."""
    cards = service.call(patient, draft(CATALOGUE["hip-replacement"], patient), fhir=fhir)
    suggestions = (suggestion for card in cards for suggestion in card.get("suggestions", ()))
    orders = (suggestion["actions"][0]["resource"] for suggestion in suggestions)
    return {c["code"]: o for o in orders for c in o["code"]["coding"] if c["system"] == ORDER}


def errors(fhir, order):
    """$validate answers 200 whatever it finds."""
    issues = fhir.post("ServiceRequest/$validate", order)["issue"]
    return [issue for issue in issues if issue["severity"] in ("error", "fatal")]


@pytest.fixture(scope="module")
def orders(service, fhir, charts):
    """One example of each item."""
    offers = (offered(service, fhir, chart[0]["id"]) for chart in charts.values())
    return {item: order for offer in offers for item, order in offer.items()}


@pytest.mark.parametrize("item", ITEMS)
def test_the_order_is_valid(fhir, orders, item):
    assert errors(fhir, orders[item]) == []


@pytest.mark.usefixtures("own_server")
def test_the_validator_does_find_errors(fhir, orders):
    assert errors(fhir, {k: v for k, v in orders[ITEMS[0]].items() if k != "intent"})


@pytest.mark.usefixtures("own_server")
@pytest.mark.parametrize("item", ITEMS)
def test_an_order_created_and_signed_is_not_offered_again(service, fhir, orders, item):
    patient = orders[item]["subject"]["reference"].removeprefix("Patient/")
    before = offered(service, fhir, patient)
    created = fhir.post("ServiceRequest", before.pop(item))
    try:
        fhir.put_all([created | {"status": "active"}])
        assert offered(service, fhir, patient) == before
    finally:
        fhir.delete_all([reference(created)])
