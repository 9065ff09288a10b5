"""The demo in Chromium."""

import json
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from cds_service.web.demo.launch import serving
from tests.support.axe import violations
from tests.web.harness import HOSTILE, press


def test_signing_a_hip_replacement_shows_the_risk_and_the_bundle(page, demo):
    page.goto(demo.url)
    expect(page.get_by_role("heading", level=1)).to_have_text("Ada Example")
    expect(page.locator("#cards")).to_contain_text("no cards")

    press(page, "Sign…")
    card = page.get_by_role("article")
    expect(card.get_by_role("heading")).to_contain_text("%")
    offered = card.get_by_role("checkbox").count()
    ticked = card.get_by_role("checkbox", checked=True).count()
    assert ticked >= 2

    press(page, "Request and response")
    assert json.loads(page.inner_text("#raw-request"))["hook"] == "order-sign"
    [sent] = json.loads(page.inner_text("#raw-response"))["cards"]
    expect(page.locator(".card h3")).to_have_text(sent["summary"])
    assert ticked == sum(s.get("isRecommended", False) for s in sent["suggestions"])
    page.keyboard.press("Escape")

    card.get_by_role("checkbox", checked=True).last.uncheck()
    press(page, "Accept selected")
    orders = page.get_by_role("region", name="Orders and procedures").get_by_role("listitem")
    expect(orders).to_have_count(ticked - 1)

    press(page, "Finish signing")
    expect(orders.last).to_contain_text("Total hip replacement")
    expect(page.locator("#call")).to_contain_text("patient-view")
    expect(card.get_by_role("checkbox")).to_have_count(offered - ticked + 1)

    press(page, "Reset demo")
    expect(page.locator("#chart")).to_contain_text("None recorded")
    expect(orders).to_have_count(0)


def test_a_sleeping_drug_is_removed_by_keyboard_alone(page, demo):
    page.goto(demo.url)
    page.get_by_role("link", name="Hugo Standin").press("Enter")
    expect(page.locator("#banner")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#signing")).to_contain_text("Zolpidem")
    remove = page.get_by_label("Remove")
    if not remove.is_checked():
        remove.press("Space")
    page.get_by_role("button", name="Accept selected").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Zolpidem 5 mg: removed.")
    expect(page.locator("#signing")).to_be_hidden()
    expect(page.locator("#chart")).not_to_contain_text("Zolpidem")


def test_a_critical_card_says_so_in_words_and_can_be_overridden(page, demo):
    page.goto(f"{demo.url}/#jonas-madeup")
    press(page, "Sign…")
    expect(page.locator(".indicator")).to_have_text("Critical")
    expect(page.locator("#finish")).to_have_text("Sign anyway")
    page.get_by_label("Reason to override").select_option(index=1)
    press(page, "Override")
    expect(page.get_by_role("article")).to_contain_text("Overridden: ")
    press(page, "Cancel order")
    expect(page.get_by_role("status")).to_have_text("Metoclopramide 10 mg: cancelled.")


def test_a_call_that_fails_is_shown_as_a_failure(page, demo):
    page.goto(demo.url)
    expect(page.locator("#cards")).to_contain_text("no cards")
    page.route("**/api/order-sign", lambda route: route.abort(), times=1)
    press(page, "Sign…")
    expect(page.get_by_role("alert")).to_contain_text("delirium risk was not assessed")
    expect(page.locator("#cards")).not_to_contain_text("no cards")
    press(page, "Try again")
    expect(page.get_by_role("article")).to_be_visible()


def test_a_late_answer_does_not_land_in_the_next_chart(page, demo):
    held = []
    page.route("**/api/patient-view", lambda route: held.append(route), times=1)
    page.goto(f"{demo.url}/#greta-specimen")
    page.get_by_role("link", name="Leo Notreal").click()
    expect(page.locator("#cards")).to_contain_text("no cards")
    with page.expect_request_finished():
        held[0].continue_()
    page.wait_for_timeout(200)
    expect(page.get_by_role("article")).to_have_count(0)


def test_hostile_chart_text_stays_text(page, junk_server):
    with serving(junk_server[0], 0) as url:
        page.goto(url)
        page.get_by_role("link", name=HOSTILE).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
        expect(page.get_by_role("region", name="Problems")).to_contain_text(HOSTILE)
        page.get_by_label("New order").select_option("operation")
        page.get_by_label("Order text").fill(f"Hip replacement {HOSTILE}")
        press(page, "Sign…")
        expect(page.locator("#draft-name")).to_contain_text(HOSTILE)
        expect(page.locator("#call")).to_contain_text("order-sign ·")
        expect(page.get_by_role("article")).to_be_visible()
        press(page, "Request and response")
        expect(page.locator("#raw-request")).to_contain_text(HOSTILE)
        expect(page.locator("main img, nav img, dialog img")).to_have_count(0)
        expect(page.locator("a[href*='example.org']")).to_have_count(0)


def test_a_double_click_does_not_sign_past_the_cards(page, demo):
    page.goto(f"{demo.url}/#jonas-madeup")
    expect(page.locator("#cards")).to_contain_text("no cards")
    press(page, "Sign…")
    expect(page.get_by_role("article")).to_be_visible()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.wait_for_timeout(200)
    expect(page.locator("#finish")).to_be_focused()
    expect(page.locator("#chart")).not_to_contain_text("Metoclopramide")


def test_an_override_quiets_the_card_until_the_demo_is_reset(page, demo):
    page.goto(f"{demo.url}/#edith-fictional")
    summary = page.locator(".card h3").inner_text()
    page.get_by_label("Reason to override").select_option(index=1)
    press(page, "Override")
    press(page, "Ask it again")
    expect(page.locator("#cards")).to_contain_text("keeps an overridden card quiet")
    press(page, "Reset demo")
    expect(page.locator(".card h3")).to_have_text(summary)


def test_an_override_that_did_not_arrive_leaves_the_card(page, demo):
    page.route("**/api/overridden", lambda route: route.abort())
    page.goto(f"{demo.url}/#edith-fictional")
    page.get_by_label("Reason to override").select_option(index=1)
    press(page, "Override")
    expect(page.get_by_role("status")).to_contain_text("That did not work")
    expect(page.get_by_role("article")).not_to_contain_text("Overridden")


def test_feedback_reaches_the_store_with_what_was_chosen(page, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with serving(None, 0) as url:
        with page.expect_response("**/api/patient-view") as answer:
            page.goto(f"{url}/#edith-fictional")
        [card] = answer.value.json()["cards"]
        page.get_by_role("checkbox").first.uncheck()
        with page.expect_response("**/api/accepted"):
            press(page, "Accept selected")
        page.get_by_label("Reason to override").select_option(index=2)
        with page.expect_response("**/api/overridden"):
            press(page, "Override")
        with closing(sqlite3.connect(next(tmp_path.glob("*/demo.db")))) as store:
            query = "SELECT patient, outcome, reason, item FROM feedback ORDER BY outcome"
            accepted, overridden = store.execute(query).fetchall()
    chosen = [{"id": s["uuid"]} for s in card["suggestions"][1:] if s.get("isRecommended")]
    assert accepted[:2] == ("edith-fictional", "accepted")
    assert json.loads(accepted[3])["acceptedSuggestions"] == chosen
    assert overridden[:3] == ("edith-fictional", "overridden", card["overrideReasons"][1]["code"])


def test_a_card_links_to_the_page_of_its_model(page, demo):
    page.goto(f"{demo.url}/#ben-sample")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="About this model").click()
    expect(opened.value.get_by_role("heading", level=1)).to_contain_text("SURGE-Ahead")


@pytest.mark.parametrize("width", [1280, 768, 320])
def test_the_page_is_accessible(page, demo, width):
    page.set_viewport_size({"width": width, "height": 900})
    for patient in ("kira-pretend", "jonas-madeup", "cora-placeholder", "ada-example"):
        page.goto(f"{demo.url}/?{patient}#{patient}")
        press(page, "Sign…")
        expect(page.locator("#call")).to_contain_text("order-sign ·")
        assert violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    press(page, "Accept selected")
    expect(page.locator("#chart .new").first).to_be_visible()
    assert violations(page) == []
    page.get_by_label("Reason to override").select_option(index=1)
    press(page, "Override")
    expect(page.get_by_role("article")).to_contain_text("Overridden")
    assert violations(page) == []
    press(page, "Request and response")
    assert violations(page) == []
