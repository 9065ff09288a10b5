import math
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from cds_service.assess import Assessor
from cds_service.config import Config
from cds_service.errors import BadInput
from cds_service.models.build import site_model
from cds_service.models.recipes import RECIPES
from cds_service.models.spec import Linear, Term, Variable
from cds_service.study.outcomes import outcomes_of
from cds_service.study.reading import Reader, cohort_of
from tests.support import charts
from tests.support.assessing import default_assessor
from tests.support.charts import ALZHEIMER, DELIRIUM, HIP, LOINC, LORAZEPAM
from tests.support.courses import dose, hour, note, records_of, screen
from tests.support.models import install, provenance

STAY = charts.admission(hour(-10), hour(100), id="stay")
HISTORY = charts.condition("Hypertension", recordedDate=hour(-9000))
BOOKED = {"start": hour(3), "end": hour(4.5)}
ORDER = charts.order(HIP, status="completed", authoredOn=hour(-200), occurrencePeriod=BOOKED)
DONE = charts.procedure(HIP, performedPeriod={"start": hour(3), "end": hour(8)})
DAILY = "heart_rate.latest", "lorazepam.doses_24h", "delirium_screen.latest"


def read(recipe, *resources, labels=None, gaps=()):
    """The outcomes, the known inputs of each row, and why rows were left out."""
    site, names = default_assessor(), RECIPES[recipe].inputs or DAILY
    reader = Reader(recipe, names, outcomes_of(recipe, labels and str(labels), site))
    share = reader(site, records_of(STAY, HISTORY, *resources, gaps=gaps))
    lines = [zip(names, line, strict=True) for line in share.lines]
    known = [{name: value for name, value in line if not math.isnan(value)} for line in lines]
    return [case.delirium for case in share.cases], known, dict(share.left_out)


@pytest.fixture
def labels(tmp_path):
    def written(text):
        (tmp_path / "labels.csv").write_text(text)
        return tmp_path / "labels.csv"

    return written


@pytest.mark.parametrize("recipe", ["surge-ahead", "preop-logistic"])
def test_nothing_recorded_once_the_operation_began_changes_an_input(recipe):
    later = [
        charts.condition(ALZHEIMER, recordedDate=hour(3.1)),
        charts.condition(DELIRIUM, recordedDate=hour(30)),
        charts.drug(LORAZEPAM, authoredOn=hour(3.1)),
        charts.stated("frailty", 7, when=hour(4)),
        charts.observation((LOINC, "1988-5"), 9, "mg/dL", hour(1), issued=hour(4)),
    ]
    plain = read(recipe, ORDER, DONE, screen(30, "positive"))
    assert plain[0] == [True]
    assert read(recipe, ORDER, DONE, screen(30, "positive"), *later) == plain


def test_the_operating_time_is_the_booked_one_or_unknown():
    assert read("surge-ahead", ORDER, DONE, screen(30, "negative"))[1][0]["surgery_minutes"] == 90
    assert "surgery_minutes" not in read("surge-ahead", DONE, screen(30, "negative"))[1][0]
    late = ORDER | {"authoredOn": hour(9)}
    assert "surgery_minutes" not in read("surge-ahead", late, DONE, screen(30, "negative"))[1][0]


def test_a_keyhole_operation_that_was_opened_counts_as_it_was_planned():
    order = ORDER | {"code": {"text": "Laparoscopic colectomy"}}
    done = DONE | {"code": {"text": "Laparoscopic colectomy, converted to open"}}
    assert read("preop-logistic", order, done, screen(30, "positive"))[1][0]["open_cavity"] == 0


@pytest.mark.parametrize(
    ("screens", "why"),
    [
        ([], "not screened in the 7 days after the operation"),
        ([screen(24 * 9, "positive")], "not screened in the 7 days after the operation"),
        ([screen(1, "positive"), screen(30, "positive")], "delirious just before the operation"),
    ],
)
def test_who_is_left_out(screens, why):
    assert read("surge-ahead", ORDER, DONE, *screens) == ([], [], {why: 1})


@pytest.mark.parametrize("result", ["positive", "negative"])
def test_part_of_the_screens_gives_no_outcome_either_way(result):
    found = read("surge-ahead", DONE, screen(30, result), gaps=["Observation"])
    assert found == ([], [], {"the Observation records could not be read whole": 1})


def test_a_day_has_the_inputs_of_its_morning_and_an_unscreened_one_is_left_out():
    def pulse(value, hours, **fields):
        return charts.observation((LOINC, "8867-4"), value, "/min", hour(hours), **fields)

    known = [pulse(80, -2), dose(LORAZEPAM, -1, 1), screen(-3, "negative"), screen(6, "positive")]
    later = [pulse(130, 1), pulse(140, -1, issued=hour(2)), dose(LORAZEPAM, 1, 1)]
    inputs = dict(zip(DAILY, (80, 1, 0), strict=True))
    assert read("daily", *known, *later) == ([True], [inputs], {"not screened that day": 4})
    assert read("daily", *known, gaps=["MedicationAdministration"])[0] == []


@pytest.mark.parametrize(
    "text",
    [
        "encounter,delirium\nstay,1",
        "Audit 2024\n\nEncounter;Patient;Delirium\nEncounter/stay;p1;TRUE\nother;p2;\n",
        "patient,date,delirium\np1,2024-06-10,0\np1,12.06.2024,yes\np2,2024-06-10,0",
    ],
)
def test_the_sites_own_outcomes(text, labels):
    assert read("surge-ahead", DONE, labels=labels(text))[0] == [True]
    assert outcomes_of("knee", str(labels(text)), default_assessor()).method == "site"


def test_another_patients_outcome_is_not_taken(labels):
    file = labels("encounter,patient,delirium\nstay,p2,1")
    assert read("surge-ahead", DONE, labels=file)[2] == {"no outcome in the file of labels": 1}


def test_days_take_dated_outcomes(labels):
    file = labels("patient,date,delirium\np1,2024-06-10,0\np1,2024-06-12,0\np1,2024-06-12,1")
    assert read("daily", labels=file)[0] == [False, True]


def test_screen_labels_choose_the_admissions_and_the_screens_give_the_outcomes(labels):
    file = labels("encounter,patient,delirium,method\nstay,p1,0,screen")
    assert read("surge-ahead", DONE, screen(1, "negative"), labels=file)[0] == []
    file = labels("encounter,patient,delirium,method\nstay,p1,1,screen")
    screens = screen(-9, "negative"), screen(6, "negative"), screen(30, "positive")
    assert read("surge-ahead", DONE, *screens, labels=file)[0] == [True]
    assert read("daily", *screens, labels=file)[0] == [False, True]
    file = labels("encounter,patient,delirium,method\nother,p1,1,screen")
    assert read("surge-ahead", DONE, *screens, labels=file)[0] == []
    assert read("daily", *screens, labels=file)[0] == []


@pytest.mark.parametrize(
    ("rows", "outcomes"),
    [
        # The operation began at 08:00 UTC on 10 June.
        (["2024-06-10 07:00,,0"], []),
        (["2024-06-10,,0"], []),
        (["2024-06-10 00:00:00,,0"], []),
        (["2024-06-10T09:00:00+02,,0"], []),
        (["2024-06-10T09:00:00.000Z,,0"], [False]),
        (["10.06.2024,2:30 PM,0"], [False]),
        (["2024-06-10,,1"], [True]),
        (["2024-06-17,,0"], [False]),
        (["2024-06-17 09:00,,1"], []),
        (["2024-06-09,,1", "2024-06-11,,1"], []),
        (["2024-06-10,07:00,1", "2024-06-11,,1"], []),
        (["2024-06-08,,1", "2024-06-11,,0"], [False]),
    ],
)
def test_only_an_assessment_after_the_operation_is_its_outcome(rows, outcomes, labels):
    file = labels("\n".join(["patient,date,time,delirium", *(f"p1,{row}" for row in rows)]))
    assert read("surge-ahead", DONE, labels=file)[0] == outcomes


def test_a_screen_in_the_night_is_not_both_an_input_and_the_outcome(labels):
    night = screen(21, "positive")
    found = read("daily", night, labels=labels("patient,date,delirium\np1,2024-06-11 02:00,1"))
    assert found[:2] == ([True], [{}])
    found = read("daily", night, labels=labels("patient,date,delirium\np1,2024-06-11,1"))
    assert found[0] == []
    assert any("add the time" in why for why in found[2])


@pytest.mark.parametrize(
    ("notes", "outcomes"),
    [(["Confused and delirious."], [True]), (["No delirium."], [False]), ([], [])],
)
def test_keywords_give_the_outcome(notes, outcomes):
    written = [note(text, 30) for text in notes]
    assert read("surge-ahead", DONE, *written, labels="keywords")[0] == outcomes


def test_an_installed_actions_model_gives_the_outcome():
    name = "actions.antipsychotic"
    scorer, fit = Linear(-2, (Term(name, 4),)), provenance(label_method="icd")
    model = site_model("actions", [Variable(name, 0)], scorer, fit, threshold=0.5)
    with TemporaryDirectory() as folder:
        site = Assessor(Config(timezone="UTC", models_dir=install(Path(folder), model)))
    reader = Reader("surge-ahead", ("dementia",), outcomes_of("surge-ahead", "actions", site))
    for drug, delirium in (("Haloperidol", True), ("Paracetamol", False)):
        given = charts.drug(drug, authoredOn=hour(30)), dose(drug, 31, 1), note("Seen.", 30)
        [case] = reader(site, records_of(STAY, HISTORY, DONE, *given)).cases
        assert case.delirium is delirium


@pytest.mark.parametrize(("method", "held"), [("icd", []), ("kim", []), ("kim", [HISTORY])])
def test_an_export_without_diagnoses_or_drugs_gives_no_negatives(method, held):
    site = default_assessor()
    reader = Reader("surge-ahead", (), outcomes_of("surge-ahead", method, site))
    with pytest.raises(BadInput, match="The records hold no"):
        cohort_of(reader, {}, [reader(site, records_of(STAY, DONE, *held))])


@pytest.mark.parametrize("method", ["icd", "kim", "keywords", "actions"])
def test_what_label_wrote_does_not_pass_as_assessments(method, labels):
    file = labels(f"encounter,patient,delirium,method\na,p1,1,screen\nb,p2,0,{method}\nc,p3,1,")
    assert outcomes_of("knee", str(file), default_assessor()).method == method


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("encounter,delirium\nstay,1", "gives no risk for one day"),
        ("encounter,delirium\nstay,", "no outcomes"),
        ("encounter,delirium\nstay,maybe", "row 2: delirium must be 1, 0 or empty"),
        ("encounter,delirium\nstay,1\nstay,0", "row 3: an earlier row gives"),
        ("patient,delirium\np1,1", "needs an encounter, or a patient and a date"),
        ("patient,date,delirium\np1,01/02/2024,1", "written like 2027-01-31"),
        ("patient,date,delirium\np1,2024-06-10 night,1", "row 2: the time must be"),
        ("encounter,delirium,method\nstay,1,icd10", "unknown method"),
        ("encounter,delirium,delirium\nstay,1,0", "two columns"),
    ],
)
def test_bad_labels(text, cause, labels):
    with pytest.raises(BadInput, match=cause):
        read("daily", labels=labels(text))
