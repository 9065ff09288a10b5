"""What the worklist says."""

import csv
import io
import re

import pytest

from cds_service.errors import BadInput
from cds_service.fhir.dates import DAY
from cds_service.web.worklist import routes
from tests.census.hospital import MORNING, before, in_hospital, inpatient, pulse, screen
from tests.support import charts as c
from tests.support.models import daily_model, install
from tests.web.worklist.team import COLLEAGUE


def rows_of(reply):
    assert reply["csv"].startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(reply["csv"][1:])))


def test_by_ward_ranked_and_filtered(team):
    team.census(
        inpatient("a", screen(False), age=40, ward="Ward 10"),
        inpatient("b", c.condition(c.ALZHEIMER), ward="Ward 10"),
        inpatient("c", screen(True), ward="Ward 2"),
        inpatient("lost")[1:],
    )
    member = team.sign_in()
    assert member.patients() == member.patients(ward="Closed") == ["lost", "c", "b", "a"]
    assert member.patients(ward="Ward 10") == ["b", "a"]
    assert member.patients(ward="Ward 10", overdue=True) == ["b"]
    assert member.patients(ward="") == ["lost"]
    text = member.text(ward="Ward 10")
    assert "Ward 2 (1) Ward 10 (2) Ward not known (1)" in text and "%" not in text
    assert "2 patients · 1 high risk · 1 overdue" in text and "may be here too: 1" in text
    assert "missing from the export (1)" in text


def test_an_admission_that_was_only_planned_is_counted_without_a_warning(team):
    planned = c.admission(before(days=3), status="planned")
    team.census(inpatient("a", screen(False)), inpatient("b", stay=planned))
    text = team.sign_in().text()
    assert "Not listed: 1 patient with an admission that is still planned" in text
    assert "may be missing" not in text and "could not be used" not in text


def test_an_old_list_and_a_failed_run_are_marked(team):
    member = team.sign_in()
    assert "Today's list is missing" in member.text()
    team.census(inpatient("a", pulse(70)), days_ago=1)
    with pytest.raises(BadInput):
        team.census(inpatient("a")[1:])
    text = member.text()
    assert member.patients() == ["a"] and "This is an old list" in text
    assert "failed" in text and "no readable Patient" in text
    assert rows_of(member.do("csv"))[0]["notice"] == "Today's list is missing."
    team.census(inpatient("a"))
    assert "old list" not in member.text() and "failed" not in member.text()


def test_ticks_say_who_survive_a_new_run_and_are_taken_back_by_their_owner(open_team, store):
    team = open_team(store=store)
    team.census(inpatient("a"), days_ago=1)
    member, colleague = team.sign_in(), team.sign_in(COLLEAGUE)
    member.do("seen", patient="a")
    assert member.text("seen", patient="a").count("Demo Clinician") == 1
    team.census()
    assert "Demo Clinician" in colleague.text("unseen", patient="a")
    assert "Take back" in member.text() and "Take back" not in colleague.text()
    yesterday = team.service.assessor.calendar.day(MORNING - DAY).isoformat()
    earlier = colleague.text(day=yesterday)
    assert "an earlier list" in earlier and "Demo Clinician" not in earlier
    assert "Mark seen" not in earlier
    assert "Demo Clinician" not in member.text("unseen", patient="a")


def test_the_trend_and_a_models_figures_until_it_is_withdrawn(open_team, tmp_path):
    (tmp_path / "models").mkdir()
    settings = {"models_dir": install(tmp_path / "models", daily_model()), "models": ("daily",)}
    team = open_team(settings=settings)
    chart = inpatient("a", pulse(70, 75), pulse(105, 27), pulse(130, 3))
    for days_ago in (3, 1, 0):
        team.census(chart, days_ago=days_ago)
    member = team.sign_in()
    html = member.do("view")["html"]
    assert "About 27% in 24 h" in html and "Heart rate, 24-hour mean: 130" in html
    assert re.search(r"about 5% in 24 h; [\w ]+: no list; [\w ]+: below .*about 18%", html)
    assert rows_of(member.do("csv"))[0]["risk_24h_percent"] == "27"
    team.service.daily.model = ""
    assert "no longer in use" in member.text() and "%" not in member.do("view")["html"]


def test_the_csv_holds_no_live_formula(team):
    team.census(inpatient("-1", pulse(70), name='=HYPERLINK("x"), \n+2', ward="@SUM(A1)"))
    (row,) = rows_of(team.sign_in().do("csv"))
    assert (row["name"], row["ward"]) == ('\'=HYPERLINK("x"), \n+2', "'@SUM(A1)")
    assert (row["patient"], row["screen_overdue"]) == ("'-1", "yes")


def test_many_patients_come_in_pages_and_print_whole(team, monkeypatch):
    team.census(*(inpatient(f"p{n:03}", ward=f"Ward {n % 3}") for n in range(250)))
    member = team.sign_in()
    pages = [member.patients(page=number) for number in (0, 1, 2, 99)]
    assert [*pages[0], *pages[1], *pages[2]] == member.patients("print", page=1)
    assert len(pages[2]) == 50 and pages[3] == pages[2] and len(rows_of(member.do("csv"))) == 250
    monkeypatch.setitem(routes.MOST_ROWS, "print", 200)
    assert member.post("print").status_code == 400


def test_wards_of_one_name_in_two_hospitals_stay_apart(team):
    team.census(*(in_hospital(key, key.title(), "ICU") for key in ("north", "south")))
    member = team.sign_in()
    assert member.patients() == ["north", "south"] and "North · ICU" in member.text()
    assert member.patients(hospital="South", ward="ICU") == ["south"]


def test_a_model_that_only_ranks_shows_no_percentage(open_team, tmp_path):
    folder = install(tmp_path / "models", daily_model(label_method="icd"))
    team = open_team(settings={"models_dir": folder, "models": ("daily",)})
    for days_ago in (1, 0):
        team.census(inpatient("a", pulse(130), screen(True, 24 * 9)), days_ago=days_ago)
    member = team.sign_in()
    table = member.text().partition("Order.")[0]
    assert "Ranks above" in table and "%" not in table
    assert "per cent" not in member.text()
    assert rows_of(member.do("csv"))[0]["risk_24h_percent"] == ""
