"""From a card of the demo to the app and back, in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.axe import violations
from tests.web.harness import press

SIGNING = "order-sign"
BACK = "Close and return to the chart"


def result(page, hook):
    """What the service said of the card on show."""
    expect(page.locator("#call")).to_contain_text(f"{hook} ·")
    press(page, "Request and response")
    [card] = json.loads(page.inner_text("#raw-response"))["cards"]
    page.keyboard.press("Escape")
    expect(page.locator(".card h3")).to_have_text(card["summary"])
    return card["extension"]["delirium-cds.assessment"]


def sign_a_hip_replacement(page, url):
    page.goto(url)
    press(page, "Sign…")
    assert result(page, SIGNING)["band"] == "undetermined"


def answer_and_save(app, button="Save answers"):
    """Returns the estimate that the app ends with."""
    expect(app.get_by_role("heading", level=1)).to_have_text("Ada Example")
    app.get_by_role("textbox", name="How long will the operation take?").fill("200")
    for choice in ("asa_class-4", "moca_memory-0", "frailty-6"):
        app.locator(f"#{choice}").click()
        expect(app.locator(f"#row-{choice.partition('-')[0]}")).to_contain_text("Your answer")
    expect(app.locator("#unsaved")).to_contain_text("4 changes")
    press(app, button)
    expect(app.locator("#messages .good").first).to_be_visible()
    expect(app.locator("#unsaved")).to_have_count(0)
    return app.locator(".scale .ends").text_content()


def close_frame(page, hook):
    with page.expect_response(f"**/api/{hook}"):
        press(page, BACK)


# From localhost, the frame is on another site than the EHR, as it is in a hospital.
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_answers_given_in_the_app_settle_the_card(page, demo, host):
    sign_a_hip_replacement(page, demo.url.replace("127.0.0.1", host))
    before = page.inner_text(".card h3")

    press(page, "Answer the open questions")
    estimate = answer_and_save(page.frame_locator("iframe"))
    close_frame(page, SIGNING)
    settled = result(page, SIGNING)
    assert settled["band"] == "very-high"
    expect(page.locator(".card h3")).to_contain_text(estimate)

    press(page, "Finish signing")
    expect(page.get_by_role("status")).to_contain_text("signed")
    page.reload()
    assert result(page, "patient-view") == settled
    expect(page.get_by_role("region", name="Results").locator(".new")).to_have_count(0)

    press(page, "Reset demo")
    expect(page.locator("#cards")).to_contain_text("no cards")
    press(page, "Sign…")
    expect(page.locator(".card h3")).to_have_text(before)


def test_what_the_app_writes_appears_in_the_chart_and_in_prefetch(page, demo):
    sign_a_hip_replacement(page, demo.url)
    press(page, "Finish signing")
    assert result(page, "patient-view")["band"] == "undetermined"
    press(page, "Answer the open questions")
    answer_and_save(page.frame_locator("iframe"), "Save and write to the chart")
    close_frame(page, "patient-view")
    written = page.get_by_role("region", name="Results").locator("li:has(.new)")
    expect(written).to_have_count(5)
    expect(written.first).to_contain_text("Delirium risk")
    expect(written.filter(has_text="200 min")).to_have_count(1)

    assert result(page, "patient-view")["band"] == "very-high"
    sent = json.loads(page.locator("#raw-request").text_content())["prefetch"]["observations"]
    assert sum("identifier" in entry["resource"] for entry in sent["entry"]) == 4
    press(page, "Reset demo")
    expect(written).to_have_count(0)


def test_closing_the_apps_own_tab_calls_the_hook_again(page, demo):
    sign_a_hip_replacement(page, demo.url)
    with page.expect_popup() as opened:
        press(page, "in a new tab")
    estimate = answer_and_save(opened.value)
    opened.value.close()
    expect(page.locator(".card h3")).to_contain_text(estimate)


def test_the_frame_is_accessible_and_gives_the_focus_back(page, demo):
    page.goto(f"{demo.url}/#ben-sample")
    page.locator(".launch").press("Enter")
    expect(page.frame_locator("iframe").get_by_role("heading", level=1)).to_have_text("Ben Sample")
    expect(page.get_by_role("button", name=BACK)).to_be_focused()
    assert violations(page) == []
    page.keyboard.press("Escape")
    expect(page.locator("iframe")).to_have_count(0)
    expect(page.get_by_role("heading", name="Decision support")).to_be_focused()


def test_unsaved_answers_outlive_the_frame_but_not_a_reset(page, demo):
    app = page.frame_locator("iframe")
    sign_a_hip_replacement(page, demo.url)
    press(page, "Answer the open questions")
    app.locator("#asa_class-4").click()
    expect(app.locator("#unsaved")).to_be_visible()
    close_frame(page, SIGNING)
    press(page, "Answer the open questions")
    expect(app.locator("#asa_class-4")).to_have_attribute("aria-pressed", "true")
    close_frame(page, SIGNING)
    press(page, "Reset demo")
    press(page, "Sign…")
    press(page, "Answer the open questions")
    expect(app.locator("#asa_class-4")).to_have_attribute("aria-pressed", "false")
