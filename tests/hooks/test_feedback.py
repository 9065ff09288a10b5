"""Feedback is stored before it is acknowledged, and overrides quiet cards as cards.md says."""

import json
import uuid

import pytest

from cds_service.config import Client
from cds_service.store import audit
from tests.support import charts as c
from tests.support.ehr import ISSUER, Ehr, decision, hook_request

CHART = c.patient(), c.hypertension(), *c.fit()
RISK, DRUG = "deliriumRisk", "deliriumDrug"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Ehr(tmp_path_factory.mktemp("site"), timezone="UTC")


class User:
    """A new clinician, who has overridden nothing."""

    def __init__(self, ehr):
        self.ehr, self.id = ehr, f"Practitioner/{uuid.uuid4()}"

    def cards(self, *resources, signing=None, **fields):
        request = hook_request(*resources, signing=signing, **fields)
        request["context"]["userId"] = self.id
        return self.ehr.cards(request)

    def overrides(self, topic, *resources, signing=None, **how):
        card = self.cards(*resources, signing=signing)[topic]
        assert self.ehr.feedback(decision(card, **how)).status_code == 200


@pytest.fixture
def user(site):
    return User(site)


def stored(ehr, card):
    (entry,) = audit.find(ehr.service.keeper.database.engine, card["uuid"], None)
    return entry["feedback"]


@pytest.mark.parametrize("hook", ["patient-view", "order-sign"])
def test_feedback_is_kept_once_however_often_it_is_sent(tmp_path, store, hook):
    ehr = Ehr(tmp_path, store=store)
    card = ehr.view(*CHART, c.order(c.HIP))[RISK]
    items = [decision(card, "accepted", hours_ago=1), decision(card)]
    for _ in range(2):
        assert ehr.feedback(*items, hook=hook).status_code == 200
    assert stored(ehr, card) == items
    assert ehr.view(*CHART, c.order(c.HIP)) == {}


@pytest.mark.parametrize(
    "reason",
    [
        {"overrideReasons": {"reason": {"code": "notMyRole"}, "userComment": "a\x00'; --"}},
        {"overrideReasons": [{"reason": {"code": "notMyRole"}}]},
        {
            "overrideReasons": {
                "extension": {"com.epic.cdshooks.feedback.overrideReason.reasonCategory": "45"}
            }
        },
        {"overrideReason": {"userComment": "later"}},
        {},
    ],
)
def test_each_spelling_of_an_override_counts(user, reason):
    card = user.cards(*CHART, c.order(c.HIP))[RISK]
    item = {key: value for key, value in decision(card).items() if key != "overrideReason"} | reason
    assert user.ehr.feedback(item).status_code == 200
    assert stored(user.ehr, card) == [item]
    assert user.cards(*CHART, c.order(c.HIP)) == {}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"card": None}, "feedback[1].card"),
        ({"card": "a\x00"}, "feedback[1].card"),
        ({"outcome": "Confidential"}, "feedback[1].outcome"),
        ({"outcomeTimestamp": "Confidential"}, "feedback[1].outcomeTimestamp"),
        ({"overrideReason": "Confidential"}, "feedback[1].overrideReason"),
    ],
)
def test_a_bad_item_is_named_and_nothing_of_its_batch_is_kept(user, change, named):
    card = user.cards(*CHART, c.order(c.HIP))[RISK]
    response = user.ehr.feedback(decision(card), decision(card) | change)
    assert response.status_code == 400
    assert named in response.text
    assert "Confidential" not in response.text
    assert stored(user.ehr, card) == []


def test_feedback_needs_a_token_for_its_own_address(site):
    assert site.feedback(aud="https://cds.example.org/cds-services").status_code == 401
    assert site.feedback().status_code == 200


def test_an_override_on_signing_holds_when_the_chart_is_opened(user):
    user.overrides(RISK, *CHART, signing=[c.draft_order(c.HIP)])
    assert user.cards(*CHART, c.order(c.HIP, occurrenceDateTime=c.ahead(3))) == {}


@pytest.mark.parametrize(("hours_ago", "quiet"), [(71, True), (73, False), (-1000, True)])
def test_it_lasts_72_hours(user, hours_ago, quiet):
    user.overrides(RISK, *CHART, c.order(c.HIP), hours_ago=hours_ago)
    assert (user.cards(*CHART, c.order(c.HIP)) == {}) == quiet


def test_accepting_quiets_nothing(user):
    user.overrides(RISK, *CHART, c.order(c.HIP), outcome="accepted")
    assert RISK in user.cards(*CHART, c.order(c.HIP))


def test_accepting_later_ends_it(user):
    card = user.cards(*CHART, c.order(c.HIP))[RISK]
    user.ehr.feedback(decision(card, "accepted"), decision(card, hours_ago=1))
    assert RISK in user.cards(*CHART, c.order(c.HIP))


def test_a_higher_bundle_ends_it_though_the_band_is_the_same(user):
    chart = c.patient(age=72), c.hypertension(), c.order(c.HIP)
    user.overrides(RISK, *chart)
    assert user.cards(*chart) == {}
    assert RISK in user.cards(*chart, c.observation((c.LOINC, "72172-0"), 20))


@pytest.mark.parametrize("text", ["ok \ud83d", "\ude00 ok", "\ud83d\U0001f600", "\\ud83d\ud83d"])
def test_half_an_emoji_costs_no_card_and_no_feedback(user, text):
    card = user.cards(*CHART, c.order(c.HIP), c.observation("Nursing note", text))[RISK]
    assert "could not be read" not in card["detail"].lower()
    item = decision(card) | {"overrideReason": {"userComment": text}}
    assert user.ehr.feedback(item).status_code == 200
    assert len(stored(user.ehr, card)) == 1


def test_it_is_for_that_user_patient_server_and_operation(user):
    user.overrides(RISK, *CHART, c.order(c.HIP))
    other_patient = json.loads(json.dumps([*CHART, c.order(c.HIP)]).replace("p1", "p2"))
    assert RISK in User(user.ehr).cards(*CHART, c.order(c.HIP))
    assert RISK in user.cards(*other_patient)
    assert RISK in user.cards(*CHART, c.order(c.HIP), fhirServer="https://other.example.org/fhir")
    assert RISK in user.cards(*CHART, c.order("Colectomy"))
    redo = c.procedure(c.HIP, performedDateTime=c.ago(1))
    assert RISK in user.cards(*CHART, redo, signing=[c.draft_order(c.HIP)])


def test_a_call_that_names_no_user_is_never_quieted(user):
    user.id = None
    user.overrides(RISK, *CHART, c.order(c.HIP))
    assert RISK in user.cards(*CHART, c.order(c.HIP))


def test_a_higher_band_ends_it_and_a_lower_one_does_not(site):
    fit, unknown = [*CHART, c.order(c.HIP)], [c.patient(), c.hypertension(), c.order(c.HIP)]
    rising, falling = User(site), User(site)
    rising.overrides(RISK, *fit)
    falling.overrides(RISK, *unknown)
    assert RISK in rising.cards(*unknown)
    assert falling.cards(*fit) == {}


def test_a_grave_factor_or_an_unread_list_ends_it(user):
    user.overrides(RISK, *CHART, c.order(c.HIP))
    assert RISK in user.cards(*CHART, c.order(c.HIP), c.condition(c.PARKINSON))
    prefetch = hook_request(*CHART, c.order(c.HIP))["prefetch"] | {"procedures": c.outcome()}
    assert RISK in user.cards(*CHART, prefetch=prefetch)


def test_a_new_positive_screen_ends_it(user):
    first, sedative = c.observation(c.CAM, True, when=c.ago(hours=9)), [c.draft_drug(c.LORAZEPAM)]
    for topic in ("deliriumPresent", DRUG):
        user.overrides(topic, *CHART, first, signing=sedative)
    assert user.cards(*CHART, first, c.observation(c.CAM, False), signing=sedative) == {}
    again = user.cards(*CHART, first, c.observation(c.CAM, True), signing=sedative)
    assert set(again) == {"deliriumPresent", DRUG}


def test_a_drug_card_is_quiet_only_if_every_ingredient_was_overridden(user):
    lorazepam, zolpidem = c.draft_drug(c.LORAZEPAM), c.draft_drug("Zolpidem")
    user.overrides(DRUG, *CHART, signing=[lorazepam])
    assert user.cards(*CHART, signing=[c.draft_drug("Lorazepam 2 mg tablet")]) == {}
    assert DRUG in user.cards(*CHART, signing=[lorazepam, zolpidem])
    user.overrides(DRUG, *CHART, signing=[zolpidem])
    assert user.cards(*CHART, signing=[lorazepam, zolpidem]) == {}


def test_the_parkinsonism_card_is_never_quieted(user):
    chart, drafts = [*CHART, c.condition(c.PARKINSON)], [c.draft_drug("Haloperidol")]
    user.overrides("deliriumParkinsonism", *chart, signing=drafts)
    assert "deliriumParkinsonism" in user.cards(*chart, signing=drafts)


@pytest.mark.parametrize("other", [{"iss": "https://other.example.org"}, {"tenant": "other"}])
def test_one_client_cannot_touch_the_cards_of_another(tmp_path, other):
    keys = str(tmp_path / "keys.json")
    ehr = Ehr(tmp_path, clients=(Client(ISSUER, keys), Client("https://other.example.org", keys)))
    request = hook_request(*CHART, c.order(c.HIP))
    card = ehr.cards(request)[RISK]
    assert ehr.feedback(decision(card), **other).status_code == 200
    assert stored(ehr, card) == []
    assert ehr.feedback(decision(ehr.cards(request)[RISK])).status_code == 200
    assert ehr.cards(request) == {}
    url = "https://cds.example.org/cds-services/delirium-patient-view"
    assert ehr.post(request, headers=ehr.signer.headers(url, **other)).json["cards"]
