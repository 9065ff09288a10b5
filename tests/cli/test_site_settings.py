import pytest

from cds_service.shipped import MAPPINGS
from tests.support.charts import (
    HIP,
    ahead,
    appointment,
    bundle,
    coded,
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
        (TABLE.replace("95", "soon"), "site.csv, row 3: minutes"),
        (TABLE.replace("OP7", ""), "row 3: the code is empty"),
        (TABLE.replace("OP7", "1.23921E+15"), "row 3: a spreadsheet has turned the code into"),
        (TABLE.replace("OP7", "May-88"), "row 3: a spreadsheet has turned the code into"),
        (TABLE + f"{LOCAL},ASA1,frailty,", "row 7: the same code has the concept 'asa_class' in"),
        (TABLE.replace("asa_class,", "asa_class,60"), "row 2: minutes are for an operation"),
        ("system,code,concept,value\n,severe,asa_class,7", "row 2: the value must be 1 to 5"),
        (
            "system,code,concept,unit\nurn:x,1,weight,stone",
            "row 2: 'stone' is not a unit of weight",
        ),
        (TABLE.replace("concept", "meaning"), "no header row"),
        (TABLE.replace("OP7", "Hüfte").encode("cp1252"), "save it as CSV UTF-8"),
        (TABLE.replace("OP7", '"290,4"'), "row 3: a spreadsheet has turned the code into"),
        (
            "system,code,concept,kind\nurn:x,2,delirium_screen,answer",
            "row 2: an answer needs a value",
        ),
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
        ('mappings = ["C:\\Users\\site.csv"]', "forward slashes"),
        ('[code_systems]\nmappings = ["site.csv"]', "move mappings above"),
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


ANSWERS = f"""system;code;concept;value;unit;minutes
{LOCAL};42;delirium_screen
urn:example:answers;2;delirium_screen;positive
;Auffällig;delirium_screen;yes
;9;delirium_screen;cannot assess
{LOCAL};W;weight;;lb
{LOCAL};X;ignore
http://www.ama-assn.org/go/cpt;27130;hip_replacement;;;92,5
"""
SCREEN = LOCAL, "0042"


@pytest.mark.parametrize(
    ("records", "name", "expected"),
    [
        ([observation(SCREEN, ("urn:example:answers", "2"))], "delirium_now", True),
        ([observation(SCREEN, "auffällig")], "delirium_now", True),
        ([observation(SCREEN, "Negative")], "delirium_now", False),
        ([observation(SCREEN, 9)], "delirium_now", None),
        (
            [observation((LOCAL, "W"), 178.574), observation("Body height", 180, "cm")],
            "bmi",
            pytest.approx(25, 1e-4),
        ),
        ([condition((LOCAL, "X", "Dementia clinic"))], "dementia", False),
        ([order(("urn:oid:2.16.840.1.113883.6.12", "27130"))], "surgery_minutes", 92.5),
    ],
)
def test_answers_units_and_lost_zeros(assess, write, records, name, expected):
    write("site.csv", ANSWERS)
    (found,) = assess(
        write("chart.json", bundle(patient(), *records)), "--config", write("site.toml", CONFIG)
    )
    assert found["features"][name]["value"] == expected


def test_a_site_maps_its_own_category_to_operation(assess, write):
    write("site.csv", f"system,code,concept\n{LOCAL},OR,operation")
    chart = write("chart.json", bundle(patient(), order("Quux", category=[coded(LOCAL, "OR")])))
    assert assess(chart)[0]["operation"] is None
    assert assess(chart, "--config", write("site.toml", CONFIG))[0]["operation"]["kind"] is None


def test_a_site_maps_its_own_appointment_type_to_operation(assess, write):
    write("site.csv", f"system,code,concept\n{LOCAL},OR,operation")
    booked = appointment("Quux", start=ahead(2), appointmentType=coded(LOCAL, "OR"))
    (found,) = assess(
        write("chart.json", bundle(patient(), booked)), "--config", write("site.toml", CONFIG)
    )
    assert found["operation"]["evidence"] == [f"Appointment/{booked['id']}"]
