"""Medplum's CDS client discovers the service, prefetches from a real server and calls it."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from cds_service.web.demo.catalogue import CATALOGUE, draft
from tests.servers.service import checked, hook_for, topics
from tests.servers.uploads import fixture_chart
from tests.support.charts import bundle
from tests.support.ehr import result_of
from tests.support.needs import need


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    npm = shutil.which("npm")
    need(npm and shutil.which("node"), "Medplum's client needs Node (20 or later) and npm")
    folder = tmp_path_factory.mktemp("medplum")
    shutil.copytree(Path(__file__).with_name("medplum"), folder, dirs_exist_ok=True)
    install = [npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    done = subprocess.run(install, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return folder / "call.js"


@pytest.fixture
def medplum(script, service, fhir):
    def call(patient, signing=None):
        url, hook = f"{service.url}/cds-services", hook_for(signing)
        drafts = {"draftOrders": bundle(signing, type="collection")} if signing else {}
        task = {
            "fhirServer": fhir.base,
            "fhirToken": fhir.token,
            "cdsServicesUrl": url,
            "tokens": {
                "discovery": service.signer.token(url),
                "call": service.signer.token(f"{url}/delirium-{hook}"),
            },
            "hook": hook,
            "context": {"patientId": patient} | drafts,
        }
        # Before Node 22, the WebSocket that Medplum looks for on loading is behind this flag.
        command = ["node", "--experimental-websocket", script]
        done = subprocess.run(
            command, input=json.dumps(task), capture_output=True, encoding="utf-8", timeout=300
        )
        assert done.returncode == 0, done.stderr[-2000:]
        exchange = json.loads(done.stdout)
        return exchange["request"], checked(exchange["response"])

    return call


@pytest.mark.parametrize(
    ("name", "order", "topic", "band"),
    [
        ("ben-sample", None, "deliriumRisk", "low"),
        ("greta-specimen", None, "deliriumPresent", None),
        ("ada-example", "hip-replacement", "deliriumRisk", "undetermined"),
        ("cora-placeholder", "colectomy", "deliriumRisk", "very-high"),
        ("jonas-madeup", "metoclopramide", "deliriumParkinsonism", None),
    ],
)
def test_its_prefetch_brings_the_right_card(
    medplum, service, fhir, upload, name, order, topic, band
):
    patient = upload(fixture_chart(name))[0]["id"]
    signing = order and draft(CATALOGUE[order], patient)
    request, cards = medplum(patient, signing)
    assert "fhirServer" not in request
    # Medplum sends null for a template that it cannot fill, which would read as "no data".
    assert None not in request["prefetch"].values()
    assert topics(cards) == [topic]
    assert (result_of(cards[0])["band"] if "extension" in cards[0] else None) == band
    assert cards == service.call(patient, signing, fhir=fhir)
