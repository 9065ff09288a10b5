"""`demo --server`, against a real FHIR server and against one that holds junk."""

import uuid

import pytest
import requests
from werkzeug.wrappers import Response

from cds_service.web.demo.launch import serving
from tests.servers.uploads import fixture_chart
from tests.web.harness import Demo, actions, stub, topic


@pytest.fixture
def ada(upload):
    """Ada Example on the server, under an id and a surname that nobody else there has."""
    chart = fixture_chart("ada-example")
    chart[0]["name"][0]["family"] += uuid.uuid4().hex[:12]
    upload(chart)
    return chart[0]


@pytest.fixture
def watched(fhir_server):
    """A relay to the server that notes every request, and keeps pages short."""

    def relay(request):
        query = request.args.copy()
        if "patient" in query:
            query["_count"] = "3"
        url = fhir_server + request.path.rstrip("/")
        headers = {"Accept": "application/fhir+json", "Cache-Control": "no-cache"}
        answer = requests.get(url, list(query.items(multi=True)), headers=headers, timeout=60)
        body = answer.text.replace(fhir_server, request.host_url.rstrip("/"))
        return Response(body, answer.status_code, mimetype="application/fhir+json")

    with stub(relay) as server:
        yield server


def names(chart, title):
    [section] = [section for section in chart["sections"] if section["title"] == title]
    return {row["name"] for row in section["rows"]}


def test_patients_are_listed_and_found_by_name_or_id(fhir_server, ada):
    with serving(fhir_server, 0) as url:
        demo = Demo(url)
        listed = demo.ask("patients")["patients"]
        for query in (ada["id"], f"Ada {ada['name'][0]['family']}"):
            assert [p["id"] for p in demo.ask("patients", query=query)["patients"]] == [ada["id"]]
        assert demo.post("chart", patient=uuid.uuid4().hex).status_code == 502
    assert min(patient["age"] for patient in listed if patient["age"]) >= 70


def test_the_whole_workflow_matches_the_fixture_and_sends_only_gets(demo, watched, ada):
    server, seen = watched
    [expected] = demo.fire("ada-example", "hip-replacement")["cards"]
    with serving(server, 0) as url:
        remote = Demo(url)
        order = remote.draft(ada["id"], "hip-replacement")
        [card] = remote.ask("order-sign", patient=ada["id"], orders=[order])["cards"]
        assert (card["summary"], card["detail"]) == (expected["summary"], expected["detail"])

        accepted, *rest = (action["resource"] for action in actions(card, "create"))
        drug = remote.draft(ada["id"], "ondansetron")
        remote.ask("sign", patient=ada["id"], orders=[accepted, order, drug])
        [card] = remote.fire(ada["id"])["cards"]
        assert [action["resource"] for action in actions(card, "create")] == rest

        chart = remote.ask("chart", patient=ada["id"])
    home = names(demo.ask("chart", patient="ada-example"), "Drugs")
    assert names(chart, "Drugs") == home | {"Ondansetron 4 mg"}
    assert "Total hip replacement" in names(chart, "Orders and procedures")
    assert {method for method, _ in seen} == {"GET"}


def test_junk_is_skipped_and_a_broken_search_is_shown(junk_server):
    server, seen = junk_server
    with serving(server, 0) as url:
        demo = Demo(url)
        listed = demo.ask("patients")["patients"]
        chart = demo.ask("chart", patient="odd")
        [card] = demo.fire("odd", "hip-replacement")["cards"]
        demo.ask("sign", patient="odd", orders=[a["resource"] for a in actions(card, "create")])
    assert [patient["id"] for patient in listed] == ["odd", "shapeless"]
    assert [s["title"] for s in chart["sections"] if s["gaps"]] == ["Orders and procedures"]
    assert names(chart, "Results") == {"Unnamed entry"}
    assert topic(card) == "deliriumRisk"
    assert [link["type"] for link in card["links"]] == ["absolute"]
    assert {method for method, _ in seen} == {"GET"}
