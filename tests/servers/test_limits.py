"""Under a cap on memory and time, input past each limit is refused and the next call works."""

import gzip
import http.client
import json
import zlib
from contextlib import closing, suppress

import psutil
import pytest

from cds_service.fhir.decode import MOST_VALUES
from cds_service.hooks.feedback import MOST_ITEMS
from cds_service.hooks.protocol import LARGEST_CALL, LARGEST_FEEDBACK
from tests.servers.service import Service, topics
from tests.support import charts as c
from tests.support.ehr import hook_request
from tests.support.mock_fhir import MockFhir

MIB = 2**20
REQUEST = hook_request(c.patient(), c.hypertension(), c.order(c.HIP))
BODY = json.dumps(REQUEST).encode()
ITEM = {"card": "c", "outcome": "accepted", "outcomeTimestamp": "2027-01-04T09:00:00Z"}

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="only Linux can cap another process")


@pytest.fixture(scope="module")
def server():
    with MockFhir() as mock:
        yield mock


@pytest.fixture(scope="module")
def capped(server, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("capped"), [server.base]).serving() as service:
        (service.worker,) = service.workers()
        service.worker.rlimit(psutil.RLIMIT_DATA, (1024 * MIB,) * 2)
        service.worker.rlimit(psutil.RLIMIT_CPU, (60,) * 2)
        yield service


@pytest.fixture(autouse=True)
def the_next_call_works(capped):
    yield
    assert topics(capped.send(REQUEST)) == ["deliriumRisk"]
    assert capped.workers() == [capped.worker]


def bomb():
    """Four gigabytes of spaces."""
    return gzip.compress(b" " * 16 * MIB) * 256


def send(service, path, chunks, **headers):
    """The status, also if the service answers before it has taken all."""
    headers = service.headers(path) | {k.replace("_", "-"): v for k, v in headers.items()}
    with closing(http.client.HTTPConnection("127.0.0.1", service.port, timeout=60)) as connection:
        with suppress(ConnectionError):
            connection.request("POST", f"/cds-services/delirium-{path}", chunks, headers)
        return connection.getresponse().status


def nested(depth):
    return BODY[:-1] + b',"extension":' + b"[" * depth + b"]" * depth + b"}"


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (lambda: iter([BODY[:9], BODY[9:]]), {}, 200),
        (lambda: gzip.compress(BODY), {"Content_Encoding": "gzip"}, 200),
        (lambda: BODY.ljust(LARGEST_CALL), {}, 200),
        (lambda: nested(200), {}, 200),
        (lambda: b"", {"Content_Length": str(2**40)}, 413),
        (lambda: BODY.ljust(LARGEST_CALL + 1), {}, 413),
        (lambda: (b" " * MIB for _ in range(2048)), {}, 413),
        (bomb, {"Content_Encoding": "gzip"}, 413),
        (lambda: gzip.compress(BODY)[:-20], {"Content_Encoding": "gzip"}, 400),
        (lambda: zlib.compress(BODY), {"Content_Encoding": "deflate"}, 415),
        (lambda: nested(1_000_000), {}, 400),
        (lambda: BODY, {"X_Long": "x" * MIB}, 431),
    ],
)
def test_a_call(capped, body, headers, status):
    assert send(capped, "patient-view", body(), **headers) == status


@pytest.mark.parametrize(
    ("size", "headers", "status"),
    [(8 * MIB, {"Authorization": "Bearer none"}, 401), (LARGEST_CALL + 1, None, 413)],
)
def test_an_early_refusal_reaches_a_client_that_is_still_sending(capped, size, headers, status):
    headers = headers or capped.headers("patient-view")
    with closing(http.client.HTTPConnection("127.0.0.1", capped.port, timeout=60)) as connection:
        connection.request("POST", "/cds-services/delirium-patient-view", bytes(size), headers)
        assert connection.getresponse().status == status


@pytest.mark.parametrize("entry", [b"1", b"{}", b'{"resource":{}}'])
@pytest.mark.parametrize(("count", "status"), [(MOST_VALUES - 1000, 200), (MOST_VALUES, 413)])
def test_a_body_of_tiny_entries(capped, entry, count, status):
    tiny = b'{"resourceType":"Bundle","entry":[' + b",".join([entry] * count) + b"]},"
    body = BODY.replace(b'"prefetch": {', b'"prefetch": {"tiny":' + tiny)
    assert send(capped, "patient-view", body) == status


@pytest.mark.parametrize("depth", [100, 200, 300, 400, 3000, 100_000])
def test_bundles_inside_bundles(capped, depth):
    inner = b'{"resourceType":"Bundle","entry":[{"resource":' * depth + b"null" + b"}]}" * depth
    body = BODY.replace(b'"prefetch": {', b'"prefetch": {"deep":' + inner + b",")
    assert send(capped, "patient-view", body) in (200, 400)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"feedback": [ITEM] * MOST_ITEMS}, 200),
        ({"feedback": [ITEM] * (MOST_ITEMS + 1)}, 400),
        ({"feedback": [ITEM | {"note": " " * LARGEST_FEEDBACK}]}, 413),
    ],
)
def test_feedback(capped, body, status):
    assert send(capped, "patient-view/feedback", json.dumps(body).encode()) == status


def endless_pages(handler):
    link = {"relation": "next", "url": f"Condition?page={len(handler.server.requests)}"}
    return c.bundle(c.hypertension(), link=[link])


def streaming(chunks, **headers):
    def reply(handler):
        handler.close_connection = True
        handler.send_response(200)
        for name, value in headers.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.writelines(chunks())

    return reply


@pytest.mark.parametrize(
    ("reply", "named"),
    [
        (endless_pages, "pages do not end"),
        (streaming(lambda: [bomb()], Content_Encoding="gzip"), "too large"),
        (streaming(lambda: (b" " * MIB for _ in range(2048))), "too large"),
        (b'{"resourceType":"Bundle","x":' + b"[" * 1_000_000, "not FHIR JSON"),
        (b'{"resourceType":"Bundle","entry":[' + b"{}," * 2 * MOST_VALUES + b"{}]}", "too large"),
    ],
    ids=["pages", "bomb", "size", "nesting", "values"],
)
def test_a_reply_of_the_fhir_server(capped, server, reply, named):
    server.replies["Condition"] = reply
    prefetch = {key: value for key, value in REQUEST["prefetch"].items() if key != "conditions"}
    (card,) = capped.send(REQUEST | {"prefetch": prefetch, "fhirServer": server.base})
    assert named in card["detail"]
