"""What real servers do that files do not: pages, referenced drugs and cached searches."""

import pytest

from cds_service.web.demo.catalogue import CATALOGUE, draft
from tests.servers.assess_command import as_on_signing, from_files, from_server
from tests.servers.fhir_client import next_link, reference, resources_of
from tests.servers.service import topics
from tests.servers.uploads import Uploads, fixture_chart, only
from tests.support.charts import NOW
from tests.support.ehr import hook_request, result_of

DEMENTIA = "alzheimer-s-disease"


def colectomy(patient):
    return draft(CATALOGUE["colectomy"], patient)


@pytest.fixture(scope="module")
def long_chart(service, fhir):
    """Cora's dementia, between two runs of copies that each fill a page."""
    chart = fixture_chart("cora-placeholder")
    dementia, filler = only(chart, DEMENTIA), only(chart, "atrial-fibrillation")
    # Her donepezil would give the diagnosis away.
    rest = [r for r in chart if r not in (dementia, only(chart, "donepezil"))]
    copies = [filler | {"id": f"{filler['id']}-{n}"} for n in range(420)]
    with Uploads(fhir) as uploads:
        # In the middle, it is off the first page whether the oldest or the newest come first.
        parts = rest, copies[:210], [dementia], copies[210:]
        chart = [resource for part in parts for resource in uploads.put(part)]
        template = service.templates()["order-sign"]["conditions"]
        pages = fhir.pages(template.replace("{{context.patientId}}", chart[0]["id"]))
        assert len(pages) >= 3
        assert dementia["id"] not in [resource["id"] for resource in resources_of(pages[0])]
        yield chart


@pytest.fixture(scope="module")
def filed(service, long_chart, tmp_path_factory):
    """The card from files, once it is shown that this one Condition decides it."""
    surgery = f"--surgery={CATALOGUE['colectomy'].name}"
    (found,) = from_files(service, tmp_path_factory.mktemp("long"), [long_chart], surgery).values()
    evidence = [reference(only(long_chart, DEMENTIA))]
    assert found["features"]["dementia"] == {"value": True, "evidence": evidence}
    return as_on_signing(found["cards"])


def test_the_server_alone_is_read_through_every_page(service, fhir, long_chart, filed):
    patient = long_chart[0]["id"]
    assert service.call(patient, colectomy(patient), fhir=fhir) == filed


def test_a_prefetched_first_page_is_continued_on_the_server(service, fhir, long_chart, filed):
    patient = long_chart[0]["id"]
    prefetch = service.prefetch(fhir, patient)
    assert next_link(prefetch["conditions"])
    assert service.call(patient, colectomy(patient), prefetch, fhir) == filed


def test_a_first_page_alone_does_not_rule_out_the_diagnosis(service, fhir, long_chart, filed):
    patient = long_chart[0]["id"]
    (card,) = service.call(patient, colectomy(patient), service.prefetch(fhir, patient))
    lowest, highest = result_of(card)["range"]
    assert "dementia" in result_of(card)["ask"]
    assert lowest < result_of(filed[0])["probability"] <= highest


def test_assess_reads_every_page(service, fhir, long_chart, tmp_path):
    at = f"--at={NOW.isoformat()}"
    served = from_server(service, fhir, [long_chart], at)
    assert served == from_files(service, tmp_path, [long_chart], at)
    assert served[long_chart[0]["id"]]["features"]["dementia"]["value"] is True


def with_medication_resources(chart):
    """Each drug becomes a bare reference, so that only its Medication says what it is."""
    rewritten = []
    for resource in map(dict, chart):
        if code := resource.pop("medicationCodeableConcept", None):
            medication = {"resourceType": "Medication", "id": f"{resource['id']}-m", "code": code}
            resource["medicationReference"] = {"reference": reference(medication)}
            rewritten.append(medication)
        rewritten.append(resource)
    return rewritten


@pytest.mark.parametrize(
    ("name", "order"),
    [("cora-placeholder", "colectomy"), ("iris-imaginary", "lorazepam")],
    ids=["MedicationRequest", "MedicationStatement"],
)
def test_referenced_drugs_count_as_coded_ones(service, fhir, upload, name, order):
    chart = fixture_chart(name)
    patient = chart[0]["id"]
    signing = draft(CATALOGUE[order], patient)
    coded = service.call(patient, signing, hook_request(*chart)["prefetch"])
    upload(with_medication_resources(chart))
    prefetch = service.prefetch(fhir, patient)
    assert service.call(patient, signing, fhir=fhir) == coded
    assert service.call(patient, signing, prefetch, fhir) == coded
    # Prefetch brings no Medication, so without the server the drugs stay unknown.
    assert service.call(patient, signing, prefetch) != coded


def test_a_result_is_seen_as_soon_as_it_is_written(service, fhir, upload):
    """HAPI answers a repeated search from its cache for a minute, unless told not to."""
    chart = fixture_chart("greta-specimen")
    patient, screen = chart[0]["id"], only(chart, "delirium-screen")
    upload([resource for resource in chart if resource is not screen])
    assert service.call(patient, fhir=fhir) == []
    upload([screen])
    assert topics(service.call(patient, fhir=fhir)) == ["deliriumPresent"]
