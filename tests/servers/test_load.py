"""Mixed calls at 32 concurrent on two workers. `--full-load -s` runs them long, with figures."""

import json
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests
from sqlalchemy import select

from cds_service.store.engines import engine_of
from cds_service.store.schema import assessments, feedback
from tests.servers.processes import wait_until
from tests.servers.service import COMMAND, Service
from tests.support import charts as c
from tests.support.ehr import decision, hook_request, result_of
from tests.support.mock_fhir import MockFhir

CONCURRENT = 32
MIB = 2**20


@pytest.fixture
def full(pytestconfig):
    return pytestconfig.getoption("--full-load")


def template(size, signing):
    chart = [c.observation(c.CREATININE, 1 + n / 1e4, "mg/dL") for n in range(size)]
    chart += [c.patient(), c.hypertension(), c.order(c.HIP)]
    drafts = [c.draft_order(c.HIP), c.draft_drug(c.LORAZEPAM)] if signing else None
    return hook_request(*chart, signing=drafts)


def conditions_of(handler):
    """The patients with an odd number have dementia."""
    patient = handler.path.partition("patient=")[2].partition("&")[0]
    found = [c.hypertension(), c.condition(c.ALZHEIMER)][: 1 + int(patient[1:]) % 2]
    return c.bundle(*(r | {"subject": {"reference": f"Patient/{patient}"}} for r in found))


class Load:
    """Each call is for a patient of its own, and every answer is checked against that patient."""

    def __init__(self, service, server):
        self.service = service
        self.statuses, self.acknowledged, self.assessed = Counter(), set(), set()
        self._bodies = {}
        for size in (20, 500, 5000):
            for hook in ("patient-view", "order-sign"):
                request = template(size, hook == "order-sign")
                self._bodies[hook, size, False] = json.dumps(request)
                del request["prefetch"]["conditions"]
                self._bodies[hook, size, True] = json.dumps(request | {"fhirServer": server.base})
        self._lock = threading.Lock()

    def run(self, numbers, until=lambda: False):
        def work(share):
            with requests.Session() as session:
                for number in numbers[share::CONCURRENT]:
                    if until():
                        return
                    self.one(session, number)

        with ThreadPoolExecutor(CONCURRENT) as pool:
            list(pool.map(work, range(CONCURRENT)))

    def one(self, session, number):
        rng = random.Random(number)
        hook, fetched = rng.choice(["patient-view", "order-sign"]), rng.random() < 0.1
        (size,) = rng.choices([20, 500, 5000], [900, 95, 5])
        body = self._bodies[hook, size, fetched].replace('p1"', f'p{number}"')
        headers = self.service.headers(hook)
        if rng.random() < 0.02:
            self._post(session, hook, 400, headers, data=body[:-9])
            return
        cards = self._post(session, hook, 200, headers, data=body).json()["cards"]
        risk = cards[0]
        orders = [s["actions"][0]["resource"]["subject"] for s in risk["suggestions"]]
        assert {order["reference"] for order in orders} == {f"Patient/p{number}"}
        assert "could not be read" not in risk["detail"].lower()
        assert (result_of(risk)["contributions"]["dementia"] > 0) == (fetched and number % 2 == 1)
        self.assessed.add((risk["uuid"][:-3] + "000", f"p{number}"))
        if rng.random() < 0.02:
            self._post(session, hook, 401, headers, data=body)
        if rng.random() < 0.25:
            item = decision(risk, rng.choice(["accepted", "overridden"]))
            self._post(session, f"{hook}/feedback", 200, None, json={"feedback": [item]})
            self.acknowledged.add((risk["uuid"], f"p{number}"))

    def _post(self, session, path, expected, headers, **body):
        reply = self.service.post(path, headers, session, **body)
        with self._lock:
            self.statuses[reply.status_code] += 1
        assert reply.status_code == expected, reply.text
        return reply


class LoadUntilKilled(Load):
    def one(self, session, number):
        with suppress(requests.RequestException):
            super().one(session, number)


@pytest.fixture
def server():
    with MockFhir() as mock:
        mock.replies["Condition"] = conditions_of
        yield mock


@pytest.fixture
def service(tmp_path, store, server, full):
    """Only the full run also holds the store to a call's patience: that takes a quiet machine."""
    patient = [sys.executable, Path(__file__).with_name("patient_command.py")]
    return Service(tmp_path, [server.base], store, COMMAND if full else patient)


def stored(store):
    with engine_of(store).connect() as connection:
        if store.startswith("sqlite"):
            assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        queries = select(assessments.c["id", "patient"]), select(feedback.c["card", "patient"])
        return [set(map(tuple, connection.execute(query))) for query in queries]


def test_mixed_calls(service, store, server, full):
    share, began = 5000 if full else 100, time.monotonic()
    with service.serving(workers=2):
        load, memory = Load(service, server), []
        for start in range(0, 10 * share, share):
            load.run(range(start, start + share))
            memory.append(max(worker.memory_info().rss for worker in service.workers()) // MIB)
        assert service.metric("store_failures_total") == 0
        assert service.metric("requests_total", status="200") >= load.statuses[200]
    print(f"\n{dict(load.statuses)} in {time.monotonic() - began:.0f} s; worker MiB: {memory}")
    assert stored(store) == [load.assessed, load.acknowledged]
    if full:
        assert max(memory[5:]) <= max(memory[:5]) * 1.1
        assert max(memory) * MIB < 200e6


def test_being_killed_loses_no_acknowledged_feedback(service, store, server, full):
    load, rng = LoadUntilKilled(service, server), random.Random(1)
    for turn in range(20 if full else 2):
        with service.serving(workers=2), ThreadPoolExecutor(1) as pool:
            enough = len(load.acknowledged) + rng.randint(10, 60)
            numbers = range(turn * 10_000, (turn + 1) * 10_000)
            running = pool.submit(load.run, numbers, lambda: service.process.poll() is not None)
            wait_until(lambda: len(load.acknowledged) >= enough or running.done())  # noqa: B023
            # Or it might replace a worker in its last moment.
            (parent := psutil.Process(service.process.pid)).suspend()
            for process in [*service.workers(), parent]:
                process.kill()
            running.result()
        wait_until(lambda: not service.is_listening())
        assessed, acknowledged = stored(store)
        assert len(load.acknowledged) >= enough
        assert load.acknowledged <= acknowledged
        assert load.assessed <= assessed
    print(f"\n{len(load.acknowledged)} acknowledged, {len(acknowledged)} stored")
