"""The census from a real server's export and searches is the one from the same files."""

import json

import pytest
from click.testing import CliRunner

from cds_service.cli import main
from tests.servers.uploads import RUN, Uploads
from tests.support.batches import ward, write_export
from tests.support.charts import ago
from tests.support.models import daily_model, install

SETTINGS = """
timezone = "UTC"
models_dir = "."
models = ["surge-ahead", "daily"]
[[clients]]
issuer = "https://ehr.example.org"
jwks_url = "https://ehr.example.org/keys"
"""
REMOTE = '[clients.census.remote]\nserver = "{}"\nwait_minutes = 3\n{}'
PREFIX = f"c{RUN[:8]}-"
WARD = ward(12, PREFIX)


@pytest.fixture(scope="module")
def uploaded(fhir):
    ids = [r["id"] for r in WARD if r["resourceType"] == "Patient"]
    group = {"resourceType": "Group", "id": f"{PREFIX}group", "type": "person", "actual": True}
    group["member"] = [{"entity": {"reference": f"Patient/{key}"}} for key in ids]
    with Uploads(fhir) as uploads:
        yield uploads.put([*WARD, group])


def census(folder, settings, *paths):
    (folder / "config.toml").write_text(SETTINGS + settings)
    options = "--config", folder / "config.toml", "--json", "--at", ago(hours=1)
    result = CliRunner().invoke(main, [*map(str, ["census", *paths, *options])])
    assert result.exit_code == 0, result.stderr
    lines = map(json.loads, result.stdout.splitlines())
    return {line["patient"]: line for line in lines if line["patient"].startswith(PREFIX)}


@pytest.mark.parametrize("read", ["search", "export"])
@pytest.mark.usefixtures("own_server", "uploaded")
def test_the_census_is_the_same_as_from_files(fhir_server, tmp_path, read):
    install(tmp_path, daily_model())
    expected = census(tmp_path, "", write_export(tmp_path / "files", WARD))
    assert sorted(expected) == sorted(f"{PREFIX}{n}" for n in range(0, 12, 2))
    assert all(line["models"] and line["census"]["ward"] for line in expected.values())
    assert census(tmp_path, REMOTE.format(fhir_server, f'read = "{read}"')) == expected


@pytest.mark.usefixtures("own_server", "uploaded")
def test_a_groups_export_has_no_medications_so_its_drugs_are_unknown(fhir_server, tmp_path):
    lacking = ["Medication", "Location"]
    files = write_export(tmp_path / "files", [r for r in WARD if r["resourceType"] not in lacking])
    source = f'read = "export"\ngroup = "{PREFIX}group"\nmissing_types = {lacking}'
    found = census(tmp_path, REMOTE.format(fhir_server, source))
    assert found == census(tmp_path, "", files)
    drugs = found[f"{PREFIX}0"]["features"]
    assert drugs["benzodiazepine"]["value"] is None
    assert "lorazepam.doses_24h" not in drugs
