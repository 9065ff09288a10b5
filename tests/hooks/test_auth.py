import random
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from cds_service.config import Client
from cds_service.errors import BadInput
from cds_service.hooks.keys import Keys
from tests.support.charts import patient
from tests.support.ehr import ISSUER, PUBLIC_URL, Ehr, Signer, hook_request
from tests.support.mock_fhir import MockFhir

URL = f"{PUBLIC_URL}/cds-services/delirium-patient-view"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def with_header(signer, **header):
    claims = jwt.decode(signer.token(URL), options={"verify_signature": False})
    return bearer(jwt.encode(claims, signer.key, signer.algorithm, {"kid": signer.key_id} | header))


def spliced(one, other):
    return bearer(f"{one.rpartition('.')[0]}.{other.rpartition('.')[2]}")


def status(ehr, headers):
    return ehr.post(hook_request(patient()), headers=headers).status_code


def unsigned(signer, algorithm, key):
    claims = jwt.decode(signer.token(URL), options={"verify_signature": False})
    return bearer(jwt.encode(claims, key, algorithm, {"kid": signer.key_id}))


@pytest.mark.parametrize(
    ("headers", "logged"),
    [
        (lambda s: {}, "no bearer token"),
        (lambda s: bearer("not.a.token"), "not a JWT"),
        (lambda s: s.headers(f"{PUBLIC_URL}/cds-services/delirium-order-sign"), "audience"),
        (lambda s: s.headers(URL, iss="https://sandbox.cds-hooks.org"), "issuer"),
        (lambda s: s.headers(URL, exp=int(time.time()) - 120), "expired"),
        (lambda s: s.headers(URL, exp=int(time.time()) + 86400), "over an hour"),
        (lambda s: s.headers(URL, iat=int(time.time()) + 600), "not valid yet"),
        (lambda s: s.headers(URL, exp=None), "`exp`"),
        (lambda s: s.headers(URL, jti=None), "`jti`"),
        (lambda s: s.headers(URL, iat=None), "`iat`"),
        (lambda s: s.headers(URL, exp="9" * 400), "$.exp"),
        (lambda s: s.headers(URL, exp=float("nan")), "not a JWT"),
        (lambda s: s.headers(URL, nbf=int(time.time()) + 600), "not valid yet"),
        (lambda s: s.headers(URL, nbf=[]), "$.nbf"),
        (lambda s: s.headers(None), "`aud`"),
        (lambda s: s.headers(URL + "/"), "audience"),
        (lambda s: s.headers(PUBLIC_URL), "audience"),
        (lambda s: s.headers(URL.replace("https", "http")), "audience"),
        (lambda s: with_header(s, typ="at+jwt"), "type"),
        (lambda s: with_header(s, crit=["zip"], zip="x"), "type"),
        (lambda s: bearer(s.token(URL).rpartition(".")[0] + "."), "signature"),
        (lambda s: bearer(s.token(URL) + "!"), "not a JWT"),
        (lambda s: spliced(s.token(URL), s.token(URL)), "signature"),
        (lambda s: s.headers([]), "audience"),
        (lambda s: Signer().headers(URL), "signature"),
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


@pytest.mark.parametrize("seed", range(3))
def test_no_changed_character_of_what_is_signed_gets_through(ehr, seed):
    rng, token = random.Random(seed), ehr.signer.token(URL)
    for place in rng.sample(range(token.rindex(".")), 60):
        other = rng.choice([c for c in "Aa0_-.= é" if c != token[place]])
        assert status(ehr, bearer(token[:place] + other + token[place + 1 :])) == 401
    assert status(ehr, bearer(token)) == 200


def test_a_token_works_once(ehr):
    headers = ehr.signer.headers([URL, "https://other.example.org"])
    assert [ehr.post(hook_request(patient()), headers=headers).status_code for _ in "12"] == [
        200,
        401,
    ]


def test_nobody_is_trusted_by_default(tmp_path):
    assert Ehr(tmp_path, clients=()).discover().status_code == 401


def test_epics_token_with_a_typed_in_audience(tmp_path):
    signer = Signer("a+b=", "RS384")
    (tmp_path / "epic.json").write_text(signer.jwks)
    client = Client(ISSUER, str(tmp_path / "epic.json"), audiences=("delirium",))
    headers = signer.headers("delirium", sub="app", nbf=int(time.time()) - 300)
    assert status(Ehr(tmp_path, clients=(client,)), headers) == 200


def test_a_client_with_a_tenant_is_not_every_customer_of_its_issuer(tmp_path):
    ehr = Ehr(tmp_path, clients=(Client(ISSUER, str(tmp_path / "keys.json"), tenant="ours"),))
    tenants = "ours", "theirs", None
    assert [status(ehr, ehr.signer.headers(URL, tenant=t)) for t in tenants] == [200, 401, 401]


def test_one_clients_key_does_not_sign_for_another(tmp_path):
    (tmp_path / "other.json").write_text(Signer().jwks)
    other = Client("https://other.example.org", str(tmp_path / "other.json"))
    ehr = Ehr(tmp_path, clients=(Client(ISSUER, str(tmp_path / "keys.json")), other))
    assert status(ehr, ehr.signer.headers(URL, iss=other.issuer)) == 401


def test_a_jku_is_never_followed(ehr):
    stranger = Signer("stranger")
    with MockFhir() as server:
        server.replies["keys"] = stranger.jwks.encode()
        assert status(ehr, with_header(stranger, jku=f"{server.base}/keys")) == 401
        assert server.paths == []


def test_a_rotated_key_is_read_again_at_a_limited_rate(tmp_path):
    old, new = Signer("old"), Signer("new")
    with MockFhir() as server:
        ehr = Ehr(tmp_path, clients=(Client(ISSUER, jwks_url=f"{server.base}/keys"),))
        for signer in (old, new, new):
            server.replies["keys"] = signer.jwks.encode()
            assert status(ehr, signer.headers(URL)) == 200
        for signer in (old, Signer("third"), Signer("fourth")):
            assert status(ehr, signer.headers(URL)) == 401
        assert server.paths == ["keys", "keys"]


def test_old_keys_serve_while_the_set_is_unreadable_and_go_once_withdrawn(tmp_path, monkeypatch):
    for name in ("KEEP_SECONDS", "RETRY_SECONDS"):
        monkeypatch.setattr(f"cds_service.hooks.keys.{name}", -1)
    ehr = Ehr(tmp_path)
    ehr.jwks_file.write_text("<html>")
    assert status(ehr, ehr.signer.headers(URL)) == 200
    ehr.jwks_file.write_text('{"keys": []}')
    assert status(ehr, ehr.signer.headers(URL)) == 401


def weak_key_set():
    signer = Signer(algorithm="RS384")
    signer.key = rsa.generate_private_key(65537, 1024)
    return signer.jwks


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-----BEGIN PUBLIC KEY-----", "not a readable JSON Web Key Set"),
        ('{"keys": []}', "no EC key"),
        (lambda: Signer(algorithm="RS384").jwks.replace('"kid"', '"use": "enc", "kid"'), "no EC"),
        (lambda: weak_key_set(), "2,048 bits"),
        ('{"keys": [{"kty": "EC", "kid": "1", "d": "x"}]}', "private key"),
    ],
)
def test_an_unusable_key_file_stops_the_start(tmp_path, text, message):
    (tmp_path / "keys.json").write_text(text() if callable(text) else text)
    with pytest.raises(BadInput, match=f"keys.json.*{message}"):
        Keys(Client(ISSUER, str(tmp_path / "keys.json")))
