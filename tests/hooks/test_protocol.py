import copy
import json
import random
import re

import pytest

from cds_service.assess import Assessor
from cds_service.hooks.logs import JsonLines
from tests.support import charts as c
from tests.support.card_rules import check_response
from tests.support.ehr import KEYS, Ehr, hook_request

PATIENT = c.patient(name=[{"family": "Confidential"}])


def signing():
    chart = [
        c.condition(c.PARKINSON, onsetDateTime=c.ago(900)),
        c.condition(c.DELIRIUM, "resolved", abatementDateTime=c.ago(300)),
        c.drug(
            "Metformin",
            dispenseRequest={
                "expectedSupplyDuration": {"value": 90, "code": "d"},
                "numberOfRepeatsAllowed": 1,
            },
        ),
        c.statement("Diazepam", effectivePeriod={"start": c.ago(50)}),
        c.observation(c.CREATININE, 90, "umol/L"),
        c.observation(c.WEIGHT, "70 kg"),
        c.observation(c.CAM, True, when=c.ago(40)),
        c.stated("frailty", 5),
        c.appointment(c.HIP, start=c.ahead(3), minutesDuration=90),
        c.procedure("Colectomy", performedPeriod={"start": c.ago(90), "end": c.ago(89.9)}),
        c.admission(c.ago(1)),
    ]
    drafts = [c.draft_order(c.HIP, occurrenceDateTime=c.ahead(3)), c.draft_drug("Haloperidol")]
    return copy.deepcopy(hook_request(PATIENT, *chart, signing=drafts))


def test_discovery_lists_both_services_with_templates_that_any_client_can_fill(ehr):
    services = ehr.discover().json["services"]
    assert {s["id"]: s["hook"] for s in services} == {
        "delirium-patient-view": "patient-view",
        "delirium-order-sign": "order-sign",
    }
    for service in services:
        assert set(service["prefetch"]) == {"patient", *KEYS.values()}
        for template in service["prefetch"].values():
            assert re.findall("{{(.*?)}}", template) == ["context.patientId"]
            assert set(re.findall(r"[?&](\w+)=", template)) <= {"patient", "code", "_count"}
        for code in ("http://loinc.org|2160-0", "urn:delirium-cds:feature|moca_memory"):
            assert code in service["prefetch"]["observations"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (lambda r: r.pop("context"), "context"),
        (lambda r: r.pop("hookInstance"), "hookInstance"),
        (lambda r: r.update(hook="patient-view"), "hook"),
        (lambda r: r.update(prefetch=[PATIENT]), "prefetch"),
        (lambda r: r.update(fhirServer=7), "fhirServer"),
        (lambda r: r.update(fhirAuthorization={"access_token": "Confidential"}), "fhirServer"),
        (lambda r: r.update(fhirAuthorization={"access_token": "Confidential\n"}), "access_token"),
        (lambda r: r["context"].pop("patientId"), "patientId"),
        (lambda r: r["context"].update(patientId=["Confidential"]), "patientId"),
        (lambda r: r["context"].pop("draftOrders"), "draftOrders"),
        (lambda r: r["context"].update(draftOrders="Confidential"), "draftOrders"),
        (
            lambda r: r["context"]["draftOrders"]["entry"][0]["resource"].update(
                subject={"reference": "Patient/p2"}
            ),
            "draftOrders",
        ),
        (lambda r: r["prefetch"]["patient"].update(id="p2"), "patientId"),
    ],
)
def test_a_malformed_request_names_the_field_and_echoes_nothing(ehr, change, field):
    request = signing()
    change(request)
    response = ehr.post(request, "order-sign")
    assert response.status_code == 400
    assert field in response.json["issue"][0]["diagnostics"]
    assert "Confidential" not in response.text


@pytest.mark.parametrize(
    "body", [b"", b"<xml/>", b"[]", b'{"hook": "\xff"}', b'{"x":' + b"[" * 100_000]
)
def test_a_body_that_is_no_request(ehr, body):
    assert ehr.post(body, "order-sign").status_code == 400


def test_a_body_past_the_limit_is_refused(ehr):
    assert ehr.post(b" " * (128 * 2**20 + 1), "order-sign").status_code == 413


@pytest.mark.parametrize("prefetch", [None, {}, {"patient": None}, {"patient": c.outcome()}])
def test_without_the_patient_or_a_server_the_answer_is_412(ehr, prefetch):
    response = ehr.post(signing() | {"prefetch": prefetch})
    assert response.status_code == 412
    assert "Patient is missing" in response.text


def test_an_unknown_service_is_404(ehr):
    assert ehr.post(signing(), "order-select").status_code == 404


def test_extensions_and_a_missing_user_change_nothing(ehr):
    request = signing()
    expected = [card["detail"] for card in ehr.cards(request).values()]
    del request["context"]["userId"]
    request["extension"] = {"com.example.trigger": "23"}
    assert [card["detail"] for card in ehr.cards(request).values()] == expected


def test_an_error_inside_is_a_500_and_leaks_nothing(ehr, monkeypatch, caplog):
    monkeypatch.setattr(Assessor, "assess", lambda *_, **__: int(PATIENT["name"][0]["family"]))
    response = ehr.post(signing())
    assert response.status_code == 500
    assert "cards" not in response.json
    logged = "".join(map(JsonLines().format, caplog.records))
    assert "ValueError" in logged
    assert "Confidential" not in response.text + logged


def test_cors_is_for_configured_origins_only(tmp_path, ehr):
    allowing = Ehr(tmp_path, cors_origins=("https://ehr.example.org",)).http
    path, origin = "/cds-services/delirium-order-sign", {"Origin": "https://ehr.example.org"}
    preflight, refusal = allowing.options(path, headers=origin), allowing.post(path, headers=origin)
    assert (preflight.status_code, refusal.status_code) == (200, 401)
    assert "X-Medplum" in preflight.headers["Access-Control-Allow-Headers"]
    assert refusal.headers["Access-Control-Allow-Origin"] == origin["Origin"]
    for other in (
        allowing.options(path, headers={"Origin": "https://example.net"}),
        ehr.http.options(path, headers=origin),
    ):
        assert "Access-Control-Allow-Origin" not in other.headers


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


ODD = [
    None,
    "",
    "x",
    "NaN",
    "inf",
    0,
    -1,
    1e308,
    10**30,
    True,
    [],
    {},
    [None],
    [[]],
    "0001-01-01",
    "9999-12-31T23:59:59-12:00",
    "0000",
    "2020-13",
]


@pytest.mark.parametrize("seed", range(20))
def test_no_mutation_of_a_request_gives_a_500_or_a_broken_card(ehr, seed):
    rng = random.Random(seed)
    for _ in range(40):
        request = signing()
        for holder, key in rng.sample(list(places(request)), 4):
            holder[key] = rng.choice(ODD)
        response = ehr.post(json.dumps(request).encode(), "order-sign")
        assert response.status_code in (200, 400, 412)
        if response.status_code == 200:
            check_response(response.json)
