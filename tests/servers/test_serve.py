"""`serve` as a process: it answers, stops and fails cleanly."""

import re
import socket
import subprocess
import time

import psutil
import pytest

from tests.servers.service import Service, topics
from tests.servers.uploads import fixture_chart
from tests.support.ehr import hook_request


def test_each_of_two_workers_answers_and_sigterm_stops_them(tmp_path):
    request = hook_request(*fixture_chart("ben-sample"))
    with Service(tmp_path).serving(workers=2) as service:
        master = psutil.Process(service.process.pid)
        wait_until(lambda: len(master.children()) == 2)
        workers = master.children()
        for worker in workers:
            # While one is paused, the answer can only be the other's.
            worker.suspend()
            try:
                assert topics(service.send(request)) == ["deliriumRisk"]
            finally:
                worker.resume()
        service.process.terminate()
        assert service.process.wait(60) == 0
    assert not any(worker.is_running() for worker in workers)
    assert not re.search("Traceback|ERROR|CRITICAL", service.log.read_text())


def test_a_busy_port_is_named(tmp_path):
    service = Service(tmp_path)
    with socket.create_server(("127.0.0.1", service.port)):
        done = subprocess.run(service.command(), capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert f"cannot listen on 127.0.0.1:{service.port}" in done.stderr


def wait_until(holds):
    for _ in range(600):
        if holds():
            return
        time.sleep(0.1)
    pytest.fail("the workers did not start")
