"""The app in Chromium."""

import re
import time

import pytest
from playwright.sync_api import expect
from werkzeug.wrappers import Response

from tests.support import axe
from tests.support import charts as c
from tests.support.ehr import result_of
from tests.web.app.clinic import routine
from tests.web.harness import HOSTILE, stub

TABLET = {"width": 768, "height": 1024}
PHONE = {"width": 320, "height": 640}


def pick(page, name, value):
    page.locator(f"#{name}-{value}").click()
    expect(page.locator(f"#row-{name}")).to_contain_text("Your answer")


def settle(page):
    page.locator("#surgery_minutes").fill("240")
    for name, value in (("asa_class", 3), ("moca_memory", 1), ("frailty", 6)):
        pick(page, name, value)
    expect(page.locator("#status")).to_contain_text("Settled")


def save(page):
    page.get_by_role("button", name="Save answers").click()
    expect(page.locator("#messages")).to_contain_text("Saved")


def opened(page, clinic, **options):
    page.goto(clinic.launch_url(**options))
    expect(page.locator("#headline")).to_be_visible()
    return page


@pytest.mark.parametrize("storage", ["open", "denied"])
def test_from_the_card_to_the_settled_card_in_a_frame_of_another_site(page, open_clinic, storage):
    clinic = open_clinic(path="/delirium")
    clinic.ehr.chart = routine(operation=False)
    card = clinic.risk([c.draft_order(c.HIP)])
    assert result_of(card)["band"] == "undetermined"
    if storage == "denied":
        deny = "{get() { throw new DOMException('denied', 'SecurityError') }}"
        page.add_init_script(f"Object.defineProperty(window, 'sessionStorage', {deny})")
    frame = f'<iframe src="{clinic.launch_url(card)}" width="1100" height="800"></iframe>'
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    with stub(lambda _: Response(frame, mimetype="text/html")) as (url, _):
        page.goto(url.replace("127.0.0.1", "localhost"))
        app = page.frame_locator("iframe")
        settle(app)
        save(app)
    clinic.ehr.chart = routine()
    assert clinic.risk()["summary"] == app.locator("#headline").inner_text()
    assert result_of(clinic.risk())["band"] == "high"
    assert page.context.cookies() == []
    assert all(url.startswith((clinic.url, clinic.ehr.url, "http://localhost")) for url in urls)
    assert [url for url in urls if "?" in url and "/api/" in url] == []


def test_two_patients_in_two_tabs_and_in_two_frames(browser, clinic):
    clinic.ehr.chart.append(c.patient(90, id="p2", name=[{"text": "Second Fictional"}]))
    with browser.new_context() as context:
        first = opened(context.new_page(), clinic)
        second = opened(context.new_page(), clinic, patient="p2")
        settle(first)
        save(first)
        frames = "".join(
            f'<iframe src="{clinic.launch_url(patient=p)}"></iframe>' for p in ("p1", "p2")
        )
        with stub(lambda _: Response(frames, mimetype="text/html")) as (url, _):
            (both := context.new_page()).goto(url)
            for pair in ((first, second), both.frames[1:]):
                for view in pair:
                    expect(view.locator("#headline")).to_be_visible()
                    view.evaluate("document.body.id = 'old'; location.reload()")
                    expect(view.locator("#old")).to_have_count(0)
                for view, name in zip(pair, ("Pat", "Second"), strict=True):
                    expect(view.locator(".banner h1")).to_have_text(f"{name} Fictional")
                expect(pair[0].locator("#row-frailty")).to_contain_text("6 of 9")
                expect(pair[1].locator("#screen")).not_to_contain_text("6 of 9")


def test_a_sign_in_cannot_be_finished_in_another_browser(page, clinic):
    held = clinic.authorise()
    page.goto(f"{clinic.url}/app/callback?code={held['code']}&state={held['state']}")
    expect(page.locator("#progress")).to_contain_text("not started here")
    assert ("POST", "/oauth/token") not in clinic.ehr.seen and "code" not in page.url
    assert axe.violations(page) == []


def test_by_keyboard_alone(page, clinic):
    def tab_to(element):
        for _ in range(80):
            if page.evaluate("document.activeElement.id") == element:
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {element}")

    opened(page, clinic)
    tab_to("surgery_minutes")
    page.keyboard.type("2000\n")
    expect(page.locator("#surgery_minutes")).to_have_accessible_description(re.compile("1 to 960"))
    page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    expect(page.locator("#row-surgery_minutes")).to_contain_text("200 min")
    tab_to("asa_class-4")
    page.keyboard.press("Space")
    expect(page.locator("#asa_class-back")).to_be_visible()
    expect(page.locator("#asa_class-4")).to_be_focused()
    expect(page.locator("#announce")).to_contain_text(page.inner_text("#headline"))
    tab_to("asa_class-back")
    page.keyboard.press("Enter")
    expect(page.locator("#row-asa_class")).to_contain_text("Unknown")
    expect(page.locator("#asa_class-1")).to_be_focused()
    tab_to("edit-dementia")
    page.keyboard.press("Enter")
    expect(page.locator("#dementia-1")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#headline")).to_contain_text("dementia")
    tab_to("save")
    page.keyboard.press("Enter")
    expect(page.locator("#messages")).to_contain_text("Saved")


def test_what_was_typed_outlives_the_ehr_the_network_and_the_session(page, clinic, monkeypatch):
    page.on("dialog", lambda dialog: dialog.accept())
    messages = opened(page, clinic).locator("#messages")
    pick(page, "frailty", 6)
    clinic.ehr.intercept = lambda request: Response(status=503)
    page.click("#reread")
    expect(messages).to_contain_text("could not be read from the EHR. The cause: the server")
    clinic.ehr.intercept = lambda request: None
    page.route("**/api/*", lambda route: route.abort())
    page.click("#asa_class-3")
    expect(messages).to_contain_text("could not be reached")
    page.unroute("**/api/*")
    page.fill("#surgery_minutes", "240")
    with monkeypatch.context() as patch:
        later = time.time() + 3601
        patch.setattr(time, "time", lambda: later)
        page.click("#save")
        expect(messages).to_contain_text("This session has ended")
    expect(page.locator("#surgery_minutes")).to_have_value("240")
    assert axe.violations(page) == []

    opened(page, clinic, user="Practitioner/other")
    expect(page.locator("#unsaved")).to_have_count(0)
    opened(page, clinic)
    expect(messages).to_contain_text("put back")
    expect(page.locator("#unsaved")).to_have_text("3 changes not saved")
    save(page)


def test_quick_answers_are_all_kept(page, clinic):
    opened(page, clinic).evaluate(
        "for (const id of ['asa_class-2', 'frailty-6', 'asa_class-4', 'save'])"
        "  document.getElementById(id).click()"
    )
    expect(page.locator("#row-asa_class")).to_contain_text(re.compile(r"4\s+Answered by"))
    expect(page.locator("#row-frailty")).to_contain_text(re.compile(r"6 of 9\s+Answered by"))


def test_a_chart_that_cannot_be_read_can_be_tried_again(page, clinic):
    clinic.ehr.intercept = lambda request: (
        Response(status=500) if "Patient" in request.path else None
    )
    page.goto(clinic.launch_url())
    expect(page.locator("#progress")).to_contain_text("the server answered 500")
    assert axe.violations(page) == []
    clinic.ehr.intercept = lambda request: None
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#headline")).to_contain_text("%")


def test_chart_text_stays_text(page, clinic):
    named = c.condition((*c.ALZHEIMER, HOSTILE)), c.order((*c.HIP, HOSTILE)), c.drug(HOSTILE)
    clinic.ehr.chart = routine(*named, operation=False, name=[{"text": HOSTILE}], gender=HOSTILE)
    opened(page, clinic).fill("#surgery_minutes", '"><img src=x>')
    page.keyboard.press("Enter")
    expect(page.locator("#error-surgery_minutes")).to_be_visible()
    for place in (".banner h1", ".operation", "#row-dementia", "#note"):
        expect(page.locator(place)).to_contain_text(HOSTILE)
    page.fill("#surgery_minutes", "90")
    page.click("#show-handout")
    expect(page.locator("#handout")).to_contain_text(HOSTILE)
    expect(page.locator("img, a[href*='example.org']")).to_have_count(0)


def test_the_note_is_copied(page, clinic):
    page.context.grant_permissions(["clipboard-read"])
    settle(opened(page, clinic))
    page.click("#copy")
    note = page.evaluate("navigator.clipboard.readText()")
    assert note.startswith(page.inner_text("#headline")) and "\nSuggested plan: " in note


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_longest_handout_fits_one_page(page, clinic, paper):
    illnesses = "Heart failure", "Hearing loss", "Low vision", "Dementia", c.PARKINSON
    clinic.ehr.chart = routine(*map(c.condition, illnesses))
    opened(page, clinic).click("#show-handout")
    expect(page.locator("#handout")).to_contain_text("keep them charged")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1


@pytest.mark.parametrize("size", [None, TABLET, PHONE], ids=["desktop", "tablet", "phone"])
def test_every_state_is_accessible_and_fits(page, clinic, size):
    def check():
        assert axe.violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    if size:
        page.set_viewport_size(size)
    clinic.ehr.chart = routine(c.drug(c.LORAZEPAM))
    opened(page, clinic)
    check()
    settle(page)
    page.click("#edit-albumin")
    page.fill("#albumin", "38")
    page.click("#write")
    expect(page.locator("#messages")).to_contain_text("Not written")
    check()
    page.fill("#albumin", "3.8")
    page.click("#write")
    expect(page.locator("#messages")).to_contain_text("Written to the chart")
    page.fill("#albumin", "3.9")
    page.click("#show-handout")
    expect(page.locator("#handout-title")).to_be_focused()
    check()
    page.click("#close-handout")
    expect(page.locator("#screen")).not_to_have_attribute("aria-busy", "true")
    for _ in range(2):
        page.click("#end")
    expect(page.locator("#progress")).to_contain_text("closed")
    check()
    for chart in (
        routine(c.observation(c.CAM, "positive")),
        routine(c.condition(c.PARKINSON), c.procedure("x", performedPeriod=7)),
        routine(operation=False),
    ):
        clinic.ehr.chart = chart
        opened(page, clinic)
        check()
    for path in ("launch", "callback?error=access_denied", "nothing"):
        page.goto(f"{clinic.url}/app/{path}")
        check()


@pytest.mark.parametrize("then", ["Tab", "#headline", "#copy"])
def test_a_typed_number_counts_without_enter(page, clinic, then):
    settle(opened(page, clinic))
    page.locator("#surgery_minutes").fill("400")
    if then == "Tab":
        page.keyboard.press(then)
    else:
        page.locator(then).click()
    expect(page.locator("#note")).to_contain_text("400 min")
    if then == "#copy":
        expect(page.locator("#messages")).to_contain_text("copied")
        assert "400 min" in page.evaluate("getSelection().toString()")
        page.locator("#surgery_minutes").fill("4 h")
        page.locator(then).click()
        expect(page.locator("#messages")).to_contain_text("Mend the marked value")
