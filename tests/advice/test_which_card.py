"""Which card appears when."""

import pytest

from tests.support.charts import (
    ALZHEIMER,
    CAM,
    DELIRIUM,
    HIP,
    ICD10CM,
    PARKINSON,
    SNOMED,
    ago,
    coded,
    condition,
    draft_drug,
    draft_order,
    drug,
    hypertension,
    observation,
    order,
    patient,
    stated,
)
from tests.support.ehr import hook_request

FRACTURE = condition((ICD10CM, "S72.001A"), recordedDate=ago(1))


def test_possible_delirium_says_when_and_predicts_nothing(ehr):
    screen = observation(CAM, True, when=ago(hours=3))
    for cards in (
        ehr.view(patient(), screen, order(HIP)),
        ehr.sign([draft_order(HIP)], patient(), screen),
    ):
        assert list(cards) == ["deliriumPresent"]
        card = cards["deliriumPresent"]
        assert card["indicator"] == "warning"
        assert ago(hours=3)[11:16] in card["summary"]
        assert "infection" in card["detail"]
        assert "%" not in card["summary"] + card["detail"]
        assert "extension" not in card


@pytest.mark.parametrize(
    ("age", "operation", "records", "expected"),
    [
        (70, HIP, [], "model"),
        (69, HIP, [], "factors"),
        (60, HIP, [], "factors"),
        (59, HIP, [], None),
        (62, "Inguinal hernia repair", [], None),
        (65, "Inguinal hernia repair", [], "factors"),
        (50, HIP, [stated("asa_class", 3)], "factors"),
        (50, HIP, [condition(PARKINSON)], "factors"),
        (50, HIP, [condition((ICD10CM, "F10.20"))], "factors"),
        (50, HIP, [condition(DELIRIUM, "resolved")], "factors"),
        (85, "Cataract surgery", [], None),
        (85, "Colonoscopy", [condition(PARKINSON)], None),
        (85, "Tooth extraction", [condition(ALZHEIMER)], "factors"),
        (85, "Cataract surgery", [condition(DELIRIUM, "resolved")], "factors"),
        (85, "Surgery", [], "factors"),
        (40, "Surgery", [], None),
        (85, "Chest X-ray", [], None),
    ],
)
def test_signing_an_operation(ehr, age, operation, records, expected):
    cards = ehr.sign([draft_order(operation)], patient(age), hypertension(), *records)
    assert list(cards) == (["deliriumRisk"] if expected else [])
    for card in cards.values():
        assert (
            ("extension" in card)
            == ("%" in card["summary"] + card["detail"])
            == (expected == "model")
        )
        assert card["suggestions"]


def test_an_unrecognised_operation_asks_for_its_kind(ehr):
    draft = draft_order("Quux procedure", category=[coded(SNOMED, "387713003")])
    assert (
        "“Quux procedure” was not recognised"
        in ehr.sign([draft], patient(), hypertension())["deliriumRisk"]["detail"]
    )


def test_without_a_birth_date_the_card_says_so(ehr):
    card = ehr.sign([draft_order(HIP)], patient(birthDate=None), hypertension())["deliriumRisk"]
    assert "age not recorded" in card["summary"]
    assert "extension" not in card


def test_a_hip_fracture_needs_no_order(ehr):
    assert "hip fracture" in ehr.view(patient(55), FRACTURE)["deliriumRisk"]["summary"]


def test_signing_a_drug_never_repeats_the_risk_card(ehr):
    chart = patient(), FRACTURE, order(HIP)
    assert list(ehr.view(*chart)) == ["deliriumRisk"]
    assert ehr.sign([draft_drug("Metformin")], *chart) == {}
    assert list(ehr.sign([draft_drug("Zolpidem")], *chart)) == ["deliriumDrug"]


def test_no_card_without_a_reason(ehr):
    assert ehr.view(patient(90), condition(ALZHEIMER), drug("Lorazepam")) == {}


@pytest.mark.parametrize("dead", [{"deceasedBoolean": True}, {"deceasedDateTime": ago(1)}])
def test_no_card_for_the_dead(ehr, dead):
    assert ehr.sign([draft_order(HIP), draft_drug("Zolpidem")], patient(**dead), FRACTURE) == {}


@pytest.mark.parametrize("user", ["Patient/p1", "RelatedPerson/r1"])
def test_no_card_for_the_patient_or_a_relative(ehr, user):
    request = hook_request(patient(), FRACTURE)
    request["context"]["userId"] = user
    assert ehr.cards(request) == {}


@pytest.mark.parametrize(
    ("who", "records", "expected"),
    [
        (patient(65), [], ["deliriumUnassessed"]),
        (patient(birthDate=None), [], ["deliriumUnassessed"]),
        (patient(40), [order(HIP)], ["deliriumUnassessed"]),
        (patient(80), [order(HIP)], ["deliriumRisk"]),
        (patient(40), [], []),
    ],
)
def test_an_unread_chart_is_named(ehr, who, records, expected):
    request = hook_request(who, *records)
    del request["prefetch"]["conditions"]
    cards = ehr.cards(request)
    assert list(cards) == expected
    assert all("the problem list" in card["detail"] for card in cards.values())
