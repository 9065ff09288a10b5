"""The programs that install-tools fetches, and a way to run one as a container would."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.servers.processes import running
from tests.support.needs import ROOT, need

DEPLOY = ROOT / "deploy"
TOOLS = (ROOT / ".tools/deploy").resolve()
SYSTEM = "usr bin sbin lib lib64 etc/alternatives etc/group etc/hosts etc/nsswitch.conf etc/passwd"
SYSTEM += " etc/pip.conf etc/resolv.conf etc/ssl"


def tool(name):
    path = TOOLS / "bin" / name
    need(path.exists(), f"needs {name}: run tests/deploy/install-tools")
    return path


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def confined(mounts, env, cwd="/", user=None):
    """A command's prefix: it sees the system read-only, an empty /tmp, and `mounts`."""
    need(shutil.which("bwrap") and os.geteuid() == 0, "needs bubblewrap and root")
    command = ["bwrap", "--unshare-pid", "--as-pid-1", "--clearenv"]
    command += "--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/tmp"
    command += "--chmod", "1777", "/dev/shm"
    shown = [(f"/{name}", f"/{name}", "--ro-bind-try") for name in SYSTEM.split()]
    shown.append((TOOLS, TOOLS, "--ro-bind-try"))
    for target, source in mounts.items():
        how = "--bind" if target.endswith(":rw") else "--ro-bind"
        shown.append((source, target.removesuffix(":rw"), how))
    for source, target, how in shown:
        command += "--dir", Path(target).parent, how, source, target
    for name, value in ({"HOME": "/", "PATH": f"{TOOLS}/bin:/usr/bin:/bin"} | env).items():
        command += "--setenv", name, value
    command += "--dir", cwd, "--chdir", cwd, "--remount-ro", "/"
    if user:
        uid, _, gid = user.partition(":")
        command += "setpriv", f"--reuid={uid}", f"--regid={gid or uid}", "--clear-groups"
        command += "--bounding-set=-all", "--no-new-privs"
    return command


@contextmanager
def serving(command, url, log):
    """Runs a confined server. SIGTERM must stop it, with status 0."""
    with running(command, url, log) as process:
        try:
            yield
        finally:
            status = stop(process)
        assert status == 0, log.read_text()


def stop(sandbox):
    """bubblewrap passes on no signal, and cannot end a command that has changed its user."""
    if sandbox.poll() is None:
        (server,) = psutil.Process(sandbox.pid).children()
        server.terminate()
        try:
            sandbox.wait(40)
        except subprocess.TimeoutExpired:
            server.kill()
    return sandbox.wait()


def findings(path, cache):
    """Of Trivy's built-in rules for Dockerfiles and Kubernetes."""
    offline = "--skip-check-update", "--skip-version-check", "--disable-telemetry"
    report = run(tool("trivy"), "config", *offline, "--cache-dir", cache, "--format=json", path)
    (result,) = json.loads(report)["Results"]
    assert result["MisconfSummary"]["Successes"]
    return [finding["ID"] for finding in result.get("Misconfigurations", ())]
