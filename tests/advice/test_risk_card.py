import re

import pytest

from cds_service.advice.text import percent
from tests.support.charts import (
    ALZHEIMER,
    DELIRIUM,
    HIP,
    ICD10CM,
    LOINC,
    PARKINSON,
    ago,
    condition,
    draft_order,
    drug,
    fit,
    hypertension,
    observation,
    order,
    patient,
    stated,
)
from tests.support.ehr import result_of

LOW = {"multicomponent_care"}
MEDIUM = LOW | {"daily_screening"}
UNDETERMINED = MEDIUM | {"cognitive_screening", "drug_review"}
HIGH = MEDIUM | {"drug_review", "physiotherapy", "perioperative_referral"}
VERY_HIGH = HIGH | {"geriatric_assessment", "sitter"}


@pytest.fixture
def sign(ehr):
    def signing(*records, age=80, draft=None):
        drafts = [draft or draft_order(HIP)]
        return ehr.sign(drafts, patient(age), hypertension(), *records)["deliriumRisk"]

    return signing


def orders(card):
    return [suggestion["actions"][0]["resource"] for suggestion in card["suggestions"]]


def items(card):
    return {order["code"]["coding"][-1]["code"] for order in orders(card)}


def answered(**answers):
    return [*fit(), *(stated(name, value, when=ago(hours=1)) for name, value in answers.items())]


@pytest.mark.parametrize(
    ("records", "band", "bundle", "indicator"),
    [
        (fit(), "low", LOW, "info"),
        (answered(surgery_minutes=400), "medium", MEDIUM, "info"),
        ([], "undetermined", UNDETERMINED, "info"),
        (answered(surgery_minutes=430, asa_class=3), "high", HIGH, "warning"),
        (answered(surgery_minutes=400, asa_class=4, frailty=7), "very-high", VERY_HIGH, "warning"),
    ],
)
def test_each_band_has_its_bundle(sign, records, band, bundle, indicator):
    card = sign(*records)
    assert (result_of(card)["band"], items(card), card["indicator"]) == (band, bundle, indicator)


def test_without_a_percentage_the_bundle_is_the_medium_one(sign):
    assert items(sign(age=67)) == MEDIUM


@pytest.mark.parametrize("record", [condition((ICD10CM, "G31.84")), stated("asa_class", 4)])
def test_undetermined_is_treated_as_high_when_it_leans_that_way(sign, record):
    card = sign(record)
    assert (result_of(card)["band"], items(card)) == ("undetermined", UNDETERMINED | HIGH)


def test_opening_a_chart_never_gives_a_warning(ehr):
    assert (
        ehr.view(patient(), condition(ALZHEIMER), order(HIP))["deliriumRisk"]["indicator"] == "info"
    )


@pytest.mark.parametrize(
    ("records", "draft", "reason"),
    [
        ([condition((ICD10CM, "S72.001A"), recordedDate=ago(1))], None, "hip fracture"),
        ([], draft_order(HIP, priority="stat"), "emergency surgery"),
        ([observation((LOINC, "97816-3"), "2E")], None, "emergency surgery"),
        ([condition(ALZHEIMER)], None, "dementia"),
        ([condition(DELIRIUM, "resolved")], None, "earlier delirium"),
        ([condition(PARKINSON)], None, "parkinsonism"),
        ([condition(PARKINSON, verification="provisional")], None, "possible parkinsonism"),
        ([condition((ICD10CM, "S72.001A"), recordedDate=None)], None, "possible hip fracture"),
    ],
)
def test_what_the_model_misses_sets_the_high_bundle(sign, records, draft, reason):
    card = sign(*fit(), *records, draft=draft, age=70)
    assert result_of(card)["band"] in ("low", "medium")
    assert items(card) >= HIGH
    assert reason in card["summary"]
    assert not re.search("low|%", card["summary"], re.IGNORECASE)


def test_an_open_result_leads_with_its_range_and_first_questions(sign):
    card = sign()
    assert re.fullmatch(r"Delirium risk \d+–\d+% .* operating time and ASA class", card["summary"])
    assert not re.search(r"(?<![–\d])\d+%", card["summary"] + card["detail"])


@pytest.mark.parametrize("records", [[], answered(surgery_minutes=600, asa_class=4)])
def test_with_dementia_open_no_single_percentage_is_shown(sign, records):
    card = sign(drug("Donepezil"), *records)
    assert result_of(card)["ask"][0] == "dementia"
    assert not re.search(r"(?<![–\d])\d+%", card["summary"] + card["detail"])


def test_a_settled_range_across_a_band_edge_names_both(sign):
    known = [r for r in answered(surgery_minutes=430, asa_class=3) if "moca_memory" not in str(r)]
    assert sign(*known)["summary"].startswith("High to very high")


def test_the_reasons_are_known_values_and_name_the_diseases(sign):
    detail = sign(
        condition((ICD10CM, "I50.9")), condition((ICD10CM, "N18.4")), stated("frailty", 7)
    )["detail"]
    assert "**Why:** Clinical Frailty Scale 7; heart failure; kidney disease." in detail


@pytest.mark.parametrize(
    ("draft", "caution"),
    [
        (draft_order(HIP, priority="urgent"), "trained on elective"),
        (draft_order("CABG"), "Nobody in the model's external validation"),
        (draft_order("Craniotomy"), "not trained on this kind"),
    ],
)
def test_the_models_limits_are_stated_where_they_apply(sign, draft, caution):
    assert caution in sign(draft=draft)["detail"]
    assert caution not in sign()["detail"]


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (condition((ICD10CM, "H91.93")), "hearing aids in"),
        (condition((ICD10CM, "H54.8")), "glasses within reach"),
        (condition((ICD10CM, "I50.9")), "before encouraging fluids"),
        (condition((ICD10CM, "N18.4")), "before encouraging fluids"),
        (condition(PARKINSON), "Parkinson's drugs on time"),
        (observation((LOINC, "1751-7"), 30, "g/L"), "Dietitian"),
    ],
)
def test_the_bundle_is_tailored(sign, record, words):
    def text(card):
        return " ".join(s["actions"][0]["description"] for s in card["suggestions"])

    assert words in text(sign(condition(ALZHEIMER), record))
    assert words not in text(sign(condition(ALZHEIMER)))


def test_accepted_orders_are_not_offered_again_until_they_are_stale(sign):
    offered = orders(sign(condition(ALZHEIMER)))
    signed = [o | {"status": "active", "intent": "order", "authoredOn": ago(1)} for o in offered]
    card = sign(condition(ALZHEIMER), *signed)
    assert "suggestions" not in card
    assert "Already ordered" in card["detail"]
    assert (
        orders(sign(condition(ALZHEIMER), *(o | {"authoredOn": ago(200)} for o in signed)))
        == offered
    )


@pytest.mark.parametrize(
    ("probability", "shown"),
    [(0.196, "19%"), (0.2, "20%"), (0.0996, "9%"), (0.001, "1%"), (0.999, "99%")],
)
def test_rounding_never_crosses_a_band_edge(probability, shown):
    assert percent(probability) == shown


@pytest.mark.parametrize(
    ("record", "named"),
    [
        (observation((LOINC, "72106-8"), 18), "cognitive impairment"),
        (condition((ICD10CM, "F10.239")), "alcohol dependence"),
    ],
)
def test_a_low_result_still_names_what_the_model_cannot_see(sign, record, named):
    assert sign(*fit(), record)["summary"].endswith(f"but note {named}")


def test_an_ordinary_order_for_the_same_thing_is_left_out(sign):
    assert "physiotherapy" not in items(
        sign(condition(ALZHEIMER), order("Physical therapy eval and treat"))
    )


@pytest.mark.parametrize("date", ["0001-01-01", "9999-12-31T23:59:59Z"])
def test_a_placeholder_date_is_no_date(sign, date):
    card = sign(drug("Lorazepam"), draft=draft_order(HIP, occurrenceDateTime=date))
    assert card["detail"] == sign(drug("Lorazepam"))["detail"]
