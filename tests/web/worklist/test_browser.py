"""The worklist in Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete

from cds_service.store.schema import sessions
from tests.census.hospital import in_hospital, inpatient, pulse, screen
from tests.support.axe import violations
from tests.support.models import daily_model, install
from tests.web.harness import HOSTILE

ROWS = "tr[data-patient]"


def test_the_demos_ward_is_reached_through_its_sign_in_and_worked_by_keyboard(page, demo):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(demo.url)
    page.goto(demo.url + page.get_by_role("link", name="Ward worklist").get_attribute("href"))
    expect(page.locator(ROWS)).to_have_count(11)
    assert all(url.startswith(demo.url) for url in asked)
    assert any("/oauth/authorize" in url for url in asked)
    first = page.locator(ROWS).first
    expect(first).to_contain_text("Mabel Makebelieve")
    trend = first.get_by_role("img").get_attribute("aria-label")
    assert trend.count("high risk") == 4 and trend.endswith("possible delirium")
    assert "%" not in page.inner_text("main") and violations(page) == []

    page.get_by_label("Ward").first.focus()
    page.keyboard.press("ArrowDown")
    expect(page.locator(ROWS)).to_have_count(7)
    expect(page.locator("#ward")).to_be_focused()
    for _ in range(6):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(first).to_contain_text("Demo Clinician")
    expect(first.get_by_role("button", name="Take back")).to_be_focused()
    page.reload()
    expect(page.locator(ROWS)).to_have_count(7)
    first.get_by_role("button", name="Take back").click()
    expect(first).not_to_contain_text("Demo Clinician")

    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert Path(download.value.path()).read_bytes().startswith(b"\xef\xbb\xbfrank,hospital")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator(ROWS)).to_have_count(0)
    assert violations(page) == []
    page.get_by_role("link", name="Sign in through the EHR").click()
    expect(page.locator(ROWS)).to_have_count(7)


@pytest.fixture
def troubled(open_team, tmp_path):
    """Two hospitals with a daily model, every kind of row, and only yesterday's list."""
    (tmp_path / "models").mkdir()
    models = {"models_dir": install(tmp_path / "models", daily_model()), "models": ("daily",)}
    team = open_team(settings=models | {"daily_threshold": 0.2}, path="/cds")
    broken = screen(False) | {"status": {"not": "a code"}}
    charts = [
        inpatient("lost")[1:],
        in_hospital("odd", HOSTILE, HOSTILE, broken, name=HOSTILE),
        in_hospital("ill", "North", "ICU", screen(True, 27), screen(False, 51), pulse(120, 27)),
        in_hospital("fast", "North", "ICU", pulse(130, 27), pulse(104, 51), screen(False, 30)),
        *(in_hospital(f"p{n}", "South", f"Ward {n % 4}") for n in range(120)),
    ]
    for days_ago in (3, 2, 1):
        team.census(*charts, days_ago=days_ago)
    return team


@pytest.mark.parametrize("width", [1280, 768, 360])
def test_every_kind_of_row_and_notice_fits_and_passes_axe(page, troubled, width):
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(f"{troubled.home}/launch")
    expect(page.locator(ROWS)).to_have_count(100)
    expect(page.locator(".notice.bad").first).to_contain_text("Today's list is missing")
    expect(page.locator("[data-patient=odd] .name")).to_have_text(HOSTILE)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.evaluate("document.querySelectorAll('tbody tr:nth-child(n+7)').forEach(r => r.remove())")
    assert violations(page) == []
    page.locator("#hospital").select_option(label=HOSTILE)
    page.locator("#ward").select_option(index=1)
    expect(page.locator(ROWS)).to_have_count(1)


def test_paging_printing_and_the_end_of_a_session(page, troubled):
    page.clock.install()
    page.goto(troubled.home)
    page.get_by_role("link", name="Sign in through the EHR").click()
    page.get_by_role("button", name="Next").click()
    expect(page.locator(ROWS)).to_have_count(24)
    page.evaluate(f"() => {{ print = () => printed = document.querySelectorAll('{ROWS}').length }}")
    page.get_by_role("button", name="Print").click()
    expect(page.locator(ROWS)).to_have_count(124)
    assert page.evaluate("printed") == 124 and troubled.audit()[-1]["action"] == "print"
    page.emulate_media(media="print")
    expect(page.locator("thead")).to_contain_text("Today's list is missing")
    expect(page.locator("button:visible")).to_have_count(0)

    troubled.service.keeper.database.change(delete(sessions))
    page.clock.fast_forward("01:01:00")
    expect(page.locator("#progress")).to_contain_text("This session has ended")
    expect(page.locator(ROWS)).to_have_count(0)


def test_a_refusal_says_whom_to_add(page, team):
    team.ehr.auth.user = "Practitioner/stranger"
    page.goto(f"{team.home}/launch")
    expect(page.locator("#progress")).to_contain_text("add Practitioner/stranger")
