"""A reply that comes at an awkward moment, in Chromium."""

import pytest
from playwright.sync_api import expect


@pytest.fixture
def answer_late(page, clinic):
    """Gives an answer, whose reply is held back until this is called."""
    page.goto(clinic.launch_url())
    expect(page.locator("#headline")).to_be_visible()
    held = []
    page.route("**/api/view", lambda route: held.append(route), times=1)
    page.click("#asa_class-3")
    while not held:
        page.wait_for_timeout(10)

    def release():
        with page.expect_request_finished(lambda request: request.url.endswith("/view")):
            held[0].fulfill(response=reply)
        # Time for the page to do the wrong thing.
        page.wait_for_timeout(200)

    reply = held[0].fetch()
    return release


def test_it_does_not_take_the_next_click(page, answer_late):
    page.hover("#frailty-6")
    page.mouse.down()
    answer_late()
    page.mouse.up()
    expect(page.locator("#unsaved")).to_contain_text("2 changes")


def test_it_does_not_bring_the_chart_back_after_the_end(page, answer_late):
    for _ in range(2):
        page.click("#end")
    expect(page.locator("#progress")).to_contain_text("closed")
    answer_late()
    expect(page.locator("#progress")).to_be_visible()
    expect(page.locator("#headline")).to_have_count(0)
