"""Two requests captured from the official CDS Hooks sandbox."""

import json
import socket

import pytest

from tests.servers.service import topics
from tests.servers.uploads import fixture_chart
from tests.support.ehr import Ehr


@pytest.fixture
def captured(shared):
    def request(hook, patient="p1"):
        text = (shared / f"data/client-requests/sandbox-{hook}.json").read_text()
        return json.loads(text.replace('p1"', f'{patient}"'))

    return request


@pytest.fixture
def connections(monkeypatch):
    """Notes and stops every attempt, so that a broken guard still reaches nobody."""
    attempts = []

    def refuse(_, address):
        attempts.append(address)
        raise ConnectionRefusedError

    monkeypatch.setattr(socket.socket, "connect", refuse)
    return attempts


@pytest.mark.parametrize(
    ("hook", "expected"),
    [("patient-view", ["deliriumUnassessed"]), ("order-sign", ["deliriumDrug"])],
)
def test_as_captured_their_unlisted_server_is_not_called(
    captured, connections, tmp_path, hook, expected
):
    ehr = Ehr(tmp_path, fhir_servers=["https://ehr.example.org/fhir"])
    cards = ehr.cards(captured(hook))
    assert list(cards) == expected
    assert "not sent by the EHR" in cards[expected[0]]["detail"]
    assert connections == []


def for_fixture(captured, fhir, upload, hook, name):
    """The same request, had the sandbox been opened on that patient of our server."""
    patient = upload(fixture_chart(name))[0]
    request = captured(hook, patient["id"]) | {"fhirServer": fhir.base}
    request["prefetch"]["patient"] = patient
    if fhir.token:
        request["fhirAuthorization"] = {"access_token": fhir.token}
    return request


def test_empty_searches_under_foreign_keys_do_not_hide_the_chart(captured, service, fhir, upload):
    request = for_fixture(captured, fhir, upload, "patient-view", "greta-specimen")
    assert topics(service.send(request)) == ["deliriumPresent"]


@pytest.mark.parametrize(
    ("name", "removal"),
    [("hugo-standin", ["MedicationRequest/request-123"]), ("iris-imaginary", [])],
    ids=["a new drug", "taken at home"],
)
def test_its_lorazepam_is_judged_by_the_chart(captured, service, fhir, upload, name, removal):
    cards = service.send(for_fixture(captured, fhir, upload, "order-sign", name))
    actions = [suggestion["actions"][0] for suggestion in cards[0]["suggestions"]]
    assert topics(cards) == ["deliriumDrug"]
    assert [action["resourceId"] for action in actions if action["type"] == "delete"] == removal
