import time
from functools import cache

import pytest

from cds_service.fhir.decode import Page
from cds_service.sources.ehr import gather
from cds_service.sources.server import Server
from tests.support.assessing import default_assessor
from tests.support.charts import bundle, hypertension, patient
from tests.support.ehr import Ehr
from tests.support.mock_fhir import AMPLE, MockFhir, request_for


@pytest.fixture
def server():
    with MockFhir() as server:
        server.replies = {"Patient/p1": patient(), "Condition": bundle(hypertension())}
        yield server


@pytest.fixture
def within(server, tmp_path):
    """By its deadline, an EHR whose listed server is the mock."""
    return cache(lambda seconds: Ehr(tmp_path, [server.base], deadline_seconds=seconds))


@pytest.fixture
def calling(within):
    return within(AMPLE)


@pytest.fixture
def risk(within, server):
    def card(prefetch=None, seconds=AMPLE):
        return within(seconds).cards(request_for(server, prefetch))["deliriumRisk"]

    return card


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the monotonic clock on."""

    def skip(seconds):
        clock = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: clock() + seconds)

    return skip


@pytest.fixture
def fetch(server):
    """The records, without a hook call or prefetch."""
    queries = default_assessor().queries

    def fetched(seconds=AMPLE, base=server.base, **fields):
        access = Server(base, time.monotonic() + seconds, "secret", **fields)
        return gather("p1", queries, {}, Page(), access)

    return fetched
