"""Each fictional patient brings the card that its hint promises, from the real service."""

import pytest

from cds_service.web.demo.fixtures import tour
from tests.web.harness import actions, topic

# The topic, the indicator, and the model's band if the card carries one.
PROMISED = {
    "ada-example": [("deliriumRisk", "info", "undetermined")],
    "ben-sample": [("deliriumRisk", "info", "low")],
    "cora-placeholder": [("deliriumRisk", "warning", "very-high")],
    "dev-testcase": [("deliriumRisk", "info", None)],
    "edith-fictional": [("deliriumRisk", "info", None)],
    "felix-mockup": [("deliriumRisk", "info", None)],
    "greta-specimen": [("deliriumPresent", "warning", None)],
    "hugo-standin": [("deliriumDrug", "warning", None)],
    "iris-imaginary": [("deliriumDrug", "warning", None)],
    "jonas-madeup": [("deliriumParkinsonism", "critical", None)],
    "kira-pretend": [("deliriumUnassessed", "info", None)],
    "leo-notreal": [],
}


def band(card):
    return card.get("extension", {}).get("delirium-cds.assessment", {}).get("band")


@pytest.mark.parametrize("stop", tour().values(), ids=list(tour()))
def test_the_hint_is_kept(demo, stop):
    cards = demo.fire(stop.patient, stop.order)["cards"]
    assert [(topic(c), c["indicator"], band(c)) for c in cards] == PROMISED[stop.patient]


def test_a_new_sleeping_drug_can_be_removed(demo):
    order = demo.draft("hugo-standin", "zolpidem")
    [card] = demo.ask("order-sign", patient="hugo-standin", orders=[order])["cards"]
    assert [a["resourceId"] for a in actions(card, "delete")] == [
        f"MedicationRequest/{order['id']}"
    ]


def test_a_home_benzodiazepine_is_reviewed_and_not_removed(demo):
    [card] = demo.fire("iris-imaginary", "lorazepam")["cards"]
    assert actions(card, "create")
    assert not actions(card, "delete")


def test_an_accepted_order_is_not_offered_again_until_reset(demo):
    def offered():
        [card] = demo.fire("ada-example", "hip-replacement")["cards"]
        return [action["resource"] for action in actions(card, "create")]

    first, *rest = offered()
    demo.ask("sign", patient="ada-example", orders=[first])
    assert offered() == rest
    demo.ask("reset")
    assert offered() == [first, *rest]


def test_free_text_is_recognised_by_name(demo):
    order = demo.ask("draft", patient="ada-example", kind="operation", name="right hemicolectomy")
    [card] = demo.ask("order-sign", patient="ada-example", orders=[order])["cards"]
    assert order["code"] == {"text": "right hemicolectomy"}
    assert band(card) == "undetermined"


def test_the_service_fetches_what_prefetch_lacks(demo):
    answer = demo.fire("greta-specimen")
    assert "Observation" not in str(answer["exchange"]["request"]["prefetch"])
    assert [topic(card) for card in answer["cards"]] == ["deliriumPresent"]
