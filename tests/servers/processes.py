"""Runs a server as a process on loopback, for as long as a test needs it."""

import atexit
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest
import requests


def free_port():
    """On Linux it stays bound: a server can listen on it, but nothing is given it by chance."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform == "linux":
        atexit.register(holder.close)
    else:
        holder.close()
    return port


@contextmanager
def running(command, url, log, seconds=120, **options):
    """Yields the process once `url` answers. Its output goes to a file, as a pipe would fill."""
    with log.open("a") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
    try:
        deadline = time.monotonic() + seconds
        while not _answers(url):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{url} did not come up:\n{log.read_text()[-4000:]}")
            time.sleep(0.1)
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(40)
        process.kill()
        process.wait()


def wait_until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def _answers(url):
    try:
        requests.get(url, timeout=30)
    except requests.RequestException:
        return False
    return True
