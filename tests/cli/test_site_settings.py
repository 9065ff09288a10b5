import pytest

from cds_service.shipped import MAPPINGS
from tests.support.charts import (
    HIP,
    bundle,
    condition,
    drug,
    hypertension,
    observation,
    order,
    patient,
)
from tests.support.ehr import Ehr

LOCAL = "urn:example:local"
TABLE = f"""system,code,concept,minutes
{LOCAL},ASA1,asa_class,
{LOCAL},OP7,hip_replacement,95
{LOCAL},DX2,parkinsonism,
{LOCAL},RX3,lorazepam,
urn:example:Orders,CARE-1,order:multicomponent_care,
"""
CHART = bundle(
    patient(),
    observation((LOCAL, "ASA1"), "III"),
    order((LOCAL, "OP7")),
    condition((LOCAL, "DX2")),
    drug((LOCAL, "RX3")),
    condition(("urn:example:icd", "F0390")),
)
CONFIG = """mappings = ["site.csv"]
models = ["surge-ahead", "knee"]
[code_systems]
"urn:example:icd" = "http://hl7.org/fhir/sid/icd-10-cm"
"""


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        "\ufeffOur codes;;;\r\n;;;\r\n"
        + TABLE.replace(",", " ; ").replace("\n", "\r\n\r\n").replace("concept", "Concept"),
    ],
)
def test_a_sites_own_codes(assess, write, table):
    write("site.csv", table)
    (found,) = assess(write("chart.json", CHART), "--config", write("site.toml", CONFIG))
    expected = {
        "asa_class": 3,
        "surgery_minutes": 95,
        "parkinsonism": True,
        "benzodiazepine": True,
        "dementia": True,
    }
    assert {name: found["features"][name]["value"] for name in expected} == expected
    assert found["not_applied"] == {"knee": "not installed"}
    offered = found["cards"][0]["suggestions"][0]["actions"][0]["resource"]
    assert offered["code"]["coding"][0] == {"system": "urn:example:Orders", "code": "CARE-1"}


def test_a_sites_observation_codes_are_prefetched(write, tmp_path):
    ehr = Ehr(tmp_path, mappings=(str(write("site.csv", TABLE)),))
    assert f"{LOCAL}|ASA1" in ehr.discover().json["services"][0]["prefetch"]["observations"]


def test_a_site_can_change_a_rule_and_a_window(assess, write):
    chart = write(
        "chart.json", bundle(patient(57), hypertension(), order(HIP), observation("ASA class", 2))
    )
    rules = (MAPPINGS / "risk-factors.csv").read_text()
    write("risk-factors.csv", rules.replace("older,age,65", "older,age,55"))
    (before,) = assess(chart)
    (after,) = assess(
        chart, "--config", write("site.toml", 'tables_dir = "."\n[windows]\nasa_class = 0.01')
    )
    assert (len(before["cards"]), before["features"]["asa_class"]["value"]) == (0, 2)
    assert (len(after["cards"]), after["features"]["asa_class"]["value"]) == (1, None)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            TABLE.replace("asa_class", "asa_clas"),
            "site.csv, row 2: unknown concept 'asa_clas'; did you mean 'asa_class'?",
        ),
        (TABLE.replace("95", "1,5").replace("1,5", "soon"), "site.csv, row 3: minutes"),
        (TABLE.replace("OP7", ""), "row 3: a row needs both"),
        (TABLE.replace("concept", "meaning"), "no header row"),
        (TABLE.replace("OP7", "Hüfte").encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_a_bad_site_table_is_named(run, write, table, message):
    write("site.csv", table)
    result = run("models", "list", "--config", write("site.toml", CONFIG))
    assert result.exit_code == 2
    assert message in result.stderr


CLIENT = '[[clients]]\nissuer = "ehr"\njwks_file = "keys.json"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timezone = ", "line 1"),
        ('time_zone = "UTC"', "time_zone"),
        ('timezone = "Berlin"', "unknown timezone"),
        ('models = ["surge_ahead"]', "did you mean 'surge-ahead'"),
        ('mappings = ["gone.csv"]', "gone.csv"),
        ("[windows]\nfrailty = 0", "windows"),
        ('[code_systems]\n"urn:x" = "ICD"', "not a standard system"),
        ('[[clients]]\nissuer = "ehr"', "jwks_file and jwks_url"),
        (CLIENT + 'fhir_servers = ["http://ehr.example.org/fhir"]', "plain_http_hosts"),
        (CLIENT * 2, "same issuer"),
        (CLIENT, "public_url"),
    ],
)
def test_a_bad_configuration_stops_serve(run, write, text, message):
    result = run("serve", "--config", write("site.toml", text + "\n"))
    assert result.exit_code == 2
    assert message in result.stderr
