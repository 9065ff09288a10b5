"""What the demo refuses, and how it reports a call that failed."""

import pytest
import requests
from flask import Flask
from werkzeug.wrappers import Response

from cds_service.web.demo import fhir_api
from cds_service.web.demo.app import create_app
from cds_service.web.demo.cds_client import CdsClient
from cds_service.web.demo.ehr import Ehr
from cds_service.web.demo.filed import Filed
from cds_service.web.demo.fixture_records import FixtureRecords
from cds_service.web.demo.grants import Grants
from tests.web.harness import HOSTILE, stub


@pytest.mark.parametrize("path", ["/", "/api/setup", "/cds-services", "/app/launch"])
def test_another_host_name_is_refused(demo, path):
    answer = requests.get(demo.url + path, headers={"Host": "rebound.example"}, timeout=10)
    assert answer.status_code == 403


def test_a_post_that_a_form_could_send_is_refused(demo):
    headers = {"Content-Type": "text/plain"}
    answer = requests.post(f"{demo.url}/api/reset", data="{}", headers=headers, timeout=10)
    assert answer.status_code == 415


def test_other_origins_get_no_cors_and_no_scripts(demo):
    headers = {"Origin": "https://other.example", "Access-Control-Request-Method": "POST"}
    answer = requests.options(f"{demo.url}/api/sign", headers=headers, timeout=10)
    assert "Access-Control-Allow-Origin" not in answer.headers
    assert "default-src 'none'; script-src 'self';" in answer.headers["Content-Security-Policy"]


@pytest.mark.parametrize("path", ["/cds-services", "/fhir/Patient/ada-example"])
def test_the_service_and_the_fhir_api_want_a_token(demo, path):
    answer = requests.get(demo.url + path, timeout=10)
    assert answer.status_code == 401


@pytest.mark.parametrize(
    ("call", "body", "status"),
    [
        ("chart", {"patient": "nobody"}, 404),
        ("chart", {"patient": ".."}, 400),
        ("chart", {"patient": "ada-example&_count=1"}, 400),
        ("draft", {"patient": "ada-example", "kind": "drug", "name": " "}, 400),
        ("order-sign", {"patient": "ada-example", "orders": []}, 400),
        ("launch", {"patient": "ada-example", "url": "https://other.example/app/launch"}, 400),
        ("launch", {"patient": "ada-example", "url": "javascript:alert(1)"}, 400),
        ("launch", {"patient": "nobody", "url": ""}, 404),
        ("overridden", {"hook": "other", "card": "c", "reason": {}}, 400),
        ("sign", {"patient": "ada-example", "orders": [{"resourceType": "Patient"}]}, 400),
    ],
)
def test_bad_input_gets_a_message(demo, call, body, status):
    answer = demo.post(call, **body)
    assert (answer.status_code, list(answer.json())) == (status, ["error"])


def test_an_access_token_reads_one_chart_during_one_call():
    grants = Grants()
    app = Flask(__name__)
    app.register_blueprint(fhir_api.blueprint(FixtureRecords(), grants, Filed()))
    client = app.test_client()
    with grants.lend("ada-example") as authorization:
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {authorization['access_token']}"
        weights = client.get("/fhir/Observation?patient=ada-example&code=http://loinc.org|29463-7")
        assert [e["resource"]["code"]["text"] for e in weights.json["entry"]] == ["Weight"]
        assert client.get("/fhir/Patient/ben-sample").status_code == 403
        both = "/fhir/Condition?patient=ada-example&patient=ben-sample"
        assert client.get(both).status_code == 403
        assert client.put("/fhir/Patient/ada-example", json={}).status_code == 405
    assert client.get("/fhir/Patient/ada-example").status_code == 401


def shown_when_the_service_says(body, status=200):
    def answer(request):
        if request.method == "GET":
            return Response('{"services": [{"hook": "patient-view", "id": "s"}]}')
        return Response(body, status)

    with stub(answer) as (url, _):
        ehr = Ehr(FixtureRecords(), CdsClient(url, 10), url, None)
        client = create_app(ehr).test_client()
        return client.post("/api/patient-view", json={"patient": "ada-example"}).json


@pytest.mark.parametrize(("body", "status"), [('{"cards": []}', 500), ("{}", 200), ("<p>", 200)])
def test_a_failed_call_is_never_an_empty_list_of_cards(body, status):
    shown = shown_when_the_service_says(body, status)
    assert set(shown) == {"error", "exchange"}
    assert shown["exchange"]["status"] == status


def test_markdown_is_rendered_but_html_images_and_script_links_are_not():
    detail = f"{HOSTILE} ![x](/x) [y](javascript:alert(1))"
    [card] = shown_when_the_service_says(f'{{"cards": [{{"detail": "{detail}"}}]}}')["cards"]
    assert "<strong>bold</strong>" in card["html"]
    assert "<img" not in card["html"]
    assert 'href="javascript' not in card["html"]
