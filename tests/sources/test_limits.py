"""Real charts fit within the limits. Past them the list is named, and the next call works."""

import gzip
import itertools
import json
import tracemalloc
import zlib

import pytest

from cds_service.fhir.resources import Condition
from cds_service.sources.fetch import MOST_IDLE_PAGES, MOST_MEDICATION_READS
from cds_service.sources.transfer import LARGEST_REPLY, MOST_BYTES_PER_CALL
from tests.support.charts import bundle, drug, hypertension
from tests.support.mock_fhir import Reply, drip, page

TOO_LARGE = {"Condition": "the server's reply is too large"}
PACK = {"gzip": gzip.compress, "deflate": zlib.compress}


def packed(resource, encoding="gzip", size=0):
    body = PACK[encoding](json.dumps(resource).encode().ljust(size))
    return Reply(200, {"Content-Encoding": encoding}, body)


def endless(make):
    numbers = itertools.count(1)
    return lambda _: make(f"Condition?page={next(numbers)}")


def test_50_000_resources_pass_at_20_a_page(server, fetch):
    numbers = itertools.count(1)

    def twenty(_):
        entries, number = [hypertension() for _ in range(20)], next(numbers)
        return page(*entries, then=f"Condition?p={number}") if number < 2500 else bundle(*entries)

    server.replies["Condition"] = twenty
    records = fetch(120)
    assert (len(records.of(Condition)), records.gaps) == (50_000, {})


@pytest.mark.parametrize("encoding", PACK)
def test_a_compressed_reply_at_the_limit_is_read(server, fetch, encoding):
    server.replies["Condition"] = packed(bundle(hypertension()), encoding, LARGEST_REPLY)
    records = fetch()
    assert (len(records.of(Condition)), records.gaps) == (1, {})


@pytest.mark.parametrize("encoding", PACK)
def test_a_bomb_is_refused_without_filling_memory(server, fetch, encoding):
    server.replies["Condition"] = packed(bundle(), encoding, LARGEST_REPLY + 1)
    tracemalloc.start()
    try:
        assert fetch().gaps == TOO_LARGE
        assert tracemalloc.get_traced_memory()[1] < LARGEST_REPLY / 8
    finally:
        tracemalloc.stop()
    server.replies["Condition"] = bundle()
    assert fetch().gaps == {}


def test_a_declared_length_past_the_limit_is_refused_unread(server, fetch):
    head = f"HTTP/1.1 200 OK\r\nContent-Length: {LARGEST_REPLY + 1}\r\n\r\n"
    server.replies["Condition"] = drip(head.encode())
    assert fetch().gaps == TOO_LARGE


def test_a_body_without_end_is_refused(server, fetch):
    def flood(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        for _ in range(2 * LARGEST_REPLY // 2**20):
            handler.wfile.write(b" " * 2**20)

    server.replies["Condition"] = flood
    assert fetch().gaps == TOO_LARGE


def test_the_searches_of_one_call_share_a_limit(server, fetch):
    """Neither list reaches it alone."""
    size = MOST_BYTES_PER_CALL // 8
    for name in ("Condition", "Procedure"):
        server.replies[name] = page(then=f"{name}/0")
        for n in range(5):
            reply = page(then=f"{name}/{n + 1}") if n < 4 else bundle()
            server.replies[f"{name}/{n}"] = packed(reply, size=size)
    assert set(fetch().gaps.values()) == {"the chart is too large"}
    server.replies["Procedure"] = bundle()
    assert fetch().gaps == {}


def test_pages_that_bring_nothing_end(server, fetch):
    server.replies["Condition"] = endless(lambda link: page(then=link))
    assert fetch().gaps == {"Condition": "the server's pages do not end"}
    assert server.paths.count("Condition") == MOST_IDLE_PAGES


def test_pages_that_bring_more_and_more_end(server, fetch, monkeypatch):
    monkeypatch.setattr("cds_service.sources.fetch.MOST_PAGES", 150)
    server.replies["Condition"] = endless(lambda link: page(hypertension(), then=link))
    records = fetch()
    assert records.gaps == {"Condition": "the server's pages do not end"}
    assert len(records.of(Condition)) == 150


@pytest.mark.parametrize(
    ("start", "opening", "closing"),
    [
        ('{"resourceType":"Bundle","x":', "[", "]"),
        ('{"resourceType":"Bundle","x":', '{"resourceType":"Bundle","entry":[{"resource":', "}]}"),
        (
            '{"resourceType":"Bundle","entry":',
            '[{"resource":{"resourceType":"Bundle","entry":',
            "}}]",
        ),
    ],
)
def test_deep_nesting_is_refused(server, risk, start, opening, closing):
    text = f"{start}{opening * 100_000}[]{closing * 100_000}}}"
    server.replies["Condition"] = text.encode()
    assert "the problem list (the server's reply is not FHIR JSON)" in risk()["detail"]


def test_medication_reads_end(server, fetch):
    references = [{"reference": f"Medication/m{n}"} for n in range(MOST_MEDICATION_READS + 1)]
    drugs = [drug(None, medicationReference=reference) for reference in references]
    server.replies["MedicationRequest"] = bundle(*drugs)
    fetch()
    assert sum(path.startswith("Medication/") for path in server.paths) == MOST_MEDICATION_READS
