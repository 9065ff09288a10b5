"""Faults that users of other services met, where no test of a single part shows the result."""

import pytest

from tests.support.charts import (
    HIP,
    PARKINSON,
    bundle,
    condition,
    draft_drug,
    draft_order,
    drug,
    hypertension,
    patient,
    stated,
)
from tests.support.ehr import Ehr, hook_request, result_of
from tests.support.mock_fhir import MockFhir, request_for


@pytest.fixture
def server():
    with MockFhir() as server:
        server.replies = {"Patient/p1": patient(), "Condition": bundle(hypertension())}
        yield server


@pytest.fixture
def risk(server, tmp_path):
    ehr = Ehr(tmp_path, [server.base], deadline_seconds=30)
    return lambda: ehr.cards(request_for(server))["deliriumRisk"]


def test_a_call_with_no_prefetch_member_and_no_server_is_412(ehr):
    request = hook_request(patient())
    del request["prefetch"]
    response = ehr.post(request)
    assert response.status_code == 412
    assert "Patient is missing" in response.text


@pytest.mark.parametrize("reference", [{}, {"reference": "Medication/gone"}])
def test_a_medication_that_cannot_be_read_is_matched_by_its_display(server, risk, reference):
    named = drug(None, medicationReference=reference | {"display": "LORazepam 1 mg tablet"})
    server.replies["MedicationRequest"] = bundle(named)
    card = risk()
    assert result_of(card)["contributions"]["benzodiazepine"] == 0.42
    assert "Could not be read" not in card["detail"]
    assert ("Medication/gone" in server.paths) is bool(reference)


def test_observations_are_searched_by_code_even_when_asked_for_plainly(server, risk):
    assert "frailty" in result_of(risk())["ask"]
    server.replies["Observation"] = lambda handler: (
        400
        if "&code=" not in handler.path or "&_count" in handler.path
        else bundle(stated("frailty", 7))
    )
    card = risk()
    assert "Could not be read" not in card["detail"]
    assert "frailty" not in result_of(card)["ask"]


@pytest.mark.parametrize(("status", "warned"), [("draft", True), ("stopped", False)])
def test_a_stopped_order_brings_no_warning_and_adds_no_risk(ehr, status, warned):
    drugs = [draft_drug(name, status=status) for name in ("Lorazepam", "Haloperidol")]
    cards = ehr.sign([draft_order(HIP), *drugs], patient(), condition(PARKINSON))
    assert ("deliriumDrug" in cards, "deliriumParkinsonism" in cards) == (warned, warned)
    assert ("lorazepam" in str(cards).lower()) is warned
