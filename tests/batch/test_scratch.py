"""Temporary files hold charts. The conftest checks after each test that none is left."""

import os
import random
import signal
import subprocess
import sys

import psutil
import pytest

from cds_service.batch import scratch as folders
from tests.servers.processes import wait_until
from tests.support import charts
from tests.support.batches import of, read, ward, write_export

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and modes")


def modes(*_):
    found = (os.path.join(f, n) for f, d, s in os.walk(os.environ["TMPDIR"]) for n in d + s)  # noqa: PTH118
    return {oct(os.lstat(path).st_mode) for path in found}


def test_only_their_owner_can_read_them(export):
    assert read(export, modes)[0]["p0"] == {"0o40700", "0o100600"}


def assess(export, *arguments, **options):
    command = [sys.executable, "-m", "cds_service", "assess", export, "--json", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def interruptible():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 1)])
def test_a_signal_ends_the_workers_and_removes_the_files(tmp_path, scratch, sent, status):
    export = write_export(tmp_path, ward(200))
    with assess(export, "--workers", "2", preexec_fn=interruptible) as process:
        # It cannot end before its output is read.
        process.stdout.readline()
        workers = psutil.Process(process.pid).children()
        assert (len(workers), len(list(scratch.iterdir()))) == (2, 1)
        process.send_signal(sent)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, b"Traceback" in errors) == (status, False)
    assert not any(worker.is_running() for worker in workers)


def test_the_next_run_removes_what_a_killed_one_left_but_not_a_living_ones(tmp_path, scratch):
    export = write_export(tmp_path, ward(200))
    with assess(export, "--workers", "2") as process:
        process.stdout.readline()
        workers, (left,) = psutil.Process(process.pid).children(), scratch.iterdir()
        os.utime(left, (0, 0))
        read(export, only=["p0"])
        assert left.exists()
        process.kill()
    wait_until(lambda: not any(map(is_alive, workers)))
    read(export, only=["p0"])
    assert not left.exists()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("limit", "workers"), [(2**12, "1"), (2**18, "1"), (2**18, "2")])
def test_a_full_disk_is_named_and_nobody_is_assessed(tmp_path, scratch, limit, workers):
    import resource

    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    # Of a text that packing cannot shrink.
    bulky = charts.condition(random.Random(0).randbytes(2**18).hex(), **of("p0"))
    export = write_export(tmp_path, [*ward(200), bulky])
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    with assess(export, "--workers", workers, preexec_fn=limited, env=env) as process:
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, output) == (2, b"")
    assert f"{scratch}: cannot write temporary files" in errors.decode()


def test_a_long_run_keeps_its_folder_from_the_next_until_it_is_gone(scratch, monkeypatch):
    remove = folders._remove

    def after_another_began(folder):
        os.utime(folder, (0, 0))
        folders._sweep(scratch)
        remove(folder)

    monkeypatch.setattr(folders, "_remove", after_another_began)
    with folders.scratch_folder():
        pass
    assert not list(scratch.iterdir())
