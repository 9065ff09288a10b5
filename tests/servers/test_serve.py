"""`serve` as a process: it answers, is watched, stops and fails cleanly."""

import json
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from cds_service.hooks.service import WAITING_PER_SERVER
from tests.servers.processes import wait_until
from tests.servers.service import Service, topics
from tests.support import charts as c
from tests.support.ehr import hook_request
from tests.support.mock_fhir import MockFhir

REQUEST = hook_request(c.patient(), c.hypertension(), c.order(c.HIP))


def asking(server):
    """A call whose Conditions must be fetched."""
    prefetch = {key: value for key, value in REQUEST["prefetch"].items() if key != "conditions"}
    return REQUEST | {"prefetch": prefetch, "fhirServer": server.base}


def test_two_workers_share_their_tokens_and_their_metrics(tmp_path):
    with Service(tmp_path).serving(workers=2) as service:
        headers = service.headers("patient-view")
        statuses = [
            service.post("patient-view", headers, json=REQUEST).status_code for _ in range(40)
        ]
        assert statuses == [200] + [401] * 39
        assert len({e["pid"] for e in service.events() if e.get("status") == 401}) == 2
        for _ in range(6):
            assert service.metric("requests_total", route="patient-view", status="401") == 39
        assert service.metric("cards_total", topic="deliriumRisk", fate="shown") == 1
        assert service.metric("request_seconds_count", route="patient-view") == 40
        ready = requests.get(f"{service.url}/readyz", timeout=60)
        assert (ready.status_code, ready.json()) == (200, {"status": "ready", "store": "up"})


def test_sigterm_lets_a_call_in_flight_finish(tmp_path):
    arrived, stopping = threading.Event(), threading.Event()

    def late(_):
        arrived.set()
        stopping.wait(60)
        return c.bundle(c.hypertension())

    with MockFhir() as server, Service(tmp_path, [server.base]).serving(workers=2) as service:
        server.replies["Condition"], workers = late, service.workers()
        with ThreadPoolExecutor() as pool, requests.Session() as idle:
            idle.get(f"{service.url}/healthz", timeout=60)
            call = pool.submit(service.send, asking(server))
            assert arrived.wait(60)
            service.process.terminate()
            wait_until(lambda: not service.is_listening())
            stopping.set()
            assert "could not be read" not in json.dumps(call.result()).lower()
            assert service.process.wait(20) == 0
    assert not any(worker.is_running() for worker in workers)
    assert {event["level"] for event in service.events()} == {"info"}
    assert not list(tmp_path.glob("delirium-cds-metrics-*"))


def test_a_dead_worker_is_replaced_and_none_outlives_its_parent(tmp_path):
    with Service(tmp_path).serving() as service:
        headers = service.headers("patient-view")
        assert service.post("patient-view", headers, json=REQUEST).status_code == 200
        (first,) = service.workers()
        first.kill()
        wait_until(lambda: not first.is_running() and service.is_listening())
        assert topics(service.send(REQUEST)) == ["deliriumRisk"]
        assert service.post("patient-view", headers, json=REQUEST).status_code == 401
        service.process.kill()
        wait_until(lambda: not service.is_listening())


def test_one_slow_server_does_not_stall_calls_that_need_another(tmp_path):
    with (
        MockFhir() as slow,
        MockFhir() as quick,
        Service(tmp_path, [slow.base, quick.base]).serving() as service,
        ThreadPoolExecutor(2 * WAITING_PER_SERVER) as pool,
    ):
        slow.replies["Condition"] = lambda _: slow.released.wait(60) and c.bundle()
        stuck = [pool.submit(service.send, asking(slow)) for _ in range(2 * WAITING_PER_SERVER)]
        wait_until(lambda: sum(call.done() for call in stuck) == WAITING_PER_SERVER)
        assert all("too many calls" in s.result()[0]["detail"] for s in stuck if s.done())
        assert "could not be read" not in service.send(asking(quick))[0]["detail"].lower()
        assert sum(call.done() for call in stuck) == WAITING_PER_SERVER
        slow.released.set()


def test_logs_and_metrics_hold_no_token_and_no_patient_data(tmp_path):
    secret = "Confidential"
    with MockFhir() as server, Service(tmp_path, [server.base]).serving() as service:
        server.replies["Condition"] = f"<html>{secret}".encode()
        request = json.loads(json.dumps(asking(server)).replace("p1", secret).replace("u1", secret))
        request["fhirAuthorization"] = {"access_token": secret}
        replies = [
            service.post("patient-view", json=request),
            service.post(
                "patient-view", json=request | {"fhirServer": f"https://{secret}.example"}
            ),
            service.post("patient-view", json=request | {"prefetch": secret}),
            service.post("patient-view", {"Authorization": f"Bearer {secret}"}, json=request),
            service.post(f"{secret}?{secret}", json=request),
            service.post("patient-view/feedback", json={"feedback": [{"card": secret}]}),
        ]
        with socket.create_connection(("127.0.0.1", service.port)) as raw:
            raw.sendall(f"GET /{secret} HTTP/1.1\r\nAuthorization {secret}\r\n\r\n".encode())
            malformed = raw.recv(9999).decode()
        metrics = requests.get(f"{service.url}/metrics", timeout=60).text
    assert [reply.status_code for reply in replies] == [200, 200, 400, 401, 404, 400]
    seen = [service.log.read_text(), metrics, malformed, *(reply.text for reply in replies[2:])]
    assert not [text for text in seen if secret.lower() in text.lower() or "eyJ" in text]
    logged = {e["request_id"]: e["status"] for e in service.events() if "status" in e}
    assert logged == {reply.headers["X-Request-ID"]: reply.status_code for reply in replies}


@pytest.mark.parametrize("by_itself", [False, True])
def test_a_busy_port_is_named(tmp_path, by_itself):
    service = Service(tmp_path)
    with service.serving() if by_itself else socket.create_server(("127.0.0.1", service.port)):
        done = subprocess.run(service.command(), capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert f"cannot listen on 127.0.0.1:{service.port}" in done.stderr


def test_a_store_in_a_missing_folder_stops_the_start(tmp_path):
    service = Service(tmp_path, store="sqlite:///missing/store.db")
    done = subprocess.run(service.command(), capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert "missing is not a folder" in done.stderr
