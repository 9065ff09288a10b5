"""What is only proposed, or is forbidden, has not been ordered. What is being signed has."""

import pytest

from tests.support import charts as c
from tests.support.assessing import assess, value
from tests.support.ehr import result_of
from tests.web.app.clinic import clinic_in, routine

NOT_ORDERED = [{"intent": "proposal"}, {"intent": "option"}, {"doNotPerform": True}]
ORDERED = [{"intent": intent} for intent in ("order", "plan", "filler-order", None)]


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    with clinic_in(tmp_path_factory.mktemp("clinic")) as clinic:
        yield clinic


@pytest.mark.parametrize("fields", NOT_ORDERED + ORDERED, ids=str)
def test_only_an_order_or_a_plan_in_the_chart_counts(fields):
    counts = fields in ORDERED
    assert bool(assess(c.order(c.HIP, **fields))["operation"]) == counts
    done = c.order(c.HIP, status="completed", occurrenceDateTime=c.ago(1), **fields)
    assert bool(assess(done)["operation"]) == counts
    assert bool(value("isolation", c.order("Contact isolation", **fields))) == counts
    assert value("benzodiazepine", c.drug(c.LORAZEPAM, **fields)) == counts


def test_a_proposal_neither_hides_nor_alters_the_operation_that_is_ordered():
    ordered = c.order("Colectomy", id="real", occurrenceDateTime=c.ahead(9))
    sooner = c.order("Inguinal hernia repair", intent="proposal", occurrenceDateTime=c.ahead(2))
    found = assess(ordered, sooner, c.order("Laparoscopic colectomy", intent="option"))
    assert found["operation"]["evidence"] == ["ServiceRequest/real"]
    assert found["features"]["open_cavity"] == assess(ordered)["features"]["open_cavity"]


@pytest.mark.parametrize("status", ["draft", "active", None])
@pytest.mark.parametrize("intent", ["proposal", "option"])
def test_a_proposal_that_is_being_signed_counts(clinic, intent, status):
    clinic.ehr.chart, fields = routine(operation=False), {"intent": intent, "status": status}
    cards = clinic.cards([c.draft_order(c.HIP, **fields), c.draft_drug(c.LORAZEPAM, **fields)])
    assert "deliriumDrug" in cards
    assert result_of(cards["deliriumRisk"])["contributions"]["benzodiazepine"] > 0


@pytest.mark.parametrize(
    "fields", [{"doNotPerform": True}, {"intent": "proposal", "status": "completed"}], ids=str
)
def test_signing_a_ban_or_closing_a_proposal_brings_no_card(clinic, fields):
    clinic.ehr.chart = routine(operation=False)
    assert not clinic.cards([c.draft_order(c.HIP, **fields), c.draft_drug(c.LORAZEPAM, **fields)])


def test_prevention_that_is_only_proposed_is_still_offered(clinic):
    clinic.ehr.chart = routine()
    offered = clinic.risk()["suggestions"][0]
    signed = offered["actions"][0]["resource"] | {"id": "s", "status": "active"}
    anothers = signed | {"category": []}
    for kept, is_offered in (
        (anothers, True),
        (anothers | {"intent": "order"}, False),
        (signed, False),
    ):
        clinic.ehr.chart = routine(kept)
        labels = [suggestion["label"] for suggestion in clinic.risk()["suggestions"]]
        assert (offered["label"] in labels) == is_offered


def test_proposed_palliative_care_still_keeps_a_sedative(clinic):
    for more, removes in (([], True), ([c.order("Palliative care", intent="proposal")], False)):
        clinic.ehr.chart = routine(*more)
        card = clinic.cards([c.draft_drug("Temazepam 15 mg capsule")])["deliriumDrug"]
        assert card["suggestions"][0]["label"].startswith("Remove") == removes
