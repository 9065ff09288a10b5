"""A FHIR server that fails: what the card says, and what is tried again."""

import itertools
import socket
import threading
import time
from collections import Counter
from contextlib import ExitStack
from email.utils import formatdate
from types import SimpleNamespace

import psutil
import pytest

from cds_service.sources.server import OUTCOMES, TOO_SLOW
from tests.support.charts import (
    ALZHEIMER,
    LORAZEPAM,
    bundle,
    condition,
    drug,
    hypertension,
    outcome,
    patient,
)
from tests.support.ehr import KEYS, Ehr, hook_request, result_of
from tests.support.mock_fhir import (
    AMPLE,
    SHORT,
    Reply,
    cut_off,
    drip,
    hang,
    in_turn,
    page,
    redirect,
    request_for,
    reset,
)

OK = b"HTTP/1.1 200 OK\r\n"
DEMENTIA = bundle(condition(ALZHEIMER))
SLOW = {
    "hangs": hang,
    "drips its status line": drip(b"HTTP/1.1 200 "),
    "drips a header": drip(OK + b"X-Slow: "),
    "drips its body": drip(OK + b"\r\n"),
    "drips a chunk's size": drip(OK + b"Transfer-Encoding: chunked\r\n\r\n", b"0"),
    "continues for ever": drip(b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
}
# The reply, the cause on the card, and the attempts made.
FAULTS = {
    "401": (401, "answered 401", 1),
    "403": (403, "answered 403", 1),
    "401 that drips": (drip(b"HTTP/1.1 401 No\r\n\r\n"), "answered 401", 1),
    "429": (429, "answered 429", 3),
    "429 for a minute": (Reply(429, {"Retry-After": "60"}), "answered 429", 1),
    "429 until 2099": (
        Reply(429, {"Retry-After": "Thu, 01 Jan 2099 00:00:00 GMT"}),
        "answered 429",
        1,
    ),
    "429 until who knows": (Reply(429, {"Retry-After": "soon"}), "answered 429", 3),
    "500": (500, "answered 500", 3),
    "501": (501, "answered 501", 1),
    "503": (503, "answered 503", 3),
    "HTML": (b"<html>Sign in</html>", "not FHIR JSON", 1),
    "truncated JSON": (b'{"resourceType": "Bundle", "entry": [', "not FHIR JSON", 1),
    "an outcome": (outcome(), "reply is not a", 1),
    "bad gzip": (Reply(200, {"Content-Encoding": "gzip"}), "cannot be decompressed", 1),
    "a cut body": (cut_off(OK + b"Content-Length: 99\r\n\r\n{"), "connection", 3),
    "not HTTP": (cut_off(b"hello\r\n"), "connection", 3),
    "closes": (lambda handler: None, "connection", 3),
    "resets": (reset, "connection", 3),
} | {name: (reply, "in time", 1) for name, reply in SLOW.items()}


def deadline_for(reply):
    return SHORT if reply in SLOW.values() else AMPLE


def first_line(card):
    return card["detail"].partition("\n")[0]


@pytest.mark.parametrize(("reply", "why", "attempts"), FAULTS.values(), ids=FAULTS)
def test_a_failed_search_is_named_and_the_rest_is_used(server, risk, reply, why, attempts):
    server.replies |= {"Condition": reply, "MedicationRequest": bundle(drug(LORAZEPAM))}
    card = risk(seconds=deadline_for(reply))
    assert "the problem list (" in first_line(card)
    assert why in first_line(card)
    assert result_of(card)["ask"][0] == "dementia"
    assert result_of(card)["contributions"]["benzodiazepine"] == 0.42
    assert server.paths.count("Condition") == attempts


@pytest.mark.parametrize(
    "name", ["401", "403", "429", "500", "HTML", "an outcome", "resets", "hangs"]
)
def test_a_patient_that_cannot_be_read_is_named_on_a_card(within, server, name):
    server.replies["Patient/p1"], why, _ = FAULTS[name]
    calling = within(deadline_for(server.replies["Patient/p1"]))
    (card,) = calling.cards(request_for(server) | {"hook": "patient-view"}).values()
    assert "not assessed: the patient's details could not be read" in card["summary"]
    assert why in first_line(card)


def test_without_the_patient_the_rest_is_still_used(server, risk):
    server.replies |= {"Patient/p1": 401, "Condition": DEMENTIA}
    card = risk()
    assert "the patient's details (the server answered 401)" in first_line(card)
    assert "dementia" in (card["summary"] + card["detail"]).lower()


def test_a_search_that_is_not_found_is_not_an_empty_list(server, risk):
    server.replies["Condition"] = 404
    assert "the problem list (the server answered 404)" in first_line(risk())


@pytest.mark.parametrize("name", ["429", "500", "503", "a cut body", "resets"])
def test_a_passing_fault_costs_nothing(server, risk, name):
    server.replies["Condition"] = in_turn(FAULTS[name][0], DEMENTIA)
    card = risk()
    assert "Could not be read" not in card["detail"]
    assert result_of(card)["contributions"]["dementia"] == 2.53


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_waited_for(server, fetch, as_date):
    times = []

    def busy(_):
        times.append(time.time())
        when = formatdate(time.time() + 2, usegmt=True) if as_date else "1"
        return Reply(429, {"Retry-After": when}) if len(times) == 1 else DEMENTIA

    server.replies["Condition"] = busy
    assert fetch().gaps == {}
    assert times[1] - times[0] >= 1


def test_no_retry_that_could_not_end_in_time(server, fetch, skip_ahead):
    server.replies["Condition"] = lambda _: (skip_ahead(110), 503)[1]
    assert fetch(200).gaps == {"Condition": "the server answered 503"}
    assert server.paths.count("Condition") == 1


def test_stale_pooled_connections_cost_nothing(server, risk):
    together = threading.Barrier(len(KEYS) + 1, timeout=AMPLE)
    server.before_each = together.wait
    risk()
    server.before_each = lambda: None
    server.replies["Condition"] = lambda handler: reset if handler.served > 1 else DEMENTIA
    prefetch = hook_request(patient())["prefetch"]
    del prefetch["conditions"]
    server.requests.clear()
    assert result_of(risk(prefetch))["contributions"]["dementia"] == 2.53
    assert server.paths == ["Condition", "Condition"]


@pytest.mark.parametrize("reply", [401, hang, b"<html>"])
def test_earlier_pages_stay_when_a_later_one_fails(server, risk, reply):
    server.replies |= {"Condition": page(condition(ALZHEIMER), then="more"), "more": reply}
    card = risk(seconds=deadline_for(reply))
    assert result_of(card)["contributions"]["dementia"] == 2.53
    assert "the problem list" in first_line(card)


@pytest.mark.parametrize("kind", ["a circle", "the same entry", "new entries"])
def test_pages_that_never_end_are_named(server, risk, kind):
    numbers, same = itertools.count(), condition(ALZHEIMER)
    server.replies["Condition"] = lambda _: page(
        condition(ALZHEIMER) if kind == "new entries" else same,
        then=f"Condition?page={0 if kind == 'a circle' else next(numbers)}",
    )
    card = risk(seconds=SHORT)
    assert result_of(card)["contributions"]["dementia"] == 2.53
    assert any(why in first_line(card) for why in ("pages do not end", "in time"))


FIRST = hypertension()


@pytest.mark.parametrize(
    ("first", "second", "whole"),
    [
        ({"total": 2}, bundle(hypertension()), True),
        ({"total": 2}, bundle(FIRST), False),
        ({}, bundle(hypertension(), total=3), False),
    ],
)
def test_the_total_is_held_against_distinct_entries(server, fetch, first, second, whole):
    server.replies |= {"Condition": page(FIRST, then="more", **first), "more": second}
    assert ("Condition" not in fetch().gaps) is whole


def leftovers(port):
    """Our threads and open sockets, after a moment."""
    end = time.monotonic() + SHORT
    for thread in (threads := [t for t in threading.enumerate() if t.name.startswith("fetch")]):
        thread.join(max(end - time.monotonic(), 0))
    sockets = [c for c in psutil.Process().net_connections() if c.raddr and c.raddr.port == port]
    return sum(thread.is_alive() for thread in threads), len(sockets)


@pytest.mark.parametrize("reply", SLOW.values(), ids=SLOW)
def test_no_thread_or_socket_outlives_the_deadline(server, fetch, reply):
    server.replies = dict.fromkeys([*KEYS, "Patient/p1"], reply)
    assert fetch(0.3).gaps == dict.fromkeys([*KEYS, "Patient"], TOO_SLOW)
    assert leftovers(server.server_port) == (0, 0)


@pytest.mark.parametrize("stage", ["refuses", "stalls on connect", "stalls in the TLS handshake"])
def test_a_server_that_never_accepts(tmp_path, stage):
    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket())
        listener.bind(("127.0.0.1", 0))
        port, fillers = listener.getsockname()[1], 4 if stage == "stalls on connect" else 0
        if stage != "refuses":
            listener.listen(0 if fillers else 16)
        # Once its queue is full, further attempts get no answer.
        for _ in range(fillers):
            filler = stack.enter_context(socket.socket())
            filler.setblocking(False)
            filler.connect_ex(("127.0.0.1", port))
        before = leftovers(port)
        server = SimpleNamespace(base=f"https://127.0.0.1:{port}/fhir")
        ehr = Ehr(tmp_path, [server.base], deadline_seconds=AMPLE if stage == "refuses" else 1)
        card = ehr.cards(request_for(server))["deliriumRisk"]
        assert "the patient's details, the problem list" in first_line(card)
        assert ("connection" if stage == "refuses" else "in time") in first_line(card)
        assert leftovers(port) == before


def test_nothing_is_tried_again_once_the_call_is_answered(calling, server):
    asked, answered = threading.Event(), threading.Event()
    server.replies["Patient/p1"] = lambda _: (asked.wait(AMPLE), 404)[1]
    server.replies["Condition"] = lambda _: (asked.set(), answered.wait(AMPLE), 503)[2]
    assert calling.post(request_for(server)).status_code == 412
    answered.set()
    assert leftovers(server.server_port)[0] == 0
    assert server.paths.count("Condition") == 1


def test_each_attempt_is_observed(server, fetch):
    server.replies |= {
        "Condition": in_turn(429, 503, DEMENTIA),
        "MedicationRequest": in_turn(reset, 401),
        "MedicationStatement": 404,
        "Observation": hang,
        "Procedure": in_turn(redirect("Procedure"), 403),
        "ServiceRequest": b"<html>",
        "Appointment": Reply(200, {"Content-Length": 2**40}),
    }
    seen = []
    fetch(SHORT, observe=seen.append)
    leftovers(server.server_port)
    assert Counter(seen) == dict.fromkeys(OUTCOMES, 1) | {"ok": 3}
    assert len(seen) == len(server.requests)


def test_a_server_that_may_not_be_asked_is_not(server, fetch):
    seen = []
    records = fetch(why_not="too many are waiting", observe=seen.append)
    assert records.gaps == dict.fromkeys([*KEYS, "Patient"], "too many are waiting")
    assert (records.patient.id, seen, server.connections) == ("p1", [], [])
