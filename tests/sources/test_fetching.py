import threading
import time

import pytest
from click.testing import CliRunner

from cds_service.cli import main
from cds_service.sources.addresses import is_within
from tests.support.charts import (
    ALZHEIMER,
    LORAZEPAM,
    PARKINSON,
    bundle,
    coded,
    condition,
    draft_drug,
    drug,
    hypertension,
    outcome,
    patient,
)
from tests.support.ehr import KEYS, Ehr, hook_request, result_of
from tests.support.mock_fhir import AMPLE, SHORT, MockFhir, hang, page, redirect, request_for


def first_page(url):
    return page(hypertension(), then=url)


def referring(key, **fields):
    return drug(None, medicationReference={"reference": f"Medication/{key}"}, **fields)


def medication(key, **fields):
    return {"resourceType": "Medication", "id": key} | (fields or {"code": coded(*LORAZEPAM)})


def test_what_prefetch_lacks_is_fetched_in_parallel_with_the_callers_token(server, risk):
    together = threading.Barrier(len(KEYS), timeout=AMPLE)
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


def test_another_server_is_never_called(calling, server, risk):
    with MockFhir() as other:
        server.replies |= {
            "Condition": first_page(f"{other.base}/Condition"),
            "Procedure": redirect(f"{other.base}/Procedure"),
        }
        detail = risk()["detail"]
        assert calling.post(request_for(other)).status_code == 412
        assert other.connections == []
    assert "the problem list (the next page is on another server)" in detail
    assert "the procedures (the server redirects to another address)" in detail


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_within_the_base_is_followed_with_the_token(server, risk, status):
    server.replies |= {
        "Condition": redirect("v2/Condition?patient=p1", status),
        "v2/Condition": redirect(f"{server.base}/v3/Condition?patient=p1", status),
        "v3/Condition": bundle(condition(ALZHEIMER)),
    }
    card = risk()
    assert result_of(card)["contributions"]["dementia"] == 2.53
    assert "Could not be read" not in card["detail"]
    assert {request.headers["Authorization"] for request in server.requests} == {"Bearer secret"}


@pytest.mark.parametrize(
    "target", ["/login", "../admin", "/fhir2", "%2e%2e/x", "a%5c..%5c..", "//["]
)
def test_a_redirect_out_of_the_base_is_not_followed(server, fetch, target):
    server.replies["Condition"] = redirect(target)
    assert fetch().gaps == {"Condition": "the server redirects to another address"}
    assert server.paths == sorted([*KEYS, "Patient/p1"])


def test_redirects_end(server, fetch):
    server.replies["Condition"] = redirect("Condition")
    assert fetch().gaps == {"Condition": "the server's redirects do not end"}
    assert server.paths.count("Condition") == 4


def test_a_redirect_to_another_patient_is_the_wrong_patient(calling, server):
    server.replies |= {"Patient/p1": redirect("p2", 301), "Patient/p2": patient(id="p2")}
    assert calling.post(request_for(server)).status_code == 400


@pytest.mark.parametrize("reply", [patient(), 500])
def test_another_patients_records_are_never_used(calling, server, reply):
    other = {"subject": {"reference": "Patient/p2"}}
    server.replies |= {
        "Patient/p1": reply,
        "Condition": redirect("merged"),
        "merged": bundle(condition(PARKINSON, **other)),
        "MedicationRequest": bundle(referring("m1", **other)),
    }
    request = request_for(server)
    request["context"]["draftOrders"] = bundle(draft_drug("Haloperidol"))
    cards = calling.cards(request)
    assert "deliriumParkinsonism" not in cards
    assert "every entry is another patient's" in next(iter(cards.values()))["detail"]
    assert "Medication/m1" not in server.paths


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


def test_a_server_without_medication_statements_has_none(server, risk):
    server.replies["MedicationStatement"] = 404
    assert "medication_count" not in result_of(risk())["ask"]


def test_a_server_that_refuses_optional_parameters_is_asked_plainly(server, risk):
    server.replies["Condition"] = lambda h: (
        400 if "_count" in h.path else bundle(condition(ALZHEIMER))
    )
    assert result_of(risk())["contributions"]["dementia"] == 2.53


def test_a_medication_is_read_once_when_include_is_ignored(server, risk):
    server.replies["MedicationRequest"] = bundle(referring("m1"), referring("m1"))
    assert "the drug orders" in risk()["detail"]
    server.requests.clear()
    server.replies["Medication/m1"] = medication("m1")
    assert result_of(risk())["contributions"]["benzodiazepine"] == 0.42
    assert server.paths.count("Medication/m1") == 1


@pytest.mark.parametrize(("reply", "status"), [(404, 412), (410, 412), (patient(id="p2"), 400)])
def test_without_the_right_patient_there_is_no_answer(calling, server, reply, status):
    server.replies["Patient/p1"] = reply
    assert calling.post(request_for(server)).status_code == status


@pytest.mark.parametrize("patient_id", ["123/_history/1", "..", "a&b=c", "a,b", "", "p1\n"])
def test_a_bad_patient_id_causes_no_outgoing_call(calling, server, patient_id):
    request = request_for(server)
    request["context"]["patientId"] = patient_id
    response = calling.post(request)
    assert (response.status_code, server.paths) == (400, [])
    assert "patientId" in response.text


def test_complete_prefetch_starts_no_thread(server, risk, monkeypatch):
    monkeypatch.setattr("cds_service.sources.ehr.Fetcher", None)
    prefetch = hook_request(patient(), hypertension())["prefetch"]
    prefetch["medicationRequests"] = bundle(referring("m1"), medication("m1"))
    assert result_of(risk(prefetch))["contributions"]["benzodiazepine"] == 0.42


def test_a_prefetched_mixtures_ingredients_are_read(server, risk):
    mixture = medication("m1", ingredient=[{"itemReference": {"reference": "Medication/m2"}}])
    server.replies |= {"Medication/m1": mixture, "Medication/m2": medication("m2")}
    prefetch = hook_request(patient(), hypertension(), referring("m1"))["prefetch"]
    assert result_of(risk(prefetch))["contributions"]["benzodiazepine"] == 0.42
    assert server.paths == ["Medication/m1", "Medication/m2"]


def test_medications_do_not_wait_for_a_search_or_a_page_that_hangs(server, risk):
    server.replies |= {
        "Observation": hang,
        "MedicationRequest": page(referring("m1"), then="Observation"),
        "Medication/m1": medication("m1"),
    }
    assert result_of(risk(seconds=SHORT))["contributions"]["benzodiazepine"] == 0.42


class Waves:
    """Holds every reply until no more requests come. Each release is one round trip."""

    def __init__(self, expected):
        self.sizes, self._held, self._last = [], 0, 0
        self._expected = dict(enumerate(expected))
        self._changed = threading.Condition()

    def __call__(self):
        with self._changed:
            wave, self._last = len(self.sizes), time.monotonic()
            self._held += 1
            while wave == len(self.sizes):
                # Requests that are still expected may only be slow to come.
                quiet = 0.3 if self._held >= self._expected.get(wave, 0) else 10
                if time.monotonic() - self._last > quiet:
                    self.sizes.append(self._held)
                    self._held = 0
                    self._changed.notify_all()
                else:
                    self._changed.wait(0.1)


@pytest.mark.parametrize(
    ("medications", "refuses", "expected"),
    [(0, False, [9]), (40, False, [9, 40]), (0, True, [9, 8]), (40, True, [9, 8, 40])],
)
def test_a_one_page_chart_takes_three_round_trips_at_most(
    server, tmp_path, medications, refuses, expected
):
    keys = [f"m{n}" for n in range(medications)]
    lists = dict.fromkeys(KEYS, bundle()) | {
        "Condition": bundle(hypertension()),
        "MedicationRequest": bundle(*map(referring, keys) if keys else [drug(LORAZEPAM)]),
    }
    for name, found in lists.items():
        server.replies[name] = lambda h, found=found: 400 if refuses and "&_" in h.path else found
    server.replies |= {f"Medication/{key}": medication(key) for key in keys}
    server.before_each = waves = Waves(expected)
    ehr = Ehr(tmp_path, [server.base], deadline_seconds=AMPLE)
    card = ehr.cards(request_for(server))["deliriumRisk"]
    assert result_of(card)["contributions"]["benzodiazepine"] == 0.42
    assert "Could not be read" not in card["detail"]
    assert waves.sizes == expected


@pytest.mark.parametrize(
    ("reply", "cause"), [(404, "answered 404"), (401, "answered 401"), (b"<p>", "not FHIR JSON")]
)
def test_assess_stops_when_the_patient_cannot_be_read(server, reply, cause):
    server.replies["Patient/p1"] = reply
    result = CliRunner().invoke(main, ["assess", "--server", server.base, "--patient", "p1"])
    assert (result.exit_code, result.stdout) == (2, "")
    assert "cannot read Patient/p1" in result.stderr
    assert cause in result.stderr
