import pytest

from tests.support.charts import (
    ALZHEIMER,
    HIP,
    LORAZEPAM,
    bundle,
    coded,
    condition,
    draft_drug,
    draft_order,
    drug,
    hypertension,
    outcome,
    patient,
    stated,
)
from tests.support.ehr import KEYS, hook_request, result_of

NEXT = [{"relation": "next", "url": "https://ehr.example.org/fhir?page=2"}]


def risk(ehr, **prefetch):
    request = hook_request(patient(), drug("Metformin"), signing=[draft_order(HIP)])
    request["prefetch"] |= prefetch
    return ehr.cards(request)["deliriumRisk"]


@pytest.mark.parametrize(
    "conditions",
    [
        outcome(),
        "<html><body>Gateway timeout</body></html>",
        [],
        {"entry": []},
        {"resourceType": "Bundle", "entry": {"resource": {}}},
        bundle(outcome()),
        bundle(hypertension(), link=NEXT),
        bundle(hypertension(), total=2),
        bundle(hypertension(), outcome("warning", "processing", "4122"), total=2),
        bundle(outcome("information", "informational"), total=1),
        bundle(hypertension(), drug("Ramipril", medicationCodeableConcept=7), total=2),
        bundle(hypertension(), outcome("warning", "processing", "4119")),
        bundle(hypertension(), outcome("information", "incomplete")),
        bundle(hypertension(), condition(ALZHEIMER, code="dementia")),
        bundle(hypertension(), {"code": coded(*ALZHEIMER)}),
        bundle(condition(ALZHEIMER, subject={"reference": "Patient/merged"})),
        hypertension(),
    ],
)
def test_a_problem_list_that_is_not_whole_never_says_no_dementia(ehr, conditions):
    card = risk(ehr, conditions=conditions)
    assert result_of(card)["ask"][0] == "dementia"
    assert card["detail"].startswith("**Could not be read:** the problem list")


@pytest.mark.parametrize(
    "conditions",
    [
        None,
        bundle(total=0),
        bundle(outcome("warning", "processing", "4101"), total=0),
        bundle(hypertension(), {"resourceType": "Provenance"}, total=1),
        bundle(hypertension(), outcome("warning", "processing", "4122"), total=1),
    ],
)
def test_an_empty_or_plain_list_is_whole(ehr, conditions):
    card = risk(ehr, conditions=conditions)
    assert "dementia" not in result_of(card)["ask"]
    assert "Could not be read" not in card["detail"]


@pytest.mark.parametrize("spoiler", [outcome("warning", "incomplete"), condition("x", code=7)])
def test_what_could_be_read_is_used(ehr, spoiler):
    card = risk(ehr, conditions=bundle(spoiler, condition(ALZHEIMER)))
    assert result_of(card)["contributions"]["dementia"] == 2.53
    assert "the problem list" in card["detail"]


def test_resources_are_sorted_by_type_whatever_the_key(ehr):
    chart = patient(), condition(ALZHEIMER), drug(LORAZEPAM), stated("frailty", 7)
    request = hook_request(*chart, signing=[draft_order(HIP)])
    expected = ehr.cards(request)["deliriumRisk"]
    for name, key in KEYS.items():
        request["prefetch"][key]["link"] = [
            {"relation": "self", "url": f"https://x.example/{name}?patient=p1"}
        ]
    request["prefetch"] = {f"key{n}": v for n, v in enumerate(request["prefetch"].values())}
    card = ehr.cards(request)["deliriumRisk"]
    assert (card["detail"], card["extension"]) == (expected["detail"], expected["extension"])


def test_a_key_that_holds_another_type_does_not_vouch_for_its_own(ehr):
    assert "the problem list" in risk(ehr, conditions=bundle(drug("Ramipril")))["detail"]


def test_epics_draft_with_its_medication_beside_it(ehr):
    long_id = "e" + "Ab1." * 47 + "3"
    code = {
        "coding": [
            {"system": "urn:oid:1.2.840.114350.1", "code": "9"},
            {"system": "urn:oid:2.16.840.1.113883.6.88", "code": "197901"},
        ]
    }
    medication = {"resourceType": "Medication", "id": "m.1", "code": code}
    draft = draft_drug(
        None,
        id=long_id,
        intent=None,
        category={"text": "Community"},
        medicationReference={"reference": "Medication/m.1"},
    )
    (suggestion,) = ehr.sign([draft, medication], patient(), hypertension())["deliriumDrug"][
        "suggestions"
    ]
    assert suggestion["actions"][0]["resourceId"] == f"MedicationRequest/{long_id}"


@pytest.mark.parametrize(
    "draft", [draft_drug(None), draft_drug(("urn:local", "1")), draft_order(HIP, code=7)]
)
def test_an_unreadable_draft_is_named_and_costs_no_other(ehr, draft):
    assert list(ehr.sign([draft], patient(), hypertension())) == ["deliriumUnassessed"]
    card = ehr.sign([draft, draft_drug(LORAZEPAM)], patient(), hypertension())["deliriumDrug"]
    assert "the orders being signed" in card["detail"]


def test_a_failure_under_a_sites_own_key_leaves_its_lists_in_doubt(ehr):
    request = hook_request(patient(), hypertension(), signing=[draft_order(HIP)])
    request["prefetch"] |= {"diagnoses": request["prefetch"].pop("conditions")}
    assert "dementia" not in result_of(ehr.cards(request)["deliriumRisk"])["ask"]
    request["prefetch"]["problems"] = outcome()
    assert "dementia" in result_of(ehr.cards(request)["deliriumRisk"])["ask"]


def test_an_empty_search_is_known_by_a_key_that_names_its_type(ehr):
    request = hook_request(patient(), hypertension())
    request["prefetch"]["Medication_Statement"] = request["prefetch"].pop("medicationStatements")
    assert ehr.cards(request) == {}
