"""What CDS Hooks 2.0 and Epic demand of a response."""

import json
import re
import uuid
from functools import cache

from fhir.resources.R4B.servicerequest import ServiceRequest


def check_response(body):
    assert set(body) == {"cards"}
    topics = [card["source"]["topic"]["code"] for card in body["cards"]]
    assert len(set(topics)) == len(topics)
    for card in body["cards"]:
        _check_nothing_empty(card)
        _check_card(card)


def _check_nothing_empty(value):
    assert value not in (None, "", [], {})
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_nothing_empty(inner)


def _check_card(card):
    assert len(card["summary"]) < 140
    assert card["indicator"] in ("info", "warning", "critical")
    assert card["source"]["label"]
    assert re.fullmatch("[A-Za-z0-9]{1,100}", card["source"]["topic"]["code"])
    assert uuid.UUID(card["uuid"])
    for coding in [card["source"]["topic"], *card["overrideReasons"]]:
        assert set(coding) == {"system", "code", "display"}
    assert card.get("selectionBehavior") == ("any" if "suggestions" in card else None)
    for suggestion in card.get("suggestions", ()):
        assert suggestion["label"]
        assert uuid.UUID(suggestion["uuid"])
        (action,) = suggestion["actions"]
        assert action["description"]
        if action["type"] == "create":
            _check_order(json.dumps(action["resource"]))
        else:
            assert set(action) == {"type", "description", "resourceId"}
            assert action["type"] == "delete"


@cache
def _check_order(text):
    order = ServiceRequest.model_validate_json(text)
    assert (order.status, order.intent) == ("draft", "proposal")
