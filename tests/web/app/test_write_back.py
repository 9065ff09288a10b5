"""Writing answers and the result to the EHR."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from fhir.resources.R4B.observation import Observation
from fhir.resources.R4B.riskassessment import RiskAssessment
from werkzeug.wrappers import Response

from cds_service.advice.questions import CANNOT_ASSESS
from cds_service.web.demo.records import PRACTITIONER
from tests.servers.fhir_client import reference
from tests.servers.uploads import fixture_chart
from tests.support import charts as c
from tests.support.ehr import result_of
from tests.web.app.clinic import FIT, FRAIL, routine

EVERY_KIND = FRAIL | {"recent_fall": "0", "creatinine_clearance": "41.5"}
EVERY_KIND |= {"moca_fluency": CANNOT_ASSESS}


def statuses(clinic, kind="Observation"):
    return sorted(resource["status"] for resource in clinic.ehr.written(kind))


def test_the_real_server_takes_it_once_and_it_reads_back_the_same(
    clinic, own_server, fhir, upload, service
):
    chart = fixture_chart("ada-example")
    patient = chart[0]["id"]
    subject = {"reference": f"Patient/{patient}"}
    upload([PRACTITIONER, *chart, c.order(c.HIP, id=f"{patient}-hip", subject=subject)])

    def to_the_real_server(request):
        path = request.full_path.removeprefix("/fhir")
        if not request.path.startswith("/fhir") or "well-known" in path:
            return None
        names = "Accept", "Cache-Control", "Content-Type", "If-None-Exist"
        headers = {name: value for name, value in request.headers if name in names}
        reply = requests.request(
            request.method, fhir.base + path, data=request.data, headers=headers, timeout=60
        )
        return Response(
            reply.content, reply.status_code, {"Location": reply.headers.get("Location", "")}
        )

    def held():
        code = "code=urn:delirium-cds:feature|"
        searches = f"Observation?patient={patient}&{code}", f"RiskAssessment?patient={patient}"
        return [fhir.search(search) for search in searches]

    def card_from_the_server_alone():
        (card,) = service.call(patient, fhir=fhir)
        return card

    clinic.ehr.intercept = to_the_real_server
    visit = clinic.visit(patient=patient)
    try:
        assert visit.do("write", **EVERY_KIND).said.endswith("Written to the chart.")
        observations, [assessment] = first = held()
        assert len(observations) == len(EVERY_KIND)
        assert {b["reference"] for b in assessment["basis"]} == {*map(reference, observations)}
        assert visit.do("write", **EVERY_KIND).said == "The chart is up to date."
        assert held() == first

        # This service has another store, and so knows only what the server holds.
        card = card_from_the_server_alone()
        ours = clinic.risk(prefetch=None, context={"patientId": patient})
        assert result_of(card) == result_of(ours) and card["summary"] == visit.text("headline")
        figure = assessment["prediction"][0]["probabilityDecimal"]
        assert f"about {figure:g}%" in card["summary"]

        assert visit.take_back("frailty").do("write").said.endswith("Written to the chart.")
        assert "frailty" in result_of(card_from_the_server_alone())["ask"]
        assert [found["status"] for found in held()[1]] == ["amended"]
    finally:
        if written := [reference(found) for kind in held() for found in kind]:
            fhir.delete_all(written)


@pytest.mark.parametrize(
    ("chart", "typed", "members", "level"),
    [
        (routine(), EVERY_KIND, {"probabilityDecimal"}, "high"),
        (routine(), {"frailty": "3"}, {"probabilityRange"}, None),
        (routine(c.condition(c.PARKINSON)), FIT, set(), "high"),
        (routine(c.condition(c.PARKINSON)), FRAIL, set(), "high"),
        (routine(c.procedure("x", performedPeriod=7), *c.fit()), FIT, set(), None),
        (routine(age=66), FIT, set(), None),
        (routine(), {"delirium_now": "1"}, set(), None),
    ],
    ids=["settled", "open", "grave", "grave and high", "unread", "no model", "delirious"],
)
def test_it_is_valid_and_says_no_more_than_the_card(clinic, chart, typed, members, level):
    clinic.ehr.chart = chart
    clinic.visit().do("write", **typed)
    observations = [Observation.model_validate(o) for o in clinic.ehr.written("Observation")]
    assert [o.performer[0].reference for o in observations] == ["Practitioner/demo"] * len(typed)
    (written,) = clinic.ehr.written("RiskAssessment")
    RiskAssessment.model_validate(written)
    (prediction,) = written.get("prediction", [{}])
    assert {name for name in prediction if name.startswith("probability")} == members
    assert prediction.get("qualitativeRisk", {"coding": [{}]})["coding"][0].get("code") == level
    if "probabilityRange" in members:
        assert not re.search(r"about \d", str(written))


@pytest.mark.parametrize("options", [{"writes": False}, {"app": {"write": False}}])
def test_without_the_scope_nothing_is_offered_or_sent(open_clinic, options):
    clinic = open_clinic(**options)
    visit = clinic.visit()
    assert not visit.text("write")
    assert "does not grant" in visit.do("write", **FRAIL).said
    assert not [path for method, path in clinic.ehr.seen if method != "GET" and "fhir" in path]


@pytest.mark.parametrize("status", [401, 403, 422, 500, 307])
def test_a_refused_write_loses_nothing_and_can_be_tried_again(clinic, status):
    visit = clinic.visit()
    refusal = Response("secret detail", status, {"Location": f"{clinic.ehr.url}/elsewhere"})
    clinic.ehr.intercept = lambda request: refusal if request.method == "POST" else None
    said = visit.do("write", **FRAIL).said
    assert "Not written to the chart" in said and f"answered {status}" in said
    assert "secret" not in said and ("POST", "/elsewhere") not in clinic.ehr.seen
    assert result_of(clinic.risk())["band"] == "high"
    clinic.ehr.intercept = lambda request: None
    assert visit.do("write").said == "Written to the chart."
    assert statuses(clinic) == ["final"] * len(FRAIL)


def test_no_duplicate_where_the_server_ignores_the_condition_and_a_reply_is_lost(
    open_clinic, store
):
    clinic = open_clinic(store=store)
    visit = clinic.visit()

    def unconditional(request):
        request.environ.pop("HTTP_IF_NONE_EXIST", None)
        if request.method == "POST" and not clinic.ehr.written("Observation"):
            Response.from_app(clinic.ehr.app, request.environ, buffered=True)
            return Response(status=504)
        return None

    clinic.ehr.intercept = unconditional
    assert "answered 504" in visit.do("write", **FRAIL).said
    with ThreadPoolExecutor(4) as pool:
        assert all(reply.ok for reply in pool.map(visit.post, ["write"] * 4))
    assert statuses(clinic) == ["final"] * len(FRAIL)
    assert len(clinic.ehr.written("RiskAssessment")) == 1


def test_an_answer_that_is_taken_back_stops_counting_while_its_copy_stays(clinic):
    before = result_of(clinic.risk())
    visit = clinic.visit().do("write", frailty="8")
    assert "out of date" in visit.take_back("frailty").do("save").said
    assert statuses(clinic) == ["final"]
    assert result_of(clinic.risk()) == before
    assert "Unknown" in clinic.visit().text("row-frailty")
    visit.do("write")
    assert statuses(clinic) == ["entered-in-error"]


def test_a_correction_strikes_out_the_copy(clinic):
    clinic.visit().do("write", frailty="8").do("write", frailty="3")
    values = {o["status"]: o["valueInteger"] for o in clinic.ehr.written("Observation")}
    assert values == {"entered-in-error": 8, "final": 3}


def test_a_copy_struck_out_in_the_ehr_takes_the_answer_back(clinic):
    clinic.visit().do("write", frailty="8")
    clinic.ehr.written("Observation")[0]["status"] = "entered-in-error"
    assert "frailty" in result_of(clinic.risk())["ask"]
    assert "8 of 9" in clinic.visit().do("write", frailty="8").text("row-frailty")
    assert statuses(clinic) == ["entered-in-error", "final"]
