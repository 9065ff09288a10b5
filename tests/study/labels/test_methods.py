from base64 import b64encode

import pytest

from cds_service.study.labels.evidence import evidence_of
from tests.support.charts import (
    CREATININE,
    DELIRIUM,
    LOINC,
    admission,
    condition,
    drug,
    observation,
    order,
    procedure,
    statement,
)
from tests.support.courses import course_of, dose, hour, note, screen

HERE, EARLIER = ({"reference": f"Encounter/{key}"} for key in ("a", "before"))


def evidence(*resources, gaps=(), end=48):
    stays = (
        admission(hour(-900), hour(-800), id="before"),
        admission(hour(-9), end and hour(end), id="a"),
    )
    return evidence_of(course_of(*stays, *resources, gaps=gaps))[1]


def coded(what=DELIRIUM, **fields):
    return condition(what, **{"recordedDate": None, "encounter": HERE} | fields)


@pytest.mark.parametrize(
    ("method", "resources", "label"),
    [
        ("icd", [coded()], True),
        ("icd", [coded(status="resolved", recordedDate=hour(400))], True),
        ("icd", [coded(encounter=None, onsetDateTime=hour(3))], True),
        ("icd", [coded(encounter=EARLIER)], False),
        ("icd", [coded(encounter=None)], None),
        ("icd", [coded(encounter={"reference": "Encounter/absent"})], None),
        ("icd", [coded(encounter=None), coded()], True),
        ("icd", [coded(encounter=None, recordedDate=hour(100))], None),
        ("icd", [coded(encounter=None, recordedDate=hour(2000))], False),
        ("icd", [coded(encounter=None, recordedDate=hour(-100))], False),
        ("kim", [coded(encounter=None)], None),
        ("icd", [coded(verification="refuted"), coded(verification="provisional")], False),
        ("icd", [coded("History of delirium")], False),
        ("kim", [coded()], True),
        ("kim", [drug("Haldol", authoredOn=hour(3))], True),
        ("kim", [drug("quetiapine", authoredOn=hour(-11), encounter=HERE)], True),
        ("kim", [dose("olanzapine", 3)], True),
        ("kim", [drug("Haldol", authoredOn=hour(-850)), dose("Haldol", 60)], False),
        ("kim", [drug("Haldol", authoredOn=hour(3), status="cancelled")], False),
        ("kim", [dose("Haldol", 3, method="Not given")], False),
        ("kim", [statement("Haldol", dateAsserted=hour(3))], False),
        ("kim", [drug("Compazine", authoredOn=hour(3)), dose("prochlorperazine", 4)], False),
        ("kim", [dose("prochlorperazine", 4), dose("haloperidol", 4)], True),
        ("screen", [screen(1, "no"), screen(20, "yes")], True),
        ("screen", [screen(1, "no"), screen(-850, "yes")], False),
        ("screen", [screen(1, "Unable to assess")], None),
        ("screen", [coded()], None),
        ("keywords", [note("Calm."), note("Now confused.")], True),
        ("keywords", [note("Confused.", 300, context={"encounter": [HERE]})], True),
        ("keywords", [note("Not confused."), note("Confused.", -850)], False),
        ("keywords", [note("Calm."), note("Confused.", status="entered-in-error")], False),
        ("keywords", [note("Confused.", status="superseded")], True),
        ("keywords", [], None),
        ("keywords", [note("Calm."), note("%PDF", kind="application/pdf")], None),
        ("keywords", [note("Confused."), note("%PDF", kind="application/pdf")], True),
    ],
)
def test_labels(method, resources, label):
    assert evidence(*resources).labels[method] is label


def test_a_replaced_note_does_not_count():
    replaces = [{"code": "replaces", "target": {"reference": "DocumentReference/wrong"}}]
    notes = note("Confused.", id="wrong"), note("Calm.", relatesTo=replaces)
    assert evidence(*notes).labels["keywords"] is False


@pytest.mark.parametrize(
    ("document", "label"),
    [
        (note("<p>No fever</p><p><b>Con</b>fused&nbsp;today</p>", kind="text/html"), True),
        (note("<p>No <i>sign</i> of\n  <b>delirium</b></p>", kind="text/html"), False),
        (note("<style>.confused{}</style><a href='delirium'>Calm</a>", kind="text/html"), False),
        (note("<tr><td>Confusion</td><td>No</td></tr><tr><td>Calm", kind="text/html"), False),
        (note("Confused".encode("utf-16"), kind='TEXT/plain; charset="UTF-16"'), True),
        (note("37 °C, confused".encode("latin-1")), True),
        (note("No sign of\r\ndelirium.\r\n"), False),
        (note("", attachment={"data": "\n".join(b64encode(b"Confused").decode())}), True),
        (note("Confused".encode("utf-16")), None),
        (note("Calm", kind="text/plain; charset=nonsense"), None),
        (note("", attachment={"data": None, "url": "Binary/1"}), None),
        (note("", attachment={"data": "Not base 64!"}), None),
        (note(" "), None),
        (note("Verwirrt.", attachment={"language": "de-DE"}), None),
        (note("Calm.", attachment={"language": "en-US"}), False),
        (note("Calm.", content="?"), None),
    ],
)
def test_notes_as_they_come(document, label):
    assert evidence(document).labels["keywords"] is label


@pytest.mark.parametrize(
    ("gap", "unknown"),
    [
        ("Condition", {"icd", "kim"}),
        ("MedicationRequest", {"kim"}),
        ("MedicationAdministration", {"kim"}),
        ("DocumentReference", {"keywords"}),
        ("Observation", {"screen"}),
    ],
)
def test_no_needs_a_whole_list_but_yes_does_not(gap, unknown):
    labels = evidence(note("Calm."), screen(1, "no"), gaps=[gap]).labels
    assert {method for method, label in labels.items() if label is None} == unknown
    assert all(evidence(note("Confused."), screen(1, "yes"), coded(), gaps=[gap]).labels.values())


@pytest.mark.parametrize(("encounter", "label"), [(None, True), (EARLIER, None)])
def test_an_undated_code_is_of_the_only_admission_unless_it_names_another(encounter, label):
    (only,) = evidence_of(course_of(admission(hour(0), hour(48)), coded(encounter=encounter)))
    assert only.labels["icd"] is label


def test_an_open_admission_has_not_been_coded_yet():
    assert evidence(end=None).labels["icd"] is None
    assert evidence(coded(), end=None).labels["icd"] is True


def test_actions_are_counted():
    panel = [observation(what, 1, "mg/dL", hour(2)) for what in (CREATININE, (LOINC, "3094-0"))]
    found = evidence(
        note("Confused, and later confused again."),
        note("Confusion persists. No hallucinations."),
        order((LOINC, "630-4"), authoredOn=hour(1)),
        order("Culture, urine", authoredOn=hour(-12), encounter=HERE),
        observation("Urine culture", "No growth", when=hour(30)),
        order("TSH", authoredOn=hour(1), status="revoked"),
        order("Vitamin B12", authoredOn=hour(1), doNotPerform=True),
        order("EEG", authoredOn=hour(-850)),
        procedure("CT head without contrast", performedDateTime=hour(5)),
        *panel,
        observation(CREATININE, 1, "mg/dL", hour(26)),
        *(dose("Precedex", hours) for hours in (1, 2, 30)),
        drug("lorazepam", authoredOn=hour(1)),
    ).counts
    assert len(found) == 8 + 18 + 4
    assert {name.removeprefix("actions."): n for name, n in found.items() if n} == {
        **{"confusion": 2, "urine_culture": 2, "head_ct": 1, "renal_panel": 2},
        **{"dexmedetomidine": 2, "benzodiazepine": 1},
    }
    assert len(evidence().counts) == 18 + 4
