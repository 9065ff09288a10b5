import pytest

from tests.support.assessing import assess, feature, value
from tests.support.charts import (
    ALZHEIMER,
    ICD10CM,
    LOINC,
    PARKINSON,
    SNOMED,
    admission,
    ago,
    ahead,
    coded,
    condition,
    drug,
    observation,
    order,
    patient,
    stated,
)

WHO = "http://hl7.org/fhir/sid/icd-10"
GM = "http://fhir.de/CodeSystem/bfarm/icd-10-gm"


def german(certainty):
    url = "http://fhir.de/StructureDefinition/icd-10-gm-diagnosesicherheit"
    extension = {"url": url, "valueCoding": {"code": certainty}}
    return {"coding": [{"system": GM, "code": "F03", "extension": [extension]}]}


@pytest.mark.parametrize(
    ("what", "expected"),
    [
        (ALZHEIMER, True),
        (("urn:oid:2.16.840.1.113883.6.96", "26929004"), True),
        ((ICD10CM, "F03.90"), True),
        ((ICD10CM, "f0390"), True),
        ((ICD10CM, "G31.83"), True),
        ((ICD10CM, "G31.09"), True),
        ((WHO, "F00.1"), True),
        (("http://hl7.org/fhir/sid/icd-9-cm", "331.0"), True),
        (
            {
                "coding": [
                    {"system": "urn:local", "code": "7"},
                    {"system": ICD10CM, "code": "G30.9"},
                ]
            },
            True,
        ),
        ((ICD10CM, "G31.84"), False),
        (("urn:local", "F03"), None),
        (("urn:local", "F03", "Gout"), False),
        ("Alzheimer's disease", True),
        ("Dementia without behavioural disturbance", True),
        ("Dementia, no delirium", True),
        ("Dementia, delirium ruled out", True),
        ("History of dementia", True),
        ("Vaskuläre Demenz", True),
        ("No dementia", False),
        ("Dementia: no", False),
        ("Dementia, ruled out", False),
        ("Dementia not confirmed", False),
        ("Rule out dementia", False),
        ("?dementia", False),
        ("Dementia screening", False),
        ("At risk of dementia", False),
        ("Family history of dementia", False),
        ("Dementia (mother)", False),
        ("Ausschluss Demenz", False),
        ("Suspected dementia", None),
        ("V.a. Demenz", None),
        ("Suspected dementia, Alzheimer's type", None),
        ("Dementia vs delirium", None),
        *(
            (text, True)
            for text in (
                "Nicht näher bezeichnete Demenz",
                "Alzheimer's dementia per daughter",
                "Dementia cared for by wife",
                "Dementia ?Alzheimer type",
            )
        ),
        *(
            (text, None)
            for text in ("Advanced dementia high fall risk", "HTN, no CAD, dementia", "DD Demenz")
        ),
        *(
            (text, False)
            for text in (
                "No stroke, dementia or delirium",
                "Dementia risk",
                "High risk dementia",
                "Dementia is not present at this time",
                "Dementia - no evidence",
                "Neg for dementia",
                "Dementia, risk of",
                "Dementia evaluation",
                "Mom had Alzheimer's",
                "Demenz: keine",
                "Demenz liegt nicht vor",
                "Ausschl. Demenz",
                "Demenz-Abklärung",
                "Demenz der Schwester",
            )
        ),
        ((GM, "F03", "Nicht näher bezeichnete Demenz"), True),
        ((GM, "F03 A"), False),
        ((GM, "F03V"), None),
        (("urn:local", "F03.90", "Unsp dem w/o behav dist"), None),
        ("Dementia, probable Alzheimer's type", True),
        ("Advanced dementia with aspiration risk", True),
        ("Dementia - wife is caregiver", True),
        ("Parkinson's disease without dyskinesia, with dementia", True),
        ("Mother with dementia", False),
        ("Son has dementia", False),
        ("Maternal history of dementia", False),
        ("Dementia workup", False),
        ((ICD10CM, "F03.90", "Rule out dementia"), None),
        ((ICD10CM, "F03.90", "Unspecified dementia, without behavioral disturbance"), True),
        ((GM, "G30.1+ F00.1*"), True),
        (german("G"), True),
        (german("V"), None),
        (german("A"), False),
    ],
)
def test_dementia_by_code_or_name(what, expected):
    assert value("dementia", condition(what)) is expected


def test_the_evidence_names_the_record_and_says_when_a_name_was_matched():
    assert feature("dementia", condition(ALZHEIMER, id="c1")) == {
        "value": True,
        "evidence": ["Condition/c1"],
    }
    assert "by name" in feature("dementia", condition("Dementia"))["note"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"verification": "entered-in-error"}, False),
        ({"verification": "refuted"}, False),
        ({"verification": None, "status": None}, True),
        ({"verification": "provisional"}, None),
        ({"verification": "differential"}, None),
        ({"verification": "unconfirmed"}, None),
        ({"status": "resolved"}, None),
        ({"subject": {"reference": "Patient/other"}}, False),
        ({"subject": {"reference": "https://ehr.example.org/fhir/Patient/p1/_history/2"}}, True),
        ({"recordedDate": ahead(2)}, False),
        ({"recordedDate": ahead(minutes=2)}, True),
        ({"recordedDate": None}, True),
        ({"recordedDate": None, "onsetDateTime": ago(2)}, True),
        ({"recordedDate": None, "onsetDateTime": ahead(2)}, False),
        ({"recordedDate": None, "assertedDate": ahead(2)}, False),
        ({"recordedDate": None, "dateRecorded": ahead(2)}, False),
        ({"subject": None, "patient": {"reference": "Patient/p1"}}, True),
        ({"subject": {"display": "The only patient in the file"}}, True),
        ({"asserter": {"reference": "Practitioner?identifier=urn:example|1"}}, True),
        ({"code": None}, False),
        ({"recordedDate": "2020"}, True),
        ({"recordedDate": "2020-02-30"}, True),
        ({"category": "problem", "abatementDateTime": "9999-12-31"}, True),
        ({"code": 7}, None),
        ({"clinicalStatus": "active", "verificationStatus": "confirmed"}, True),
        ({"category": [None], "note": None, "encounter": {"reference": None}}, True),
    ],
)
def test_which_dementia_records_count(fields, expected):
    assert value("dementia", condition(ALZHEIMER, **fields)) is expected


def test_a_dementia_drug_without_a_diagnosis_is_a_question():
    features = assess(drug("Donepezil 10 mg"))["features"]
    assert features["dementia"]["value"] is None
    assert features["cognitive_impairment"]["value"] is True


def test_an_undated_billing_code_counts_from_discharge():
    chart = (
        admission(ago(30), ago(20), id="e1"),
        condition(ALZHEIMER, recordedDate=None, encounter={"reference": "Encounter/e1"}),
    )
    assert value("dementia", *chart, at=ago(25)) is False
    assert value("dementia", *chart, at=ago(19)) is True


def test_a_chart_with_no_diagnosis_and_no_drug_says_nothing():
    features = assess()["features"]
    for name in (
        "dementia",
        "multimorbidity",
        "medication_count",
        "benzodiazepine",
        "parkinsonism",
    ):
        assert features[name]["value"] is None, name


def test_a_list_that_was_cut_off_can_say_yes_but_not_no():
    assert value("dementia", condition(ALZHEIMER), gaps=["Condition"]) is True
    assert "problem list" in feature("dementia", gaps=["Condition"])["why"]
    count = feature("multimorbidity", condition((ICD10CM, "N18.4")), gaps=["Condition"])
    assert (count["value"], count["at_least"]) == (None, 2)


@pytest.mark.parametrize(
    ("codes", "score"),
    [
        ("", 0),
        ("I21.9 I50.9 I73.9 I63.9 F03.90 J44.9", 6),
        ("I50.9 I50.22 I11.0", 1),
        ("I63.9 I67.2", 1),
        ("K73.9", 1),
        ("K73.9 K72.90", 3),
        ("E11.9", 1),
        ("E11.9 E11.40", 2),
        ("N18.4", 2),
        ("R73.03", 0),
        ("I25.2 Z86.73", 2),
    ],
)
def test_multimorbidity(codes, score):
    assert value("multimorbidity", *(condition((ICD10CM, c)) for c in codes.split())) == score


def test_only_infarction_and_stroke_count_once_resolved():
    codes = "I21.9", "I63.9", "I50.9", "J44.9", "N18.4"
    assert value("multimorbidity", *(condition((ICD10CM, c), "resolved") for c in codes)) == 2


def test_abatement_counts_from_its_own_date():
    failure = condition((ICD10CM, "I50.9"), "resolved", abatementDateTime=ago(10))
    assert value("multimorbidity", failure, at=ago(20)) == 1
    assert value("multimorbidity", failure) == 0


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (condition(PARKINSON), True),
        (condition((ICD10CM, "G20.A1")), True),
        (condition((ICD10CM, "G31.83")), True),
        (drug("Carbidopa 25 MG / Levodopa 100 MG"), True),
        (condition("Wolff-Parkinson-White syndrome"), False),
    ],
)
def test_parkinsonism(record, expected):
    assert value("parkinsonism", record) is expected


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (condition((ICD10CM, "S72.001A"), recordedDate=ago(2)), True),
        (condition("Fracture of neck of left femur", recordedDate=ago(29)), True),
        (condition((ICD10CM, "S72.001A"), recordedDate=ago(31)), False),
        (condition((ICD10CM, "S72.001D"), recordedDate=ago(2)), False),
        (condition((ICD10CM, "S72.001A"), recordedDate=ago(2), onsetDateTime="2015"), False),
        (condition("History of hip fracture", recordedDate=ago(2)), False),
        (condition((ICD10CM, "S72.001A"), recordedDate=None), None),
        (order("Hip hemiarthroplasty"), True),
        (order("Total hip replacement", reasonCode=[coded(ICD10CM, "S72.001A")]), True),
        (order("Total hip replacement for femoral neck fracture"), True),
        (condition("Right hip fracture s/p mechanical fall", recordedDate=ago(1)), True),
        (
            condition("Hip fracture", "resolved", recordedDate=ago(2), abatementDateTime="2015"),
            False,
        ),
        (order("Total hip replacement for hip fracture"), True),
    ],
)
def test_hip_fracture(record, expected):
    assert value("hip_fracture", record) is expected


MORSE = LOINC, "59454-9"


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([], None),
        ([condition((ICD10CM, "W19.XXXA"), recordedDate=ago(89))], True),
        ([condition((ICD10CM, "W19.XXXA"), recordedDate=ago(91))], None),
        ([condition("Fall risk", recordedDate=ago(2))], None),
        ([observation(MORSE, 25)], True),
        ([observation(MORSE, (LOINC, "LA33-6"))], True),
        ([observation(MORSE, (SNOMED, "373067005"))], False),
        ([observation(MORSE, 0, when=ago(31))], None),
        (
            [
                observation(
                    (LOINC, "59453-1"), component=[{"code": coded(*MORSE), "valueInteger": 25}]
                )
            ],
            True,
        ),
        ([observation(MORSE, 0), condition((ICD10CM, "W19"), recordedDate=ago(9))], True),
    ],
)
def test_recent_fall(records, expected):
    assert value("recent_fall", *records) is expected


def test_an_answer_holds_until_later_evidence_or_the_end_of_its_window():
    no = stated("dementia", False, when=ago(10))
    assert value("dementia", no, drug("Donepezil")) is False
    assert value("dementia", no, condition(ALZHEIMER, recordedDate=ago(20))) is False
    assert value("dementia", no, condition(ALZHEIMER, recordedDate=ago(5))) is True
    assert value("dementia", stated("dementia", True, when=ago(29))) is True
    assert value("dementia", stated("dementia", True, when=ago(31))) is False


def test_a_later_doubt_reopens_an_answer_of_no():
    later = drug("Donepezil", authoredOn=ago(2))
    assert value("dementia", stated("dementia", False, when=ago(20)), later) is None
    assert value("dementia", stated("dementia", True, when=ago(20)), later) is True


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("CHF with history of MI", 1),
        ("Heart failure with history of myocardial infarction", 2),
        ("s/p CABG, heart failure", 1),
        ("History of heart failure", 0),
        ("Myocardial infarction, old", 1),
        ("Z.n. Myokardinfarkt", 1),
        ("Non-ST elevation MI", 1),
        ("Type 2 diabetes with neuropathy", 2),
        ("Diabetes mellitus ohne Komplikationen", 1),
        ("Prediabetes", 0),
        ("Nicht-ST-Hebungsinfarkt", 1),
        ("Nicht primär insulinabhängiger Diabetes mellitus", 1),
        ("Diabetes insipidus", 0),
    ],
)
def test_multimorbidity_by_name(text, score):
    assert value("multimorbidity", condition(text)) == score


@pytest.mark.parametrize(
    ("name", "record", "expected"),
    [
        *(
            ("neurologic_disorder", condition((ICD10CM, c)), True)
            for c in ("G20", "F03.90", "G40.909", "G43.909")
        ),
        ("neurologic_disorder", condition((ICD10CM, "I63.9")), False),
        ("depression", condition((ICD10CM, "F33.1")), True),
        ("depression", condition("Depressive Episode"), True),
        ("depression", condition((ICD10CM, "F33.1"), "remission"), True),
        ("depression", condition((ICD10CM, "F33.1"), "resolved"), False),
        ("depression", condition("ST depression"), False),
        ("depression", condition((ICD10CM, "F33.1"), None, abatementBoolean=True), False),
    ],
)
def test_neurologic_disorder_and_depression(name, record, expected):
    assert value(name, record) is expected


@pytest.mark.parametrize(
    ("code", "expected"), [("no-known-problems", False), ("no-problem-info", None)]
)
def test_no_known_problems_is_a_list_and_no_information_is_not(code, expected):
    entry = condition(("http://hl7.org/fhir/uv/ips/CodeSystem/absent-unknown-uv-ips", code))
    assert assess(entry)["features"]["dementia"]["value"] is expected


def test_a_family_members_history_is_not_the_patients():
    relative = {"resourceType": "FamilyMemberHistory", "condition": [{"code": coded(*ALZHEIMER)}]}
    assert (
        value("dementia", relative, condition((ICD10CM, "Z82.0", "Family history of dementia")))
        is False
    )


def test_the_dead_get_features_but_no_model_and_death_counts_from_its_date():
    chart = patient(deceasedDateTime=ago(1)), condition(ALZHEIMER), order("Colectomy")
    dead, alive = assess(*chart), assess(*chart, at=ago(2))
    assert (dead["features"]["dementia"]["value"], dead["models"], dead["cards"]) == (True, [], [])
    assert alive["models"]


def test_cannot_assess_outweighs_an_empty_list_but_not_a_diagnosis():
    assert value("dementia", stated("dementia", "cannot assess")) is None
    assert value("dementia", stated("dementia", "cannot assess"), condition(ALZHEIMER)) is True


def test_a_no_dated_by_its_day_yields_to_that_days_diagnosis():
    chart = (
        stated("dementia", False, when="2026-03-02"),
        condition(ALZHEIMER, recordedDate="2026-03-02T09:00:00Z"),
    )
    assert value("dementia", *chart, at="2026-03-03T09:00:00Z") is True


@pytest.mark.parametrize("content", [{"data": "RGVtZW50aWE="}, {"url": "Binary/1"}])
def test_a_note_is_passed_over_and_spoils_no_list(content):
    note = {"resourceType": "DocumentReference", "content": [{"attachment": content}]}
    assert value("dementia", note) is False
