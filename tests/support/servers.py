"""Real servers for the tests: a FHIR server, and the service itself."""

import os
import shutil

import pytest

from tests.servers.fhir_client import FhirClient
from tests.servers.other_patients import other_patients
from tests.servers.processes import free_port, running
from tests.servers.service import Service
from tests.servers.uploads import RUN, TAG_SYSTEM, Uploads
from tests.support.needs import ROOT, need

# The first start downloads HAPI.
HAPI_SECONDS = 1200


def pytest_addoption(parser):
    parser.addoption(
        "--fhir-server",
        metavar="URL",
        help="test against this FHIR R4 server instead of starting HAPI; the fictional patients "
        "are uploaded to it and deleted afterwards (bearer token: DELIRIUM_CDS_TOKEN)",
    )
    parser.addoption(
        "--install", action="store_true", help="run the tests that install from a package index"
    )
    parser.addoption(
        "--full-load",
        action="store_true",
        help="run the load tests at full size: 50,000 calls, and 20 kills",
    )


def pytest_report_header(config):
    """If the run is killed outright, the tag finds what it left behind."""
    if url := config.getoption("--fhir-server"):
        return f"FHIR server: {url}; uploads are tagged {TAG_SYSTEM}|{RUN}"
    return None


@pytest.fixture(scope="session")
def fhir_server(pytestconfig, tmp_path_factory):
    """The base URL of a server that already holds other patients."""
    if url := pytestconfig.getoption("--fhir-server"):
        yield url.rstrip("/")
        return
    tools = all(map(shutil.which, ("sh", "javac", "mvn"))) and os.name != "nt"
    need(tools, "HAPI FHIR needs a JDK (17 or later), Maven and a POSIX shell")
    port = free_port()
    url = f"http://127.0.0.1:{port}/fhir"
    log = tmp_path_factory.mktemp("hapi") / "hapi.log"
    with running(
        [ROOT / "tests/servers/hapi/run", str(port)], f"{url}/metadata", log, HAPI_SECONDS
    ):
        FhirClient(url).put_all(other_patients())
        yield url


@pytest.fixture
def own_server(pytestconfig):
    """For a test that must not run on somebody else's server."""
    if pytestconfig.getoption("--fhir-server"):
        pytest.skip("runs only on the HAPI server that the tests start themselves")


@pytest.fixture(scope="session")
def fhir(fhir_server):
    return FhirClient(fhir_server, os.environ.get("DELIRIUM_CDS_TOKEN", "").strip())


@pytest.fixture
def upload(fhir):
    with Uploads(fhir) as uploads:
        yield uploads.put


@pytest.fixture(scope="session")
def service(fhir_server, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), [fhir_server]).serving() as running_service:
        yield running_service
