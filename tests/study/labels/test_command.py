import csv
import gzip
import json
import random
import subprocess
import sys
from collections import Counter

import pytest
from click.testing import CliRunner

from cds_service import config
from cds_service.assess import Assessor
from cds_service.batch.run import Batch
from cds_service.cli import main
from cds_service.features import screening
from cds_service.fhir.dates import NEVER
from cds_service.fhir.resources import CHART_TYPES
from cds_service.study.labels.evidence import evidence_of
from tests.support.axe import violations
from tests.support.charts import DELIRIUM, admission, condition, drug, order, patient
from tests.support.courses import hour, note, screen
from tests.support.needs import ROOT

MIMIC = ROOT / "docs/examples/mimic/config.toml"
OLD = "encounter,patient,delirium,method\r\ne,p1,1,icd\r\n".encode("utf-8-sig")
SIGNS = "Confused overnight.", "Hypoactive delirium.", "Disoriented, needs reorientation."
DENIALS = "No sign of delirium.", "Denies confusion or hallucinations.", "Not disoriented."
DENIALS += "Delirium precautions.", "Call if she becomes confused."


def run(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)


def label(export, method, out, *more):
    result = run("label", export, "--method", method, "--out", out, *more)
    assert result.exit_code == 0, result.stderr
    with out.open(encoding="utf-8-sig", newline="") as file:
        return {row["encounter"]: row["delirium"] for row in csv.DictReader(file)}


def save(path, resources):
    path.write_text("".join(f"{json.dumps(one)}\n" for one in resources))
    return path


def fictional(chance, number, delirious):
    """Only half of the delirious get the code. The others' notes are full of denials."""
    place = "<b>Rehab</b>" if chance.random() < 0.2 + 0.4 * delirious else "Home"
    left = {"hospitalization": {"dischargeDisposition": {"text": place}}}
    records = [
        admission(
            hour(0), hour(chance.uniform(48, 200) * (1 + delirious)), id=f"e{number}", **left
        ),
        condition("Pneumonia", recordedDate=hour(1)),
        drug("ceftriaxone", authoredOn=hour(1)),
        *(note(chance.choice(DENIALS), 2) for _ in range(3)),
        *(order("CBC", authoredOn=hour(3)) for _ in range(chance.randint(0, 4))),
    ]
    if delirious:
        records += [note(sign, 9) for sign in chance.sample(SIGNS, 2)]
        records += [condition(DELIRIUM, recordedDate=hour(40))] * (number % 2)
    odds = 0.7 if delirious else 0.1
    work_up = [t for t in ("Urine culture", "TSH", "CT head") if chance.random() < odds]
    records += [order(test, authoredOn=hour(9)) for test in work_up]
    records += [drug("haloperidol", authoredOn=hour(9))] * (chance.random() < odds / 2)
    records += [screen(9, "Positive" if delirious else "Negative")] * (number % 3 == 0)
    subject = {"subject": {"reference": f"Patient/p{number}"}}
    born = f"{chance.randint(1930, 1970)}-01-01"
    return [patient(id=f"p{number}", birthDate=born), *(one | subject for one in records)]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    chance = random.Random(1)
    truth = {number: chance.random() < 0.3 for number in range(300)}
    resources = [r for number, yes in truth.items() for r in fictional(chance, number, yes)]
    export = save(tmp_path_factory.mktemp("cohort") / "export.ndjson", resources)
    return export, {f"e{number}": str(int(yes)) for number, yes in truth.items()}


@pytest.fixture(scope="module")
def by_actions(cohort):
    out = cohort[0].with_name("actions.csv")
    return label(cohort[0], "actions", out), out.with_suffix(".html")


def test_keywords_recover_the_known_labels(cohort, tmp_path):
    export, truth = cohort
    assert label(export, "keywords", tmp_path / "out.csv") == truth
    lines = (tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()
    assert lines[:2] == ["encounter,patient,delirium,method", f"e0,p0,{truth['e0']},keywords"]


def test_actions_recover_what_the_codes_miss(cohort, by_actions, tmp_path):
    export, truth = cohort

    def wrong(labels):
        return sum(labels[key] != known for key, known in truth.items())

    assert wrong(label(export, "icd", tmp_path / "icd.csv")) > 30
    assert wrong(by_actions[0]) <= 6


def test_an_installed_model_gives_the_labels_of_one_fitted_on_the_spot(
    cohort, by_actions, tmp_path
):
    (settings := tmp_path / "site.toml").write_text('models_dir = "models"')
    trained = run("train", "actions", cohort[0], "--out", tmp_path / "fit", "--repeats", 1)
    assert trained.exit_code == 0, trained.stderr
    (tmp_path / "models").mkdir()
    (tmp_path / "fit/model.json").rename(tmp_path / "models/actions.json")
    assert label(cohort[0], "actions", tmp_path / "a.csv", "--config", settings) == by_actions[0]
    assert "The installed model was used" in (tmp_path / "a.html").read_text()


def test_the_report_in_a_browser(by_actions, page):
    page.goto(by_actions[1].as_uri())
    text = page.inner_text("main")
    for part in ("Reclassified positive", "Naive Bayes", "Sensitivity", "<b>Rehab</b>"):
        assert part in text
    assert violations(page) == []


def test_never_screened_is_empty(cohort, tmp_path):
    export, truth = cohort
    screened = {key: known if int(key[1:]) % 3 == 0 else "" for key, known in truth.items()}
    assert label(export, "screen", tmp_path / "out.csv") == screened


@pytest.mark.parametrize("method", ["icd", "kim", "keywords", "screen"])
def test_an_export_without_what_a_method_reads_denies_nothing(method, tmp_path):
    export = save(tmp_path / "x.ndjson", [patient(), admission(hour(0), hour(9), id="=1+1")])
    assert label(export, method, tmp_path / "out.csv") == {"'=1+1": ""}
    assert "No admission has" in (tmp_path / "out.html").read_text()


def test_it_says_that_notes_are_lacking(tmp_path):
    stays = [admission(hour(n), hour(n + 9), id=f"e{n}") for n in (0, 100)]
    export = save(tmp_path / "x.ndjson", [patient(), *stays, note("Calm.", 1)])
    assert label(export, "keywords", tmp_path / "out.csv") == {"e0": "0", "e100": ""}
    assert "1 unknown admissions have no note" in (tmp_path / "out.html").read_text()


def test_a_cut_off_file_of_notes_denies_nothing(tmp_path):
    (export := tmp_path / "export").mkdir()
    save(export / "Patient.ndjson", [patient()])
    save(export / "Encounter.ndjson", [admission(hour(0), hour(9), id="e")])
    notes = save(tmp_path / "notes", [note(f"Calm {n}.", 1) for n in range(3000)]).read_bytes()
    (export / "DocumentReference.ndjson.gz").write_bytes(gzip.compress(notes)[:-40])
    assert label(export, "keywords", tmp_path / "out.csv") == {"e": ""}
    assert "could not be read or used" in (tmp_path / "out.html").read_text()


@pytest.mark.parametrize(
    ("resources", "method", "out", "message"),
    [
        ([], "icd", "old.csv", "inpatient_classes"),
        ([admission(hour(0), hour(99)), condition("Gout")], "actions", "old.csv", "one class"),
        ([], "icd", "x.ndjson", "ends in .csv"),
        ([], "icd", "old.csv/new.csv", "not a folder"),
    ],
)
def test_bad_input_leaves_the_old_file(resources, method, out, message, tmp_path):
    (tmp_path / "old.csv").write_bytes(OLD)
    export = save(tmp_path / "x.ndjson", [patient(), *resources])
    result = run("label", export, "--method", method, "--out", tmp_path / out)
    assert (result.exit_code, (tmp_path / "old.csv").read_bytes()) == (2, OLD)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("own.csv", b"encounter,delirium\ne,1\n"),
        ("own.csv", OLD + b"f,p2,1,\r\n"),
        ("own.csv", b"\xff\xfe\x00"),
        ("own.html", b"<title>Our audit</title>"),
    ],
)
def test_only_its_own_files_are_replaced(name, content, tmp_path):
    export = save(tmp_path / "x.ndjson", [patient(), admission(hour(0), hour(9), id="e")])
    for method in ("icd", "screen"):
        assert label(export, method, tmp_path / "own.csv") == {"e": ""}
    (tmp_path / name).write_bytes(content)
    result = run("label", export, "--method", "icd", "--out", tmp_path / "own.csv")
    assert (result.exit_code, (tmp_path / name).read_bytes()) == (2, content)
    assert f"{name} exists" in result.stderr


@pytest.mark.parametrize(("method", "code"), [("keywords", 0), ("actions", 2)])
def test_only_fitting_needs_the_train_extra(cohort, method, code, tmp_path):
    without = "import sys; sys.modules.update(dict.fromkeys(['sklearn', 'xgboost', 'matplotlib']))"
    script = f"{without}; from cds_service.cli import main; main()"
    arguments = "label", cohort[0], "--method", method, "--out", tmp_path / "out.csv"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert (done.returncode, "delirium-cds[train]" in done.stderr) == (code, bool(code))


def _admissions_and_days(site, records):
    course = site.course(records)
    mornings = {
        at for a in course.admissions for at in screening.mornings(a, site.calendar.zone, NEVER)
    }
    days = [screening.delirious_on(course, at) for at in mornings]
    return [one.labels for one in evidence_of(course)], [day for day in days if day is not None]


def test_the_figures_of_the_mimic_demo(shared):
    batch = Batch(Assessor(config.load(MIMIC)), _admissions_and_days, CHART_TYPES, workers=1)
    with batch.files([shared / "data/mimic-iv-demo"]) as results:
        admissions, days = zip(*(result.value for result in results), strict=True)
    screened = [one for of_patient in admissions for one in of_patient if one["screen"] is not None]
    assert (len(screened), sum(one["screen"] for one in screened)) == (118, 40)
    for method, found, false in (("icd", 7, 3), ("kim", 21, 16)):
        assert Counter(one["screen"] for one in screened if one[method]) == {
            True: found,
            False: false,
        }
    assert (sum(map(len, days)), sum(map(sum, days)), sum(map(bool, days))) == (458, 171, 85)
