"""Who may open the worklist, and what is recorded of it."""

import sys

import pytest
import requests
from msgspec.structs import replace

from cds_service.config import Worklist
from cds_service.store.schema import census_views
from cds_service.web.demo.oauth import CLIENT_ID
from cds_service.web.demo.records import USER
from tests.census.hospital import SERVER, Hospital, inpatient
from tests.servers.processes import free_port, running
from tests.support.ehr import PUBLIC_URL, metric_in
from tests.web.app.clinic import Clinic, Visit, smart_ehr
from tests.web.worklist.team import COLLEAGUE, Member, Team


@pytest.mark.parametrize("users", [None, ()], ids=["not set up", "no users"])
def test_by_default_it_opens_to_nobody(open_team, users):
    assert open_team(users=users).try_sign_in().status_code == 403


@pytest.mark.parametrize(
    "user", ["Practitioner/stranger", "PractitionerRole/demo", "Patient/demo", "RelatedPerson/demo"]
)
def test_a_user_who_is_not_listed_or_no_practitioner_is_refused(team, user):
    reply = team.try_sign_in(user)
    assert reply.status_code == 403 and '"secret"' not in reply.text
    expected = [("refused", user)] if user.startswith("Practitioner") else []
    assert [(event["action"], event["user_id"]) for event in team.audit()] == expected


def test_an_ehr_launch_works_too_and_asks_for_no_chart(team):
    team.census(inpatient("a"))
    assert team.sign_in(query=team.ehr.auth.launch("")).patients() == ["a"]
    assert team.try_sign_in(query=team.ehr.auth.launch("", user="Patient/a")).status_code == 403
    page = requests.get(f"{team.home}/launch", timeout=60)
    assert "scope=openid+fhirUser+user%2FPractitioner.r&" in page.text
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]


@pytest.mark.parametrize("allowed", [False, True])
def test_another_clients_user_never_sees_our_patients(open_team, allowed):
    """The same id, Practitioner/demo, is on our list."""
    with smart_ehr("") as other:
        worklist = Worklist(other.auth.app.client_id, users=(USER,) * allowed)
        changes = {"issuer": "https://other.example.org", "fhir_servers": (other.base,)}
        team = open_team(more=lambda client: [replace(client, worklist=worklist, **changes)])
        other.auth.app.redirect_uri = team.ehr.auth.app.redirect_uri
        team.census(inpatient("ours"))
        team.census(inpatient("theirs"), client=1)
        assert team.try_sign_in().status_code == 403
        assert team.sign_in(query=f"iss={team.ehr.base}").patients() == ["ours"]
        if allowed:
            theirs = team.sign_in(query=f"iss={other.base}")
            assert theirs.patients() == ["theirs"]
            assert theirs.post("seen", patient="ours").status_code == 409
        else:
            assert team.try_sign_in(query=f"iss={other.base}").status_code == 403


@pytest.mark.parametrize("action", ["view", "print", "csv", "seen"])
def test_nothing_is_done_without_a_session_of_the_worklists_own(team, action):
    team.census(inpatient("a"))
    member, ended = team.sign_in(), team.sign_in()
    ended.do("end")
    for secret in ("", "made-up", team.clinic.visit().secret, ended.secret):
        assert Member(team.home, secret).post(action, patient="a").status_code == 401
    assert member.post(action, {"Sec-Fetch-Site": "cross-site"}, patient="a").status_code == 403
    assert (
        Visit(team.clinic.url, {"secret": member.secret, "patient": "a"}).post("view").status_code
        == 401
    )
    assert not team.audit()


def test_taking_a_user_off_the_list_ends_their_session(team):
    member, config = team.sign_in(), team.service.config
    member.do("view")
    (client,) = config.clients
    shorter = replace(client.worklist, users=(COLLEAGUE,))
    team.service.config = replace(config, clients=(replace(client, worklist=shorter),))
    assert member.post("view").status_code == 401


def test_each_view_print_and_export_is_audited(open_team, store):
    team = open_team(store=store)
    team.census(inpatient("a"), inpatient("b", ward="Ward B"))
    member = team.sign_in()
    member.do("view")
    member.do("print", ward="Ward B")
    member.do("csv", ward="Ward A")
    member.do("seen", patient="b")
    assert [(event["action"], event["patients"]) for event in team.audit()] == [
        ("view", ["a", "b"]),
        ("print", ["b"]),
        ("csv", ["a"]),
        ("seen", ["b"]),
    ]
    assert {(e["user_id"], e["user_name"]) for e in team.audit()} == {(USER, "Demo Clinician")}


def test_no_audit_no_view(team):
    team.census(inpatient("zq7"))
    member = team.sign_in()
    census_views.drop(team.service.keeper.database.engine)
    for action in ("view", "print", "csv"):
        reply = member.post(action)
        assert reply.status_code == 503 and "zq7" not in reply.text
    metrics = requests.get(f"{team.clinic.url}/metrics", timeout=60).text
    assert metric_in(metrics, "store_failures_total", lost="worklist") == 3


def test_a_real_service_of_two_workers_serves_what_the_command_kept(tmp_path):
    hospital, port = Hospital(tmp_path), free_port()
    url = f"http://127.0.0.1:{port}"
    with smart_ehr(url) as ehr:
        worklist = f'[clients.worklist]\nclient_id = "{CLIENT_ID}"\nusers = ["{ehr.base}/{USER}"]'
        hospital.configure(client=worklist)
        text = hospital.config.read_text().replace(SERVER, ehr.base).replace(PUBLIC_URL, url)
        hospital.config.write_text(text)
        hospital.run("census", hospital.admit(inpatient("a")))
        assert f"{url}/app/worklist/callback" in hospital.run("doctor").stdout
        serve = "serve", f"--config={hospital.config}", f"--port={port}", "--workers=2"
        with running([sys.executable, "-m", "cds_service", *serve], url, tmp_path / "log"):
            team = Team(Clinic(url, ehr, None), tmp_path)
            member = team.sign_in()
            assert [member.patients() for _ in range(6)] == [["a"]] * 6
            assert requests.get(team.home, allow_redirects=False, timeout=60).status_code == 200
            metrics = requests.get(f"{url}/metrics", timeout=60).text
    assert metric_in(metrics, "census_patients") == 1 and not metric_in(metrics, "census_missing")
    assert hospital.run("audit", "--user", USER).stdout.count("Demo Clinician") == 6
    assert "Fictional" not in (tmp_path / "log").read_text()
