"""`delirium-cds demo` starts, stops and fails cleanly."""

import os
import re
import signal
import socket
import subprocess
import sys

import pytest
from werkzeug.wrappers import Response

from cds_service.errors import BadInput
from cds_service.web.demo.launch import serving
from tests.web.harness import Demo, stub, topic

COMMAND = [sys.executable, "-m", "cds_service", "demo"]


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_serves_until_stopped_and_leaves_no_files(tmp_path, stop):
    with subprocess.Popen(
        [*COMMAND, "--port", "0"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            cards = Demo(url).fire("ada-example", "hip-replacement")["cards"]
            process.send_signal(stop)
            _, errors = process.communicate(timeout=20)
        finally:
            process.kill()
    assert [topic(card) for card in cards] == ["deliriumRisk"]
    assert (process.returncode, list(tmp_path.iterdir())) == (0, [])
    assert "Traceback" not in errors


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        done = subprocess.run(
            [*COMMAND, "--port", port], capture_output=True, text=True, timeout=60
        )
    assert done.returncode == 2
    assert f"Port {port} is in use" in done.stderr


def test_an_unreachable_server_is_named():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(BadInput, match=f"{url}: The FHIR server"), serving(url, 0):
            pass


@pytest.mark.parametrize("url", ["fhir", "ftp://x/fhir", "http://[", "http://", "http://a:b@x/"])
def test_a_malformed_server_url_is_refused(url):
    with pytest.raises(BadInput, match="must be a FHIR base URL"), serving(url, 0):
        pass


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("", 401, "HTTP 401"),
        ("<html>", 200, "not FHIR JSON"),
        ("{}", 200, "not a CapabilityStatement"),
        ('{"resourceType": "CapabilityStatement", "fhirVersion": "3.0.2"}', 200, "needs R4"),
    ],
)
def test_a_server_that_is_not_open_r4_is_refused(body, status, cause):
    with (
        stub(lambda _: Response(body, status)) as (url, _),
        pytest.raises(BadInput, match=cause),
        serving(url, 0),
    ):
        pass
