import pytest

from cds_service.web.demo.fixtures import tour
from tests.servers.uploads import Uploads, fixture_chart


@pytest.fixture(scope="module")
def charts(fhir):
    """Every fictional patient, on the server."""
    with Uploads(fhir) as uploads:
        yield {name: uploads.put(fixture_chart(name)) for name in tour()}
