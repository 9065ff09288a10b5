"""The mock EHR's authorisation server, and what its tokens open."""

from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest
import requests

from cds_service.web.demo.oauth import CLIENT_ID
from cds_service.web.demo.scopes import narrowed
from tests.web.harness import smart_ehr

APP = "https://cds.example.org"
# RFC 7636, appendix B.
VERIFIER = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
CHALLENGE = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"
FRAILTY = {
    "resourceType": "Observation",
    "identifier": [{"system": "urn:test", "value": "1"}],
    "status": "final",
    "code": {"text": "Frailty"},
    "subject": {"reference": "Patient/ada-example"},
    "valueInteger": 4,
}


class App:
    """Takes an app's part in the exchange, any step of it with changed parameters."""

    def __init__(self, ehr):
        self.auth = ehr.auth
        self.found = self.get(f"{ehr.fhir_base}/.well-known/smart-configuration").json()

    def get(self, url, params=None):
        return requests.get(url, params, allow_redirects=False, timeout=10)

    def launch(self):
        return dict(parse_qsl(self.auth.launch("ada-example", "from the card")))["launch"]

    def authorize(self, **changes):
        asked = {
            "response_type": "code",
            "client_id": CLIENT_ID,
            "redirect_uri": f"{APP}/app/callback",
            "launch": self.launch(),
            "scope": "launch openid fhirUser patient/*.rs patient/Observation.cu",
            "state": "s",
            "aud": self.auth.fhir_base,
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
        }
        return self.get(self.found["authorization_endpoint"], asked | changes)

    def callback(self, **changes):
        return dict(parse_qsl(urlsplit(self.authorize(**changes).headers["Location"]).query))

    def exchange(self, code, basic=None, **changes):
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": f"{APP}/app/callback",
            "code_verifier": VERIFIER,
            "client_id": CLIENT_ID,
        }
        return requests.post(self.found["token_endpoint"], form | changes, auth=basic, timeout=10)

    def fhir(self, **changes):
        token = self.exchange(self.callback(**changes)["code"]).json()["access_token"]

        def call(method, path, body=None, headers=None):
            headers = {"Authorization": f"Bearer {token}"} | (headers or {})
            url = f"{self.auth.fhir_base}/{path}"
            return requests.request(method, url, json=body, headers=headers, timeout=10)

        return call


@pytest.fixture
def app():
    with smart_ehr(APP) as (ehr, _):
        yield App(ehr)


def test_a_launch_ends_in_a_token_for_its_patient_and_a_signed_identity(app):
    back = app.callback(nonce="n")
    token = app.exchange(back["code"]).json()
    [key] = jwt.PyJWKSet.from_dict(app.get(app.found["jwks_uri"]).json()).keys
    claims = jwt.decode(
        token["id_token"], key, ["RS256"], audience=CLIENT_ID, issuer=app.found["issuer"]
    )
    assert back["state"] == "s"
    assert (token["patient"], token["appContext"]) == ("ada-example", "from the card")
    assert (claims["fhirUser"], claims["nonce"]) == (f"{app.auth.fhir_base}/Practitioner/demo", "n")


@pytest.mark.parametrize("change", [{"client_id": "x"}, {"redirect_uri": f"{APP}/app/callback/"}])
def test_an_unknown_app_or_address_is_not_redirected_to(app, change):
    answer = app.authorize(**change)
    assert (answer.status_code, answer.headers.get("Location")) == (400, None)


@pytest.mark.parametrize(
    "change",
    [
        {"aud": "https://other.example/fhir"},
        {"code_challenge": None},
        {"code_challenge_method": "plain"},
        {"launch": "made-up"},
        {"response_type": "token"},
        {"scope": "patient/*.rs"},
        {"state": None},
    ],
)
def test_a_wrong_authorisation_request_gets_no_code(app, change):
    assert set(app.callback(**change)) - {"state"} == {"error", "error_description"}


def test_a_launch_and_a_code_work_once(app):
    launch = app.launch()
    code = app.callback(launch=launch)["code"]
    assert "code" not in app.callback(launch=launch)
    assert [app.exchange(code).status_code for _ in range(2)] == [200, 400]


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"code_verifier": VERIFIER[::-1]}, "invalid_grant"),
        ({"redirect_uri": APP}, "invalid_grant"),
        ({"client_id": "x"}, "invalid_client"),
        ({"grant_type": "password"}, "unsupported_grant_type"),
    ],
)
def test_a_wrong_exchange_gets_no_token(app, change, error):
    assert app.exchange(app.callback()["code"], **change).json()["error"] == error


def test_a_confidential_client_needs_its_secret(app):
    app.auth.app.secret = "a b:c"
    code = app.callback()["code"]
    tries = None, (CLIENT_ID, "wrong"), ("x", "a+b%3Ac"), (CLIENT_ID, "a+b%3Ac")
    assert [app.exchange(code, basic).status_code for basic in tries] == [401, 401, 401, 200]


@pytest.mark.parametrize(
    ("asked", "versions", "writes", "granted"),
    [
        ("patient/*.read patient/Observation.cu", (1, 2), True, None),
        ("patient/*.* patient/Observation.write", (1, 2), False, "patient/*.read"),
        ("patient/Observation.crus patient/Flag.c", (1, 2), False, "patient/Observation.rs"),
        ("patient/*.read patient/*.rs", (1,), True, "patient/*.read"),
        ("patient/*.read patient/*.rs", (2,), True, "patient/*.rs"),
        ("openid user/*.rs offline_access patient/*.sr patient/*.", (1, 2), True, "openid"),
    ],
)
def test_scopes_are_granted_as_far_as_allowed(asked, versions, writes, granted):
    assert " ".join(narrowed(asked, versions, writes)) == (granted or asked)


def test_what_is_written_is_created_once_found_and_updated(app):
    fhir, once = app.fhir(), {"If-None-Exist": "identifier=urn:test|1"}
    first, second = (fhir("POST", "Observation", FRAILTY, once) for _ in range(2))
    assert (first.status_code, second.status_code, second.json()) == (201, 200, first.json())

    path, changed = f"Observation/{first.json()['id']}", first.json() | {"valueInteger": 6}
    version = {"If-Match": first.headers["ETag"]}
    assert [fhir("PUT", path, changed, version).status_code for _ in range(2)] == [200, 412]
    [entry] = fhir("GET", "Observation?identifier=urn:test|1").json()["entry"]
    assert entry["resource"] == fhir("GET", path).json()
    assert entry["resource"]["valueInteger"] == 6


def test_a_token_opens_only_its_patient_and_its_scopes(app):
    fhir = app.fhir(scope="launch patient/Observation.write patient/Condition.s")
    elsewhere = FRAILTY | {"subject": {"reference": "Patient/ben-sample"}}
    risk = FRAILTY | {"resourceType": "RiskAssessment"}
    assert fhir("GET", "Condition?patient=ada-example").status_code == 200
    assert fhir("POST", "Observation", FRAILTY).status_code == 201
    refused = [
        fhir("GET", "Condition?patient=ben-sample"),
        fhir("GET", "Condition/any"),
        fhir("GET", "Observation?patient=ada-example"),
        fhir("GET", "Patient/ada-example"),
        fhir("GET", "Practitioner/demo"),
        fhir("POST", "Observation", elsewhere),
        fhir("POST", "RiskAssessment", risk),
    ]
    assert {answer.status_code for answer in refused} == {403}


def test_a_read_only_ehr_and_an_expired_token_refuse(app):
    app.auth.app.writes = False
    assert app.fhir()("POST", "Observation", FRAILTY).status_code == 403
    app.auth.app.token_seconds = 0
    assert app.fhir()("GET", "Patient/ada-example").status_code == 401
