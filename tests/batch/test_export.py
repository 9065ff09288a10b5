import gzip
import json
import time
from email.utils import formatdate

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.algorithms import RSAAlgorithm

from cds_service.batch.run import USUAL_TYPES
from cds_service.errors import BadInput
from cds_service.sources import patience
from tests.support import charts
from tests.support.batches import gaps_in, ndjson, read, ward
from tests.support.mock_bulk import MockBulk, breaking, pem
from tests.support.mock_fhir import MockFhir, Reply, hang, in_turn, redirect, reset

EVERYONE = "p0", "p1", "p2", "p3"
ALL_LISTS = sorted(kind.__name__ for kind in USUAL_TYPES)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(patience, "FIRST_PAUSE_SECONDS", 0.001)
    with MockBulk(ward(), tmp_path) as running:
        yield running


@pytest.fixture
def whole(export):
    return read(export)


def test_an_export_reads_as_its_files_and_is_deleted(server, whole):
    assert read(server.remote()) == whole
    (start,), (form,) = server.asked("$export"), server.forms
    types = start.path.partition("?_type=")[2].split(",")
    assert sorted(types) == sorted([*ALL_LISTS, "Patient", "Medication", "Location"])
    assert form["scope"].split() == [f"system/{name}.read" for name in types]
    assert (start.headers["Prefer"], server.deleted) == ("respond-async", True)


def test_a_group_on_a_server_that_lacks_types(server):
    server.replies["Group/wards/$export"] = server.replies.pop("$export")
    results, _ = read(server.remote(group="wards", missing_types=("Appointment", "Procedure")))
    assert gaps_in(results) == {key: ["Procedure"] for key in EVERYONE}
    assert "Procedure" not in server.asked("Group/wards/$export")[0].path


def test_an_rsa_key_as_a_jwk_set_in_the_environment(server, whole, monkeypatch):
    server.key = rsa.generate_private_key(65537, 2048)
    keys = [
        RSAAlgorithm.to_jwk(k, True) | {"kid": "k1"} for k in (server.key.public_key(), server.key)
    ]
    monkeypatch.setenv("KEY", json.dumps({"keys": keys}))
    assert read(server.remote(key_file=None, key_id=None, key_env="KEY")) == whole


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        (pem(ec.generate_private_key(ec.SECP384R1())), "no access token: the server answered 400"),
        (pem(ec.generate_private_key(ec.SECP256R1())), "key.pem: SMART needs"),
        (b"secret", "key.pem: not one private key"),
        (b'{"keys": 1}', "key.pem: not one private key"),
    ],
    ids=["another's", "wrong curve", "text", "not a JWK"],
)
def test_a_bad_key_starts_nothing(server, key, cause):
    server.key_file.write_bytes(key)
    with pytest.raises(BadInput, match=cause):
        read(server.remote())
    assert not server.asked("$export")


def test_a_token_is_renewed_when_it_is_refused_or_old(server, whole):
    server.status = lambda _: server.tokens.clear() or server.manifest
    assert (read(server.remote()), len(server.forms)) == (whole, 2)
    server.status, server.grant = server.manifest, {"expires_in": 1e-9}
    assert read(server.remote()) == whole
    assert len(server.forms) == 2 + len(server.files) + 3


def test_a_type_that_the_token_leaves_out_is_unknown(server):
    names = {*ALL_LISTS, "Patient", "Medication", "Location"} - {"Condition"}
    server.grant["scope"] = " ".join(f"system/{name}.rs" for name in names)
    assert gaps_in(read(server.remote())[0]) == {key: ["Condition"] for key in EVERYONE}


def test_polling_waits_as_long_as_it_is_told(server, whole, monkeypatch):
    asked = []
    monkeypatch.setattr(patience.Patience, "pause", lambda _, seconds, __: asked.append(seconds))
    date = formatdate(time.time() + 600, usegmt=True)
    waits = [Reply(202, {"Retry-After": "7"}), Reply(202, {"Retry-After": date}), 202, 503, reset]
    server.status = in_turn(*waits, *[Reply(429, {"Retry-After": "9"})] * 6, server.manifest)
    assert read(server.remote()) == whole
    assert asked == [7, pytest.approx(570, abs=30), 0, 0, 0, *[9] * 6]


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (202, "longer than wait_minutes"),
        (Reply(202, {"Retry-After": "3600"}), "longer than wait_minutes"),
        (500, "answered 500"),
        (b"<html>", "not a manifest"),
        ({"transactionTime": "Sunday"}, "its age is unknown"),
        ({"transactionTime": charts.ago(1)}, "more than an hour before"),
        ({"transactionTime": charts.ago(), "output": []}, "no readable Patient"),
    ],
)
def test_an_export_that_fails_is_deleted_too(server, status, cause):
    server.status = status
    with pytest.raises(BadInput, match=cause):
        read(server.remote(wait_minutes=0.05 if status == 202 else 1))
    assert server.deleted


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_resumes_or_begins_again(server, whole, ranges):
    text = server.files["Observation"]
    server.replies["files/Observation"] = breaking(text, 200, ranges, {"ETag": '"a"'})
    assert read(server.remote()) == whole
    asked = [r.headers for r in server.asked("files/Observation")[1:]]
    starts = range(200, len(text), 200) if ranges else [200]
    assert [(h["Range"], h["If-Range"]) for h in asked] == [(f"bytes={n}-", '"a"') for n in starts]


def test_a_gzip_that_breaks_off_is_not_joined_to_another(server, whole):
    gzipped = {"Content-Encoding": "gzip"}
    server.replies["files/Condition"] = Reply(
        200, gzipped, gzip.compress(server.files["Condition"])
    )
    broken = breaking(gzip.compress(server.files["Observation"]), 100, headers=gzipped)
    server.replies["files/Observation"] = in_turn(broken, server.files["Observation"])
    assert read(server.remote()) == whole
    assert "Range" not in server.asked("files/Observation")[1].headers


@pytest.mark.parametrize(
    "reply",
    [
        404,
        500,
        reset,
        hang,
        b"",
        b"<html>Sign in</html>",
        ndjson(charts.outcome()),
        Reply(200, {"Content-Encoding": "gzip"}, gzip.compress(b"")[:-4]),
        Reply(206, {"Content-Range": "bytes 5-7/8"}, b"{}\n"),
        redirect("http://127.0.0.1:1/elsewhere"),
    ],
)
def test_a_file_that_failed_makes_its_list_unknown(server, reply, monkeypatch):
    monkeypatch.setattr(patience, "REPLY_SECONDS", 1 if reply is hang else 60)
    server.replies["files/Observation"] = reply
    results, account = read(server.remote())
    assert gaps_in(results) == {key: ["Observation"] for key in EVERYONE}
    assert ["(Observation)" in cause for cause in account.skipped] == [True]
    assert not account.may_miss_patients


def test_a_file_shorter_than_the_manifest_says(server):
    server.listed("Encounter")["count"], server.listed("Condition")["count"] = 7, 4
    _, account = read(server.remote())
    assert (list(account.incomplete), account.skipped.total()) == (["Encounter"], 3)
    assert account.may_miss_patients


def test_a_file_may_be_empty_if_the_manifest_says_so(server):
    server.replies["files/Condition"], server.listed("Condition")["count"] = b"", 0
    assert gaps_in(read(server.remote())[0]) == {}


def test_a_gzip_that_is_not_announced(server, whole):
    server.replies["files/Condition"] = gzip.compress(server.files["Condition"])
    assert read(server.remote()) == whole


def test_a_patient_on_another_server_is_not_ours(server):
    for key, base in ("p0", server.base), ("p1", "https://other.example.org/fhir"):
        subject = {"reference": f"{base}/Patient/{key}"}
        server.files["Condition"] += ndjson(charts.condition("x", id=f"c{key}", subject=subject))
    server.replies["files/Condition"] = server.files["Condition"]
    results, _ = read(server.remote())
    assert ("cp0" in results["p0"]["ids"], "cp1" in results["p1"]["ids"]) == (True, False)
    assert gaps_in(results) == {"p1": ["Condition"]}


def test_without_its_encounters_there_is_no_census(server):
    server.replies["files/Encounter"] = 404
    with pytest.raises(BadInput, match="nobody can be listed"):
        read(server.remote())


@pytest.mark.parametrize(
    ("severity", "code", "words", "gaps"),
    [
        ("information", "informational", "Observation done", {}),
        ("error", "processing", "Condition failed", {key: ["Condition"] for key in EVERYONE}),
        ("error", "exception", "Last file: Location", dict.fromkeys(EVERYONE, ALL_LISTS)),
        ("error", "exception", "Stopped at Patient/p1", dict.fromkeys(EVERYONE, ALL_LISTS)),
        ("error", "forbidden", "Patient/p1 is restricted", {"p1": ALL_LISTS}),
    ],
)
def test_error_files(server, severity, code, words, gaps):
    issue = {"severity": severity, "code": code, "diagnostics": words}
    server.files["OperationOutcome"] = ndjson(charts.outcome() | {"issue": [issue]})
    server.manifest["error"] = [server.item("OperationOutcome")]
    results, account = read(server.remote())
    assert (gaps_in(results), account.skipped.total()) == (gaps, bool(gaps))
    assert "p1" not in repr(account)


def test_an_error_file_that_cannot_be_read_could_say_anything(server):
    server.manifest["error"] = [{"type": "OperationOutcome", "url": f"{server.base}/files/gone"}]
    assert gaps_in(read(server.remote())[0]) == dict.fromkeys(EVERYONE, ALL_LISTS)


@pytest.mark.parametrize("redirected", [False, True])
def test_another_host_is_asked_only_if_listed_and_never_gets_the_token(server, whole, redirected):
    with MockFhir() as other:
        other.replies["file"] = server.files["Condition"]
        server.replies["files/Condition"] = redirect(f"{other.base}/file")
        if not redirected:
            server.listed("Condition")["url"] = f"{other.base}/file"
        assert list(read(server.remote())[1].incomplete) == ["Condition"]
        assert not other.requests
        assert read(server.remote(download_servers=(other.base,))) == whole
        assert ["Authorization" in request.headers for request in other.requests] == [False]


def test_files_that_need_no_token_are_sent_none(server, whole):
    server.manifest["requiresAccessToken"] = False
    server.replies |= {f"files/{name}": text for name, text in server.files.items()}
    assert read(server.remote()) == whole
    assert "Authorization" not in server.asked("files/Patient")[0].headers


def test_a_copy_that_stays_on_the_server_is_told(server, whole):
    server.replies["status"] = lambda handler: (
        405 if handler.command == "DELETE" else server.manifest
    )
    results, account = read(server.remote())
    assert results == whole[0]
    assert ["not deleted" in cause for cause in account.skipped] == [True]
