"""`doctor` names what fails, and how to mend it."""

import pytest
from click.testing import CliRunner

from cds_service.cli import main
from tests.servers.processes import free_port
from tests.servers.service import Service
from tests.support.mock_fhir import MockFhir


def doctor(service):
    done = CliRunner().invoke(main, ["doctor", f"--config={service.config}"])
    return done.exit_code, done.output


def failure(service):
    """The one that there is, with its fix."""
    status, output = doctor(service)
    assert (status, output.count("FAIL")) == (1, 1), output
    cause, fix = output.partition("FAIL")[2].splitlines()[:2]
    assert fix.strip().startswith("Fix: ")
    return cause + fix


def test_a_sound_site_passes_before_and_after_its_first_start(tmp_path, store, fhir_server):
    service = Service(tmp_path, [fhir_server], store)
    status, output = doctor(service)
    assert (status, "warn" in output, "is new" in output) == (0, False, True), output
    assert not list(tmp_path.glob("*.db"))
    with service.serving():
        status, output = doctor(service)
    assert (status, "is new" in output, "speaks FHIR 4.0.1" in output) == (0, False, True)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (404, "base of the FHIR API"),
        (503, "see that it is up"),
        (b"<html>", "no CapabilityStatement"),
        ({"resourceType": "Conformance", "fhirVersion": "1.0.2"}, "R4 address"),
    ],
)
def test_a_fhir_server_that_will_not_do(tmp_path, reply, said):
    with MockFhir() as server:
        server.replies["metadata"] = reply
        assert said in failure(Service(tmp_path, [server.base]))


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (401, "wants a token"),
        ({"resourceType": "CapabilityStatement", "fhirVersion": "4.0.1"}, "not list Condition"),
    ],
)
def test_a_fhir_server_that_may_do(tmp_path, reply, said):
    with MockFhir() as server:
        server.replies["metadata"] = reply
        status, output = doctor(Service(tmp_path, [server.base]))
    assert (status, said in output) == (0, True)


def test_a_missing_key_file(tmp_path):
    service = Service(tmp_path)
    (tmp_path / "keys.json").unlink()
    assert "keys.json" in failure(service)


def test_a_file_that_is_no_store(tmp_path):
    (tmp_path / "delirium.db").write_text("system,code,concept\n" * 9)
    assert "not a database" in failure(Service(tmp_path))


@pytest.mark.parametrize("url", ["u:Confidential@{}/db", "u@{}/db?password=Confidential"])
def test_postgresql_is_down_and_its_password_is_not_shown(tmp_path, url):
    service = Service(tmp_path, store="postgresql://" + url.format(f"127.0.0.1:{free_port()}"))
    assert "see that the server runs" in failure(service)
    assert "Confidential" not in doctor(service)[1]


@pytest.mark.parametrize("store", ["delirium.db", "sqlite://", "sqlite:///:memory:", "mysql://h/d"])
def test_a_store_that_is_neither_kind(tmp_path, store):
    status, output = doctor(Service(tmp_path, store=store))
    assert (status, "write sqlite:///FILE" in output) == (2, True)
