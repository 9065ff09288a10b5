"""A real PostgreSQL on loopback, and a store of each kind."""

import itertools
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg
import pytest

from tests.servers.processes import free_port
from tests.support.needs import need


def programs():
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    return initdb and Path(initdb).resolve().parent


class Postgres:
    def __init__(self, folder):
        self.port = free_port()
        self.data = Path(folder, "data")
        self._numbers = itertools.count(1)
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.name != "nt" and os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--auth=trust", "--username=tests", "--encoding=UTF8", "--no-sync")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--log", self.data / "log", "--options", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=fast")

    def new_database(self):
        """Its URL."""
        name = f"store{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def hanging(self):
        """Connections stay open, and nothing answers."""
        server = psutil.Process(int((self.data / "postmaster.pid").read_text().split()[0]))
        server.suspend()
        family = [server, *server.children()]
        try:
            for process in family:
                process.suspend()
            yield
        finally:
            for process in reversed(family):
                process.resume()

    def _url(self, database):
        return f"postgresql://tests@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *options):
        command = programs() / program, "--pgdata", self.data, *options
        done = subprocess.run(
            command, user=self._user, cwd=self.data.parent, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


@contextmanager
def cluster():
    with TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    need(programs(), "needs PostgreSQL's server programs, such as initdb")
    with cluster() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """The URL of a new store, of each kind in turn."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'store.db'}"
    return request.getfixturevalue("postgres").new_database()
