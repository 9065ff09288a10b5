"""Starts and stops the servers that are compared, all on loopback."""

import os
import socket
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests

from benchmarks import checks
from benchmarks.datasets import Json
from benchmarks.tokens import ISSUER, Signer

HERE = Path(__file__).resolve().parent
PEER_ENVIRONMENT = HERE.parent / ".tools" / "healthchain"
HOST = "127.0.0.1"
TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Server:
    name: str
    process: psutil.Process
    base: str
    # A service's path is this and the hook's name.
    prefix: str
    check: Callable[[list[Json], int], str]

    def cpu_seconds(self) -> float:
        """Of all its processes and threads, those that have ended included."""
        times = [process.cpu_times() for process in self._processes()]
        return sum(t.user + t.system + t.children_user + t.children_system for t in times)

    def worker_rss(self) -> int:
        workers = [p for p in self._processes() if "--multiprocessing-fork" in p.cmdline()]
        return max(worker.memory_info().rss for worker in workers)

    def _processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


def connect() -> requests.Session:
    session = requests.Session()
    # A proxy named in the environment must not get loopback calls.
    session.trust_env = False
    return session


@contextmanager
def ours(folder: Path, signer: Signer, *fhir_servers: str) -> Iterator[Server]:
    port = _free_port()
    base = f"http://{HOST}:{port}"
    (folder / "keys.json").write_text(signer.jwks())
    (folder / "site.toml").write_text(
        f'public_url = "{base}"\n[[clients]]\nissuer = "{ISSUER}"\njwks_file = "keys.json"\n'
        f"fhir_servers = {list(fhir_servers)}\n"
    )
    command = [sys.executable, "-m", "cds_service", "serve", "--config=site.toml", f"--port={port}"]
    with _running("ours", command, port, folder) as process:
        yield Server("ours", process, base, "/cds-services/delirium-", checks.ours)


@contextmanager
def peer(folder: Path, mode: str, freeze: bool) -> Iterator[Server]:
    name, port = f"peer-{mode}", _free_port()
    command = [str(_peer_python()), "-I", str(HERE / "peer_app.py"), mode, str(port)]
    command += ["freeze"] if freeze else []
    with _running(name, command, port, folder) as process:
        yield Server(name, process, f"http://{HOST}:{port}", "/cds/cds-services/", checks.peer)


def _peer_python() -> Path:
    python, stamp = PEER_ENVIRONMENT / "bin" / "python", PEER_ENVIRONMENT / "installed"
    requirements = HERE / "peer-requirements.txt"
    # Both sides must run on the same Python.
    wanted = f"{sys.version}\n{requirements.read_text()}"
    if not stamp.exists() or stamp.read_text() != wanted:
        print("Installing HealthChain into .tools ...", file=sys.stderr)
        venv.create(PEER_ENVIRONMENT, clear=True, symlinks=True, with_pip=True)
        if subprocess.call([python, "-m", "pip", "install", "--quiet", "-r", requirements]):
            raise SystemExit("HealthChain could not be installed. It needs Python 3.13 or older.")
        stamp.write_text(wanted)
    return python


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _running(name: str, command: list[str], port: int, folder: Path) -> Iterator[psutil.Process]:
    log = folder / f"{name}.log"
    with log.open("wb") as output:
        process = psutil.Popen(
            command,
            cwd=folder,
            env=os.environ | {"TMPDIR": str(folder)},
            stdout=output,
            stderr=output,
        )
    try:
        _await_port(name, process, port)
        yield process
    except (Exception, SystemExit):
        print(f"The end of the log of {name}:\n{log.read_text()[-1500:]}", file=sys.stderr)
        raise
    finally:
        _stop(process)


def _await_port(name: str, process: psutil.Popen, port: int) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.1)
    raise SystemExit(f"{name} did not start.")


def _stop(process: psutil.Popen) -> None:
    if process.poll() is None:
        family = [process, *process.children(recursive=True)]
        process.terminate()
        for survivor in psutil.wait_procs(family, timeout=10)[1]:
            survivor.kill()
