"""A patient gets the same result from prefetch alone, from the server alone and from files."""

import pytest

from cds_service.web.demo.catalogue import CATALOGUE, draft
from cds_service.web.demo.fixtures import tour
from tests.servers.assess_command import as_on_signing, from_files, from_server
from tests.servers.service import topics
from tests.support.charts import NOW
from tests.support.ehr import result_of

HIP = CATALOGUE["hip-replacement"]
SURGERY = f"--surgery={HIP.name}"

# So that three empty answers cannot pass for agreement.
ON_OPENING = {
    "ben-sample": ["deliriumRisk"],
    "edith-fictional": ["deliriumRisk"],
    "greta-specimen": ["deliriumPresent"],
}
SIGNING = [stop for stop in tour().values() if stop.order]


@pytest.fixture(scope="module")
def in_files(service, charts, tmp_path_factory):
    """What `assess` makes of each chart, with those options."""
    folder, seen = tmp_path_factory.mktemp("charts"), {}

    def assessed(*options):
        if options not in seen:
            seen[options] = from_files(service, folder, charts.values(), *options)
        return seen[options]

    return assessed


def both_ways(service, fhir, patient, order=None):
    prefetch = service.prefetch(fhir, patient, "order-sign" if order else "patient-view")
    prefetched = service.call(patient, order, prefetch=prefetch)
    assert service.call(patient, order, fhir=fhir) == prefetched
    return prefetched


def results(cards):
    return [result_of(card) for card in cards if "extension" in card]


def without_empty_members(models):
    return [{k: v for k, v in model.items() if v not in (None, [], {})} for model in models]


@pytest.mark.parametrize("name", tour())
def test_opening_the_chart(service, fhir, charts, in_files, name):
    patient = charts[name][0]["id"]
    cards, filed = both_ways(service, fhir, patient), in_files()[patient]
    assert cards == filed["cards"]
    assert results(cards) == without_empty_members(filed["models"])
    assert topics(cards) == ON_OPENING.get(name, [])


@pytest.mark.parametrize("name", tour())
def test_signing_a_hip_replacement(service, fhir, charts, in_files, name):
    patient = charts[name][0]["id"]
    cards = both_ways(service, fhir, patient, draft(HIP, patient))
    filed = in_files(SURGERY)[patient]
    assert cards == as_on_signing(filed["cards"])
    assert results(cards) == without_empty_members(filed["models"])
    assert bool(cards) == (name != "leo-notreal")


@pytest.mark.parametrize("stop", SIGNING, ids=lambda stop: f"{stop.patient}-{stop.order}")
def test_signing_the_order_of_the_tour(service, fhir, charts, stop):
    patient = charts[stop.patient][0]["id"]
    cards = both_ways(service, fhir, patient, draft(CATALOGUE[stop.order], patient))
    assert len(cards) == (0 if stop.shows == "No card" else 1)
    assert "deliriumUnassessed" not in topics(cards)


@pytest.mark.parametrize("options", [(), (SURGERY,)], ids=["as charted", "with an operation"])
def test_assess_reads_a_server_as_it_reads_files(service, fhir, charts, in_files, options):
    options = f"--at={NOW.isoformat()}", *options
    served = from_server(service, fhir, charts.values(), *options)
    assert served == in_files(*options)
    assert len(served) == len(charts)
