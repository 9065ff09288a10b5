import time

import jwt
import pytest

from cds_service.config import Client, Config
from cds_service.errors import BadInput
from cds_service.hooks.app import create_app
from cds_service.hooks.auth import Authenticator, Refused
from tests.support.charts import patient
from tests.support.ehr import ISSUER, PUBLIC_URL, Signer, hook_request
from tests.support.mock_fhir import MockFhir

URL = f"{PUBLIC_URL}/cds-services/delirium-patient-view"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def unsigned(signer, algorithm, key):
    claims = jwt.decode(signer.token(URL), options={"verify_signature": False})
    return bearer(jwt.encode(claims, key, algorithm, {"kid": signer.key_id}))


@pytest.mark.parametrize(
    ("headers", "logged"),
    [
        (lambda s: {}, "no bearer token"),
        (lambda s: bearer("not.a.token"), "DecodeError"),
        (lambda s: s.headers(f"{PUBLIC_URL}/cds-services/delirium-order-sign"), "audience"),
        (lambda s: s.headers(URL, iss="https://sandbox.cds-hooks.org"), "issuer"),
        (lambda s: s.headers(URL, exp=int(time.time()) - 120), "Expired"),
        (lambda s: s.headers(URL, exp=int(time.time()) + 86400), "over an hour"),
        (lambda s: s.headers(URL, iat=int(time.time()) + 600), "Immature"),
        (lambda s: s.headers(URL, exp=None), "MissingRequiredClaim"),
        (lambda s: s.headers(URL, jti=None), "MissingRequiredClaim"),
        (lambda s: Signer().headers(URL), "InvalidSignature"),
        (lambda s: Signer("other").headers(URL), "no such key"),
        (lambda s: Signer(algorithm="RS384").headers(URL), "no such key"),
        (lambda s: unsigned(s, "none", None), "algorithm"),
        (lambda s: unsigned(s, "HS256", "k" * 32), "algorithm"),
    ],
)
def test_a_bad_token_gets_a_bare_401_and_the_reason_is_logged(ehr, caplog, headers, logged):
    response = ehr.post(hook_request(patient()), headers=headers(ehr.signer))
    assert (response.status_code, response.text) == (401, "")
    assert logged in caplog.text
    assert "eyJ" not in caplog.text


def test_a_token_works_once(ehr):
    headers = ehr.signer.headers([URL, "https://other.example.org"])
    assert [ehr.post(hook_request(patient()), headers=headers).status_code for _ in "12"] == [
        200,
        401,
    ]


def test_nobody_is_trusted_by_default():
    headers = Signer().headers(f"{PUBLIC_URL}/cds-services")
    assert (
        create_app(Config(PUBLIC_URL))
        .test_client()
        .get("/cds-services", headers=headers)
        .status_code
        == 401
    )


def test_epics_token_with_a_typed_in_audience(tmp_path):
    signer = Signer("a+b=", "RS384")
    (tmp_path / "keys.json").write_text(signer.jwks)
    client = Client(ISSUER, str(tmp_path / "keys.json"), audiences=("delirium",))
    token = signer.token("delirium", sub="app", nbf=int(time.time()) - 300)
    assert Authenticator([client]).client_of(f"Bearer {token}", URL) is client


def test_a_rotated_key_is_read_again_at_a_limited_rate():
    old, new = Signer("old"), Signer("new")
    with MockFhir() as server:
        client = Client(ISSUER, jwks_url=f"{server.base}/keys")
        authenticator = Authenticator([client])
        for signer in (old, new, new):
            server.replies["keys"] = signer.jwks.encode()
            assert authenticator.client_of(f"Bearer {signer.token(URL)}", URL) is client
        for signer in (old, Signer("third"), Signer("fourth")):
            with pytest.raises(Refused):
                authenticator.client_of(f"Bearer {signer.token(URL)}", URL)
        assert server.paths == ["keys", "keys"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-----BEGIN PUBLIC KEY-----", "not a readable JSON Web Key Set"),
        ('{"keys": []}', "no RSA or EC key"),
        ('{"keys": [{"kty": "EC", "kid": "1", "d": "x"}]}', "private key"),
    ],
)
def test_an_unusable_key_file_stops_the_start(tmp_path, text, message):
    (tmp_path / "keys.json").write_text(text)
    with pytest.raises(BadInput, match=f"keys.json.*{message}"):
        Authenticator([Client(ISSUER, str(tmp_path / "keys.json"))])
