"""A run with --fhir-server leaves the server as it found it, even when a test fails."""

import re
import subprocess
import sys
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from tests.servers.fhir_client import reference
from tests.servers.other_patients import other_patients
from tests.servers.uploads import RUN, TAG_SYSTEM, fixture_chart
from tests.support.needs import ROOT

FAILING = """
from tests.servers.uploads import fixture_chart

def test_failing(upload):
    patient, *records = fixture_chart("ben-sample")
    upload([patient])
    upload(records)
    raise RuntimeError("on purpose")
"""


def writes_since(fhir, instant):
    pages = fhir.pages(f"_history?_since={quote(instant.isoformat())}")
    return [entry for page in pages for entry in page["entry"]]


def held(fhir):
    types = {resource["resourceType"] for resource in other_patients()}
    return {reference(r): r for name in types for r in fhir.search(f"{name}?_count=500")}


@pytest.mark.usefixtures("own_server")
def test_a_failing_run_writes_only_tagged_fixtures_and_deletes_them(fhir, tmp_path):
    (tmp_path / "test_failing.py").write_text(FAILING)
    held_before, start = held(fhir), datetime.now(UTC)
    options = "-p", "tests.support.servers", f"--rootdir={tmp_path}", f"--fhir-server={fhir.base}"
    command = [sys.executable, "-m", "pytest", *options, tmp_path]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert "RuntimeError: on purpose" in run.stdout

    tag = {"system": TAG_SYSTEM, "code": re.search(r"tagged \S+\|(\w+)", run.stdout)[1]}
    writes = writes_since(fhir, start)
    put = [entry for entry in writes if entry["request"]["method"] != "DELETE"]
    deleted = [entry for entry in writes if entry["request"]["method"] == "DELETE"]
    assert tag["code"] != RUN
    assert len(put) == len(fixture_chart("ben-sample"))
    assert all(tag in entry["resource"]["meta"]["tag"] for entry in put)
    assert {entry["fullUrl"] for entry in deleted} == {entry["fullUrl"] for entry in put}
    assert held(fhir) == held_before
    assert held_before.keys() >= set(map(reference, other_patients()))
