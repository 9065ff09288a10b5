"""The example configuration in deploy/ stays true."""

import re

from cds_service import config
from cds_service.assess import Assessor
from tests.support.needs import ROOT

EXAMPLE = ROOT / "deploy/config.example.toml"


def test_it_loads_as_it_is():
    settings = config.load(EXAMPLE)
    assert [client.issuer for client in settings.clients] == ["https://ehr.example.org"]
    assert set(settings.models) <= Assessor(settings).models.keys()


def test_it_loads_with_every_setting_switched_on(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(re.sub(r"(?m)^#(?=\S)", "", EXAMPLE.read_text()))
    (tmp_path / "site.csv").write_text("system,code,concept\nurn:example:local,D1,dementia\n")
    (tmp_path / "rxnorm.csv").write_text("system,code,ingredients,form,name\n")
    for folder in ("models", "tables"):
        (tmp_path / folder).mkdir()
    settings = Assessor(config.load(path)).config
    assert settings.mappings == (str(tmp_path / "site.csv"),)
    assert settings.windows == {"albumin": 30}
    assert settings.clients[0].audiences == ("delirium-cds",)
