"""Who gets a session, and what a session may do."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import jwt
import pytest
import requests
from cryptography.hazmat.primitives.asymmetric import rsa
from msgspec.structs import replace
from sqlalchemy import select
from werkzeug.wrappers import Response

from cds_service import config
from cds_service.config import App
from cds_service.errors import BadInput
from cds_service.sources.smart import AuthServer, allows
from cds_service.sources.transfer import Unreadable
from cds_service.store.migrate import migrate
from cds_service.store.retention import purge
from cds_service.store.schema import metadata, sessions
from cds_service.web.app.routes import MOST_SIGNING_IN
from tests.servers.processes import wait_until
from tests.support import charts as c
from tests.support.ehr import result_of
from tests.web.app.clinic import FRAIL, routine


def stored(clinic, table):
    migrate(engine := clinic.service.keeper.database.engine)
    with engine.connect() as connection:
        return connection.execute(select(table)).all()


def serve(clinic, **by_path_ending):
    def intercept(request):
        for ending, body in by_path_ending.items():
            if request.path.endswith(ending):
                return (
                    Response(status=body) if isinstance(body, int) else Response(json.dumps(body))
                )
        return None

    clinic.ehr.intercept = intercept


@pytest.mark.parametrize("secret", [None, "s3cret: +/&ü"])
@pytest.mark.parametrize("version", [1, 2])
def test_each_kind_of_client_and_scope_can_read_and_write(
    open_clinic, monkeypatch, secret, version
):
    monkeypatch.setenv("APP_SECRET", secret or "")
    app = {"secret_env": "APP_SECRET"} if secret else {}
    clinic = open_clinic(app=app, secret=secret, scope_versions=(version,))
    visit = clinic.visit()
    assert "Pat Fictional" in visit.text() and "Demo Clinician" in visit.text()
    assert "could not be read" not in visit.text().lower()
    assert "Written to the chart" in visit.do("write", frailty="4").said


def test_a_missing_secret_stops_the_start(open_clinic):
    with pytest.raises(BadInput, match="NO_SUCH_SECRET, which is not set"):
        open_clinic(app={"secret_env": "NO_SUCH_SECRET"})


def test_a_server_of_smart_1_is_found_through_its_capabilities(open_clinic):
    clinic = open_clinic(scope_versions=(1,))
    issuer = clinic.ehr.auth.issuer
    uris = [{"url": name, "valueUri": f"{issuer}/{name}"} for name in ("authorize", "token")]
    url = "http://fhir-registry.smarthealthit.org/StructureDefinition/oauth-uris"
    capabilities = {"rest": [{"security": {"extension": [{"url": url, "extension": uris}]}}]}
    serve(clinic, **{"smart-configuration": 404, "metadata": capabilities})
    assert "%" in clinic.visit().text("headline")


def test_cards_link_to_the_app_only_where_it_can_be_used(open_clinic):
    def kinds(card):
        return [link["type"] for link in card.get("links", ())]

    clinic = open_clinic()
    card = clinic.risk()
    assert [link["url"].removeprefix(clinic.url) for link in card["links"]] == [
        "/app/launch",
        "/models/surge-ahead",
    ]
    assert kinds(card) == kinds(clinic.risk(fhirServer=None)) == ["smart", "absolute"]
    assert kinds(clinic.risk(fhirServer=f"{clinic.ehr.url}/unlisted")) == ["absolute"]
    assert kinds(clinic.risk(claims={"tenant": "not-configured"})) == ["absolute"]
    clinic.ehr.chart = routine(age=66)
    assert kinds(clinic.risk()) == ["smart"]
    without = open_clinic(clients=lambda client: (replace(client, app=None),))
    assert kinds(without.risk()) == ["absolute"]
    assert requests.get(without.launch_url(), timeout=60).status_code == 404


def test_an_unlisted_server_is_not_called(clinic):
    query = urlencode({"iss": f"{clinic.ehr.url}/other", "launch": "x"})
    reply = requests.get(f"{clinic.url}/app/launch?{query}", timeout=60)
    assert (reply.status_code, clinic.ehr.seen) == (403, [])
    held = clinic.authorise()
    del clinic.ehr.seen[:]
    assert clinic.finish(held | {"iss": f"{clinic.ehr.url}/other"}).status_code == 403
    assert clinic.ehr.seen == []


@pytest.mark.parametrize("url", ["javascript:alert(1)", "ftp://127.0.0.1/authorize"])
def test_the_browser_is_sent_only_to_a_web_address(clinic, url):
    settings = clinic.ehr.auth.configuration() | {"authorization_endpoint": url}
    serve(clinic, **{"smart-configuration": settings})
    reply = requests.get(clinic.launch_url(), timeout=60)
    assert reply.status_code == 502 and "not https" in reply.text


def test_a_server_on_https_may_name_no_plain_address():
    server = AuthServer("https://ehr.example.org/fhir", (), 0)
    with pytest.raises(Unreadable, match="not https"):
        server._check("http://127.0.0.1/token")


def test_a_forged_state_or_anothers_code_gives_no_session(clinic):
    mine, theirs = clinic.authorise(), clinic.authorise()
    for forged in ({"state": "forged"}, {"state": theirs["state"]}, {"seed": "guessed"}):
        assert "not started here" in clinic.finish(mine | forged).text
    assert clinic.finish(mine | {"code": theirs["code"]}).status_code == 403
    assert clinic.finish({}).status_code == 403
    assert stored(clinic, sessions) == []
    assert [clinic.finish(mine).status_code for _ in range(2)] == [200, 403]


@pytest.mark.parametrize(
    ("user", "status"),
    [("PractitionerRole/r1", 200), ("Patient/p1", 403), ("RelatedPerson/x", 403), ("", 403)],
)
def test_only_practitioners_get_in(clinic, user, status):
    assert clinic.finish(clinic.authorise(user=user)).status_code == status


@pytest.mark.parametrize(
    "fault", [{"aud": "other"}, {"iss": "other"}, {"exp": 1}, {"nonce": "other"}, "key", "none"]
)
def test_a_bad_id_token_is_refused(clinic, monkeypatch, fault):
    auth, genuine = clinic.ehr.auth, clinic.ehr.auth._id_token

    def faulty(code):
        claims = jwt.decode(genuine(code), options={"verify_signature": False})
        if fault == "none":
            return jwt.encode(claims, None, "none")
        if fault == "key":
            return jwt.encode(claims, rsa.generate_private_key(65537, 2048), "RS256")
        return jwt.encode(claims | fault, auth._key, "RS256")

    monkeypatch.setattr(auth, "_id_token", faulty)
    reply = clinic.finish(clinic.authorise())
    assert reply.status_code == 403 and "id_token" in reply.text


def test_another_patient_is_refused(clinic):
    clinic.ehr.chart.append(c.patient(id="p2"))
    reply = clinic.finish(clinic.authorise(clinic.risk(), patient="p2"))
    assert reply.status_code == 403 and "card is for another patient" in reply.text
    assert clinic.visit().post("save", patient="p2", typed=FRAIL).status_code == 403
    assert stored(clinic, metadata.tables["answers"]) == []


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer guessed"}, 401),
    ],
)
def test_a_post_from_elsewhere_is_refused(clinic, headers, status):
    assert clinic.visit().post("save", headers, typed={"frailty": "4"}).status_code == status
    assert stored(clinic, metadata.tables["answers"]) == []


@pytest.mark.parametrize("form", [{"typed": {"shoe_size": "9"}}, {"typed": 1}, {"shown": ["x"]}])
def test_a_request_that_the_page_would_not_make_is_refused(clinic, form):
    assert clinic.visit().post("view", **form).status_code == 400


def test_a_session_ends(open_clinic, store, monkeypatch):
    clinic = open_clinic(store=store)
    closed, left = clinic.visit(), clinic.visit()
    assert [closed.post(action).status_code for action in ("end", "view")] == [200, 401]
    assert left.post("view").status_code == 200
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert "This session has ended" in left.post("view").text
    purge(clinic.service.keeper.database, 365, later)
    assert stored(clinic, sessions) == []


def test_the_token_reaches_no_page_log_or_table(clinic, caplog, capfd):
    caplog.set_level("INFO", "cds_service")
    tokens = set()
    clinic.ehr.intercept = lambda request: tokens.add(request.headers.get("Authorization", " "))
    session = clinic.finish(clinic.authorise()).text
    visit = clinic.visit().do("write", **FRAIL)
    tokens = {token.split(" ")[1] for token in tokens} - {""}
    held = repr([stored(clinic, table) for table in metadata.sorted_tables])
    log = " ".join(repr(vars(r)) for r in caplog.records if r.name.startswith("cds_service"))
    log += capfd.readouterr().err
    assert len(tokens) == 2 and '"route":"app"' in log
    assert not any(token in session + visit.html + held + log for token in tokens)
    assert not any(text in held + log for text in (visit.secret, "Fictional", "Ramipril"))


def test_tenants_on_one_server_keep_their_patients_apart(open_clinic):
    def tenants(client):
        other = replace(client, tenant="south", app=App("south-app"))
        return replace(client, tenant="north"), other

    clinic = open_clinic(clients=tenants)
    assert requests.get(clinic.launch_url(), timeout=60).status_code == 403
    north, south = {"tenant": "north"}, {"tenant": "south"}
    clinic.visit(clinic.risk(claims=north)).do("save", **FRAIL)
    assert result_of(clinic.risk(claims=north))["band"] == "high"
    card = clinic.risk(claims=south)
    assert result_of(card)["band"] == "undetermined"
    card["links"][0]["url"] = clinic.risk(claims=north)["links"][0]["url"]
    assert clinic.finish(clinic.authorise(card)).status_code == 403


def test_launches_store_nothing_and_hold_few_threads(clinic):
    release, extra = threading.Event(), 4
    clinic.ehr.intercept = lambda request: release.wait(20) and None
    with ThreadPoolExecutor(MOST_SIGNING_IN + extra) as pool:
        launches = [
            pool.submit(requests.get, clinic.launch_url(), timeout=60)
            for _ in range(MOST_SIGNING_IN + extra)
        ]
        wait_until(lambda: sum(launch.done() for launch in launches) == extra)
        release.set()
    statuses = sorted(launch.result().status_code for launch in launches)
    assert statuses == [200] * MOST_SIGNING_IN + [503] * extra
    assert not any(stored(clinic, table) for table in metadata.sorted_tables)


def test_pages_carry_the_security_headers_and_hooks_keep_their_errors(open_clinic):
    clinic = open_clinic(app={"frame_origins": ("https://ehr.example.org",)})
    for reply in (requests.get(clinic.launch_url(), timeout=60), clinic.visit().post("view")):
        policy = reply.headers["Content-Security-Policy"]
        assert "unsafe" not in policy and policy.endswith("ancestors https://ehr.example.org")
        assert reply.headers["Cache-Control"] == "no-store"
        assert reply.headers["Referrer-Policy"] == "no-referrer"
    assert "no such page" in requests.get(f"{clinic.url}/app/x", timeout=60).text
    assert requests.get(f"{clinic.url}/x", timeout=60).json()["resourceType"] == "OperationOutcome"


def test_a_list_that_is_granted_in_part_supports_no_no(clinic, monkeypatch):
    give = clinic.ehr.auth.grants.give

    def narrowed(*arguments):
        answer = give(*arguments)
        part = "Condition.rs?category=encounter-diagnosis"
        return answer | {"scope": answer["scope"].replace("Condition.rs", part)}

    monkeypatch.setattr(clinic.ehr.auth.grants, "give", narrowed)
    visit = clinic.visit()
    assert "the problem list (the EHR grants the app only some" in visit.text("result")
    assert "Unknown" in visit.text("row-dementia")


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ("patient/Observation.write", True),
        ("user/*.*", True),
        ("launch patient/*.cruds", True),
        ("patient/Observation.read patient/Condition.c", False),
        ("patient/Observation.rs", False),
        ("Observation.Create (Vitals) (R4)", False),
    ],
)
def test_scopes(scope, expected):
    assert allows(scope, "Observation", "c") is expected


@pytest.mark.parametrize(
    ("servers", "app", "more", "cause"),
    [
        ("[]", "", False, "needs fhir_servers"),
        ('["https://e.example/fhir"]', 'frame_origins = ["a; b"]', False, "frame_origins: write"),
        ('["https://e.example/fhir"]', "", True, "different app client_ids"),
    ],
)
def test_a_bad_setting_names_its_cause(tmp_path, servers, app, more, cause):
    client = f'jwks_file = "k"\nfhir_servers = {servers}\n[clients.app]\nclient_id = "a"\n{app}\n'
    text = "".join(f'[[clients]]\nissuer = "{n}"\n{client}' for n in range(1 + more))
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(BadInput, match=cause):
        config.load(tmp_path / "c.toml")
