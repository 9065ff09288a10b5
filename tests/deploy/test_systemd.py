"""The unit, checked by systemd's own analyzer, and its command."""

import re
import shutil

import pytest

from tests.deploy.site import Site
from tests.deploy.tools import DEPLOY, confined, run, serving
from tests.support.needs import need

UNIT = DEPLOY / "systemd/delirium-cds.service"


@pytest.fixture
def analyze():
    need(shutil.which("systemd-analyze"), "needs systemd")
    return "systemd-analyze"


def test_it_verifies_without_a_warning(analyze, image):
    unit = f"/etc/systemd/system/{UNIT.name}"
    machine = confined({"/opt": image.path("/opt"), unit: UNIT, "/run:rw": image.path("/src")}, {})
    assert run(*machine, "sh", "-c", f"{analyze} verify {unit} 2>&1") == ""


def test_its_exposure_is_low(analyze):
    report = run(analyze, "security", "--offline=true", UNIT)
    assert float(re.search(r"Overall exposure level.*: ([\d.]+)", report)[1]) < 2


def test_its_command_writes_only_where_the_unit_allows(image, tmp_path):
    unit = dict(re.findall(r"(?m)^(\w+)=(.*)", UNIT.read_text()))
    site = Site(tmp_path, DEPLOY / "systemd/config.toml")
    mounts = site.mounts | {"/opt": image.path("/opt")}
    for kind, parent in (("StateDirectory", "/var/lib"), ("RuntimeDirectory", "/run")):
        run("install", "-d", "--owner=nobody", f"--mode={unit[f'{kind}Mode']}", tmp_path / kind)
        mounts[f"{parent}/{unit[kind]}:rw"] = tmp_path / kind
    machine = confined(mounts, dict([unit["Environment"].split("=")]), user="nobody:nogroup")
    with serving([*machine, *unit["ExecStart"].split(), *site.loopback], site.url, site.log):
        assert site.gives_a_card(site.url)
    assert (tmp_path / "StateDirectory/delirium.db").exists()
