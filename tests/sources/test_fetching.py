import threading

import pytest

from cds_service.sources.addresses import is_within
from tests.support.charts import (
    ALZHEIMER,
    HIP,
    LORAZEPAM,
    bundle,
    coded,
    condition,
    draft_order,
    drug,
    hypertension,
    outcome,
    patient,
)
from tests.support.ehr import KEYS, Ehr, hook_request, result_of
from tests.support.mock_fhir import MockFhir


@pytest.fixture
def server():
    with MockFhir() as server:
        server.replies = {"Patient/p1": patient(), "Condition": bundle(hypertension())}
        yield server


@pytest.fixture
def ehr(server, tmp_path):
    return Ehr(tmp_path, [server.base], deadline_seconds=2)


def request_for(server, prefetch=None, **fields):
    access = {"fhirServer": server.base, "fhirAuthorization": {"access_token": "secret"}}
    return hook_request(patient(), signing=[draft_order(HIP)], prefetch=prefetch, **access | fields)


@pytest.fixture
def risk(ehr, server):
    return lambda prefetch=None: ehr.cards(request_for(server, prefetch))["deliriumRisk"]


def first_page(url):
    return bundle(hypertension(), link=[{"relation": "next", "url": url}])


def test_what_prefetch_lacks_is_fetched_in_parallel_with_the_callers_token(server, risk):
    together = threading.Barrier(len(KEYS), timeout=2)
    server.replies |= dict.fromkeys(KEYS, lambda _: (together.wait(), bundle())[1])
    assert "Could not be read" not in risk({"patient": patient()})["detail"]
    assert server.paths == sorted(KEYS)
    assert {request.headers["Authorization"] for request in server.requests} == {"Bearer secret"}


def test_what_prefetch_holds_or_failed_on_is_not_fetched(server, risk):
    risk(hook_request(patient())["prefetch"] | {"conditions": outcome(), "encounters": None})
    assert server.paths == []


def test_observations_are_always_searched_by_code_and_no_cookie_is_kept(server, risk):
    risk(), risk()
    assert all("&code=" in r.path for r in server.requests if "Observation" in r.path)
    assert not any("Cookie" in request.headers for request in server.requests)


def test_a_diagnosis_on_page_two_of_prefetch_is_found(server, risk):
    server.replies[""] = bundle(condition(ALZHEIMER))
    card = risk({"conditions": first_page(f"{server.base}?_getpages=1")})
    assert result_of(card)["contributions"]["dementia"] == 2.53
    assert "Could not be read" not in card["detail"]


def test_another_server_is_never_called(ehr, server, risk):
    with MockFhir() as other:

        def redirect(handler):
            handler.send_response(302)
            handler.send_header("Location", f"{other.base}/Procedure")
            handler.end_headers()

        server.replies |= {
            "Condition": first_page(f"{other.base}/Condition"),
            "Procedure": redirect,
        }
        detail = risk()["detail"]
        assert ehr.post(request_for(other)).status_code == 412
        assert other.requests == []
    assert "the problem list (the next page is on another server); the procedures" in detail


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://ehr.example.org/fhir?_getpages=1", True),
        ("https://EHR.example.org:443/fhir/Condition", True),
        ("http://ehr.example.org/fhir", False),
        ("https://ehr.example.org/fhir2", False),
        ("https://ehr.example.org/fhir/%2e%2e/admin", False),
        ("https://ehr.example.org.example.net/fhir", False),
        ("https://example.net\\@ehr.example.org/fhir", False),
        ("https://ehr.example.org:x/fhir", False),
    ],
)
def test_which_addresses_are_the_same_server(url, expected):
    assert is_within(url, "https://ehr.example.org/fhir/") is expected


def hang(handler):
    handler.server.released.wait(10)


def drip(handler):
    handler.send_response(200)
    handler.end_headers()
    while not handler.server.released.wait(0.1):
        handler.wfile.write(b" ")


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (401, "answered 401"),
        (404, "answered 404"),
        (500, "answered 500"),
        (b"<html>", "not FHIR JSON"),
        (outcome(), "not a search result"),
        (first_page("Condition?page=2"), "pages do not end"),
        (lambda handler: None, "connection"),
        (hang, "in time"),
        (drip, "in time"),
    ],
)
def test_a_failed_search_is_named_and_the_rest_is_used(server, risk, reply, why):
    server.replies |= {"Condition": reply, "MedicationRequest": bundle(drug(LORAZEPAM))}
    card = risk()
    assert why in card["detail"].partition("\n")[0]
    assert result_of(card)["ask"][0] == "dementia"
    assert result_of(card)["contributions"]["benzodiazepine"] == 0.42


def test_a_server_without_medication_statements_has_none(server, risk):
    server.replies["MedicationStatement"] = 404
    assert "medication_count" not in result_of(risk())["ask"]


def test_a_server_that_refuses_optional_parameters_is_asked_plainly(server, risk):
    server.replies["Condition"] = lambda h: (
        400 if "_count" in h.path else bundle(condition(ALZHEIMER))
    )
    assert result_of(risk())["contributions"]["dementia"] == 2.53


def test_a_medication_is_read_once_when_include_is_ignored(server, risk):
    refers = {"medicationReference": {"reference": "Medication/m1"}}
    server.replies["MedicationRequest"] = bundle(drug(None, **refers), drug(None, **refers))
    assert "the drug orders" in risk()["detail"]
    server.requests.clear()
    server.replies["Medication/m1"] = {
        "resourceType": "Medication",
        "id": "m1",
        "code": coded(*LORAZEPAM),
    }
    assert result_of(risk())["contributions"]["benzodiazepine"] == 0.42
    assert server.paths.count("Medication/m1") == 1


@pytest.mark.parametrize(("reply", "status"), [(404, 412), (410, 412), (patient(id="p2"), 400)])
def test_without_the_right_patient_there_is_no_answer(ehr, server, reply, status):
    server.replies["Patient/p1"] = reply
    assert ehr.post(request_for(server)).status_code == status


@pytest.mark.parametrize("patient_id", ["123/_history/1", "..", "a&b=c", "a,b", "", "p1\n"])
def test_a_bad_patient_id_causes_no_outgoing_call(ehr, server, patient_id):
    request = request_for(server)
    request["context"]["patientId"] = patient_id
    response = ehr.post(request)
    assert (response.status_code, server.paths) == (400, [])
    assert "patientId" in response.text
