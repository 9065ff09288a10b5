import json
import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.wrappers import Response

from cds_service.web.demo.launch import serving
from tests.support.charts import ZONE
from tests.support.needs import need
from tests.web.harness import HOSTILE, Demo, stub

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
# Windows has no way to change it.
reread_zone = getattr(time, "tzset", lambda: None)

# As long as Playwright waits for anything else. A busy machine can miss its usual five seconds.
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    need(path, "needs Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """Fails the test on a script error or a breach of the Content-Security-Policy."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    errors, console = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: console.append(message.text))
    yield page
    page.close()
    assert errors + [line for line in console if "Content Security Policy" in line] == []


@pytest.fixture
def at_noon():
    """The demo keeps this machine's time zone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", ZONE)
        reread_zone()
        yield
    reread_zone()


@pytest.fixture
def demo(at_noon):
    with serving(None, 0) as url:
        yield Demo(url)


@pytest.fixture
def junk_server():
    """A FHIR server with markup in its text, resources of the wrong shape and a broken search."""
    subject = {"reference": "Patient/odd"}
    patient = {
        "resourceType": "Patient",
        "id": "odd",
        "name": [{"text": HOSTILE}],
        "birthDate": "1940-05-05",
    }
    dementia = {"coding": [{"system": "http://snomed.info/sct", "code": "26929004"}]}
    held = {
        "Patient": [
            patient,
            {"resourceType": "Patient", "id": "shapeless", "name": "x", "birthDate": ["1940"]},
            {"resourceType": "Patient", "id": "../elsewhere"},
            None,
        ],
        "Condition": [
            {
                "resourceType": "Condition",
                "id": "c1",
                "subject": subject,
                "code": dementia | {"text": f"Dementia {HOSTILE}"},
            }
        ],
        "Observation": [{"resourceType": "Observation", "code": 7, "valueQuantity": [[]]}, "x"],
    }

    def answer(request):
        kind = request.path.strip("/")
        if kind == "Procedure":
            return Response("<html>Try later</html>", mimetype="text/html")
        entries = [{"resource": resource} for resource in held.get(kind, [])]
        body = {
            "metadata": {"resourceType": "CapabilityStatement", "fhirVersion": "4.0.1"},
            "Patient/odd": patient,
        }.get(kind, {"resourceType": "Bundle", "type": "searchset", "entry": entries})
        return Response(json.dumps(body), mimetype="application/fhir+json")

    with stub(answer) as server:
        yield server
