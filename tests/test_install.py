"""The package installs outside the checkout, with all that the demo needs."""

import os
import re
import shutil
import subprocess
import venv

import pytest
import requests

from tests.support.needs import ROOT, need
from tests.web.harness import Demo, actions, topic

BIN = "Scripts" if os.name == "nt" else "bin"
# Nothing may lead the installed command back to the checkout.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


@pytest.fixture(autouse=True)
def index(pytestconfig):
    if not (os.environ.get("CI") or pytestconfig.getoption("--install")):
        pytest.skip("needs a package index; run with --install")


def run(*command, cwd):
    done = subprocess.run(
        command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(pip, folder):
    run(pip, "wheel", "--no-deps", ROOT, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


def git_url(pip, folder):
    """This installs the last commit, without changes that are not committed."""
    need(shutil.which("git") and (ROOT / ".git").exists(), "needs git and a clone")
    return f"git+{ROOT.resolve().as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_installs_and_runs_the_demo(source, tmp_path):
    venv.create(tmp_path / "venv", with_pip=True, symlinks=os.name != "nt")
    pip, command = (tmp_path / "venv" / BIN / name for name in ("pip", "delirium-cds"))
    run(pip, "install", "--no-compile", source(pip, tmp_path), cwd=tmp_path)

    assert "surge-ahead" in run(command, "models", "list", cwd=tmp_path)
    with subprocess.Popen(
        [command, "demo", "--port", "0"],
        cwd=tmp_path,
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            page, script = (
                requests.get(url + path, timeout=60) for path in ("/", "/static/demo.js")
            )
            (card,) = Demo(url).fire("ada-example", "hip-replacement")["cards"]
        finally:
            process.terminate()
    assert (page.status_code, script.status_code) == (200, 200)
    assert topic(card) == "deliriumRisk"
    assert card["extension"]["delirium-cds.assessment"]["id"] == "surge-ahead"
    assert actions(card, "create")
