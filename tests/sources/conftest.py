import time

import pytest

from cds_service.fhir.decode import Page
from cds_service.sources.ehr import gather
from cds_service.sources.server import Server
from tests.support.assessing import default_assessor
from tests.support.charts import bundle, hypertension, patient
from tests.support.ehr import Ehr
from tests.support.mock_fhir import MockFhir, request_for


@pytest.fixture
def server():
    with MockFhir() as server:
        server.replies = {"Patient/p1": patient(), "Condition": bundle(hypertension())}
        yield server


@pytest.fixture
def calling(server, tmp_path):
    """An EHR whose listed server is the mock."""
    return Ehr(tmp_path, [server.base], deadline_seconds=2)


@pytest.fixture
def risk(calling, server):
    return lambda prefetch=None: calling.cards(request_for(server, prefetch))["deliriumRisk"]


@pytest.fixture
def fetch(server):
    """The records, without a hook call or prefetch."""
    queries = default_assessor().queries

    def fetched(seconds=30, base=server.base, **fields):
        access = Server(base, time.monotonic() + seconds, "secret", **fields)
        return gather("p1", queries, {}, Page(), access)

    return fetched
