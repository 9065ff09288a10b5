"""The units, checked by systemd's own analyzer, and their commands."""

import re
import shutil

import pytest

from cds_service import config
from tests.deploy.site import Site, is_kept_quietly
from tests.deploy.tools import DEPLOY, confined, run, serving
from tests.support.needs import need

UNIT = DEPLOY / "systemd/delirium-cds.service"
CENSUS = DEPLOY / "systemd/delirium-cds-census.service"
TIMER = CENSUS.with_suffix(".timer")


@pytest.fixture
def analyze():
    need(shutil.which("systemd-analyze"), "needs systemd")
    return "systemd-analyze"


def settings_of(unit):
    return dict(re.findall(r"(?m)^(\w+)=(.*)", unit.read_text()))


def test_they_verify_without_a_warning(analyze, image):
    units = {f"/etc/systemd/system/{unit.name}": unit for unit in (UNIT, CENSUS, TIMER)}
    mounts = {"/opt": image.path("/opt"), "/run:rw": image.path("/src")} | units
    assert run(*confined(mounts, {}), "sh", "-c", f"{analyze} verify {' '.join(units)} 2>&1") == ""


@pytest.mark.parametrize("unit", [UNIT, CENSUS], ids=lambda unit: unit.stem)
def test_its_exposure_is_low(analyze, unit):
    report = run(analyze, "security", "--offline=true", unit)
    assert float(re.search(r"Overall exposure level.*: ([\d.]+)", report)[1]) < 2


@pytest.mark.parametrize(
    ("eve", "in_utc"),
    [
        ("2027-03-13", ["2027-03-13 10:00", "2027-03-14 09:00"]),
        ("2027-11-06", ["2027-11-06 09:00", "2027-11-07 10:00"]),
    ],
)
def test_the_timer_follows_the_clock_changes(analyze, eve, in_utc):
    when = settings_of(TIMER)["OnCalendar"]
    assert when.endswith(config.load(DEPLOY / "systemd/config.toml").timezone)
    options = "--iterations=2", f"--base-time={eve} 00:00 UTC"
    report = run(analyze, "calendar", *options, when, env={"TZ": "UTC", "PATH": "/usr/bin"})
    assert re.findall(r"(\d{4}-\d\d-\d\d \d\d:\d\d):00 UTC", report) == in_utc


def test_the_census_writes_only_where_its_unit_allows(image, tmp_path):
    unit, site = settings_of(CENSUS), Site(tmp_path, DEPLOY / "systemd/config.toml")
    site.add_census()
    mounts = site.mounts | {"/opt": image.path("/opt")}
    for name, place in (("state", f"/var/lib/{unit['StateDirectory']}"), ("private", "/var/tmp")):
        run("install", "-d", "--owner=nobody", tmp_path / name)
        mounts[f"{place}:rw"] = tmp_path / name
    machine = confined(mounts, dict([unit["Environment"].split("=")]), user="nobody:nogroup")
    assert is_kept_quietly(run(*machine, *unit["ExecStart"].split()))
    assert (tmp_path / "state/delirium.db").exists() and not any((tmp_path / "private").iterdir())


def test_its_command_writes_only_where_the_unit_allows(image, tmp_path):
    unit = settings_of(UNIT)
    site = Site(tmp_path, DEPLOY / "systemd/config.toml")
    mounts = site.mounts | {"/opt": image.path("/opt")}
    for kind, parent in (("StateDirectory", "/var/lib"), ("RuntimeDirectory", "/run")):
        run("install", "-d", "--owner=nobody", f"--mode={unit[f'{kind}Mode']}", tmp_path / kind)
        mounts[f"{parent}/{unit[kind]}:rw"] = tmp_path / kind
    machine = confined(mounts, dict([unit["Environment"].split("=")]), user="nobody:nogroup")
    with serving([*machine, *unit["ExecStart"].split(), *site.loopback], site.url, site.log):
        assert site.gives_a_card(site.url)
    assert (tmp_path / "StateDirectory/delirium.db").exists()
