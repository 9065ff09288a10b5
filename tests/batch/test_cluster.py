"""A real Dask scheduler and workers, each a process on loopback."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from cds_service.assess import Assessor
from cds_service.batch import cluster
from cds_service.batch.run import Batch
from cds_service.config import Config
from cds_service.errors import BadInput
from tests.servers.processes import free_port, wait_until
from tests.support.assessing import default_assessor
from tests.support.batches import contents, read, ward, write_export
from tests.support.charts import ago
from tests.support.models import daily_model, install
from tests.support.needs import ROOT

# Dask finds its own address by aiming a socket at a public one, unless it is told a host.
LOOPBACK_ONLY = """
import os, sys
def guard(event, arguments):
    if event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
        if arguments[1][0] not in ("127.0.0.1", "::1"):
            print("not loopback:", event, arguments[1], file=sys.stderr, flush=True)
            os._exit(77)
sys.addaudithook(guard)
"""
SCHEDULER = "from distributed.cli.dask_scheduler import main; main()"
WORKER = "from distributed.cli.dask_worker import main; main()"
LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@contextmanager
def started(code, log, *arguments):
    command = [sys.executable, "-c", LOOPBACK_ONLY + code, *LOCAL, *map(str, arguments)]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, cwd=ROOT) as process,
    ):
        try:
            sign = "Scheduler at" if code == SCHEDULER else "Registered to"
            wait_until(lambda: sign in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.kill()


@contextmanager
def dask(folder, workers):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    options = address, "--no-nanny", "--nthreads", 1, "--local-directory", folder
    with ExitStack() as stack:
        scheduler = stack.enter_context(started(SCHEDULER, folder / "log", "--port", port))
        found = [started(WORKER, folder / f"log{n}", *options) for n in range(workers)]
        yield SimpleNamespace(
            address=address, scheduler=scheduler, workers=[*map(stack.enter_context, found)]
        )


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with dask(tmp_path_factory.mktemp("dask"), 2) as running:
        yield running


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return write_export(tmp_path_factory.mktemp("export"), ward(600))


def test_the_census_is_the_same_as_in_one_process(pair, many, tmp_path):
    install(tmp_path, daily_model())
    settings = tmp_path / "config.toml"
    settings.write_text('timezone = "UTC"\nmodels_dir = "."\nmodels = ["daily"]')

    def census(*options):
        code = f"{LOOPBACK_ONLY}from cds_service.cli import main; main()"
        arguments = "census", many, "--config", settings.name, "--json", f"--at={ago()}", *options
        command = [sys.executable, "-c", code, *arguments]
        done = subprocess.run(command, capture_output=True, cwd=tmp_path, timeout=120)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    alone = census()
    assert census("--scheduler", pair.address) == alone
    assert [len(line["models"]) for line in alone] == [1] * 300


def test_workers_need_none_of_our_files(pair, export, monkeypatch):
    expected = read(export)
    packed = []
    monkeypatch.setattr(cluster.pickle, "dumps", recording(cluster.pickle.dumps, packed))
    assert read(export, scheduler=pair.address) == expected
    assert any(b"p2-1" in sent for sent in packed)
    assert not any(b"delirium-cds-batch" in sent or bytes(export) in sent for sent in packed)


def recording(dumps, into):
    return lambda *arguments, **options: into.append(dumps(*arguments, **options)) or into[-1]


def test_a_worker_with_another_model_is_refused(pair, export, tmp_path):
    folder = install(tmp_path, daily_model())
    assessor = Assessor(Config(timezone="UTC", models_dir=folder))
    install(tmp_path, daily_model(patients=901))
    with pytest.raises(BadInput, match="differs from this machine in: model daily"):
        read(export, assessor=assessor, scheduler=pair.address)


def interrupted(many, address, harm):
    with Batch(default_assessor(), contents, scheduler=address).files([many]) as results:
        found = [next(results) for _ in range(50)]
        harm()
        return {result.patient: result.value for result in [*found, *results]}


def test_a_killed_worker_costs_no_result_and_a_lost_cluster_ends_the_run(
    many, tmp_path, monkeypatch
):
    with dask(tmp_path, 2) as running:
        found = interrupted(many, running.address, running.workers[0].kill)
        assert list(found.items()) == list(read(many)[0].items())
        wait_until(lambda: "Remove worker" in (tmp_path / "log").read_text())
        monkeypatch.setattr(cluster, "IDLE_SECONDS", 1)
        with pytest.raises(BadInput, match="has no worker"):
            interrupted(many, running.address, running.workers[1].kill)


def test_a_lost_scheduler_ends_the_run(many, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 5)
    with dask(tmp_path, 1) as running, pytest.raises(BadInput, match="was lost"):
        interrupted(many, running.address, running.scheduler.kill)


@pytest.mark.parametrize(
    ("address", "zone", "cause"),
    [
        ("", "UTC", "write it like"),
        ("inproc://x/1/1", "UTC", "write it like"),
        ("127.0.0.1:1", None, "needs timezone"),
    ],
)
def test_what_cannot_work_is_refused_at_once(address, zone, cause):
    with pytest.raises(BadInput, match=cause):
        Batch(Assessor(Config(timezone=zone)), contents, scheduler=address)


def test_without_dask_it_says_what_to_install(export, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(BadInput, match=r"delirium-cds\[cluster\]"):
        read(export, scheduler="127.0.0.1:1")


def test_a_scheduler_that_is_not_there_is_named(export, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with pytest.raises(BadInput, match="cannot connect"):
        read(export, scheduler=f"tcp://127.0.0.1:{free_port()}")
