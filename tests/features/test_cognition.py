import pytest

from tests.support.assessing import assess, value
from tests.support.charts import (
    CAM,
    DELIRIUM,
    ICD10CM,
    LOINC,
    SNOMED,
    admission,
    ago,
    condition,
    observation,
    stated,
)

FOUR_AT = SNOMED, "1239211000000103"
MOCA = LOINC, "72172-0"


def cam_items(*answers):
    codes = "95813-2", "95812-4", "95814-0", "95815-7"
    return [observation((LOINC, c), a) for c, a in zip(codes, answers, strict=False)]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([], None),
        ([observation(CAM, (SNOMED, "10828004"))], True),
        ([observation("CAM-ICU", "Positive")], True),
        ([observation(CAM, "Negative for delirium")], False),
        ([observation(CAM, "No data")], None),
        *(
            ([observation(CAM, text)], True)
            for text in (
                "Positive (delirium present)",
                "Positive - MD notified",
                "CAM +",
                "positiv",
            )
        ),
        ([observation(CAM, "1 - Negative")], False),
        *(
            ([observation(CAM, text)], True)
            for text in ("Hypoactive delirium", "Positive RASS -1", "Delirium: yes")
        ),
        *(
            ([observation(CAM, text)], False)
            for text in ("Delirium: none", "Delirium (ruled out)", "Delir: nein")
        ),
        *(
            ([observation(CAM, text)], None)
            for text in ("Delirium, unlikely", "No, patient asleep")
        ),
        ([observation(CAM, False, when=ago(hours=20)), observation(CAM, "see note")], None),
        (
            [observation(CAM, False, when=ago(hours=20)), observation(CAM, "Unable to assess")],
            False,
        ),
        ([observation("Nu-DESC", 1), observation((SNOMED, "1351995008"), 3)], False),
        (
            [
                condition(DELIRIUM, recordedDate=ago(hours=1), onsetDateTime=ago(1)),
                observation(CAM, False),
            ],
            True,
        ),
        (
            [
                condition(DELIRIUM, recordedDate=None, context={"reference": "Encounter/e"}),
                admission(ago(12), id="e", **{"class": "inpatient"}),
            ],
            True,
        ),
        ([observation(CAM, "No - unable to assess")], None),
        ([observation(CAM, interpretation=[{"coding": [{"code": "POS"}]}])], True),
        ([observation("Confusion Assessment Method-ICU (CAM-ICU)", "Positive")], True),
        ([stated("delirium_now", True, when=ago(hours=5)), observation(CAM, False)], True),
        ([condition("Delirium likely due to UTI", recordedDate=ago(1))], True),
        ([condition("Gram negative sepsis with delirium", recordedDate=ago(1))], True),
        ([condition(DELIRIUM, verification="provisional", recordedDate=ago(1))], True),
        ([condition(DELIRIUM, recordedDate=ago(hours=1)), observation(CAM, False)], True),
        ([condition(DELIRIUM, recordedDate=ago(900)), admission(ago(901), status="unknown")], None),
        ([condition(DELIRIUM, recordedDate=ago(8)), admission(ago(12), ago(1))], None),
        ([observation(CAM, "Unable to assess")], None),
        ([observation(CAM, True, when=ago(hours=23)), observation(CAM, False)], True),
        ([observation(CAM, True, when=ago(hours=25))], None),
        ([observation(CAM, True, when=ago(1)[:10])], True),
        ([observation(CAM, True, status="entered-in-error")], None),
        ([observation(FOUR_AT, 4)], True),
        ([observation(FOUR_AT, 3)], False),
        ([observation("Nu-DESC total score", 2)], True),
        ([observation((SNOMED, "1351995008"), 4)], True),
        (cam_items(True, True, False, True), True),
        (cam_items(True, False, True, True), False),
        (cam_items(True, True, False, False), False),
        (cam_items(True, True, False), None),
        ([condition(DELIRIUM, recordedDate=ago(6))], True),
        ([condition(DELIRIUM, recordedDate=ago(8))], None),
        ([condition(DELIRIUM, recordedDate=ago(8)), admission(ago(12))], True),
        ([condition(DELIRIUM, "resolved", recordedDate=ago(2))], None),
        ([condition("History of delirium", recordedDate=ago(2))], None),
        ([condition(DELIRIUM, recordedDate=ago(2)), observation(CAM, False)], False),
    ],
)
def test_delirium_now(records, expected):
    assert value("delirium_now", *records, at=ago()) is expected


def test_a_negative_screen_from_a_cut_off_list_is_not_a_no():
    assert value("delirium_now", observation(CAM, False), gaps=["Observation"]) is None


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([], False),
        ([condition(DELIRIUM, "resolved")], True),
        ([observation(CAM, True, when=ago(300))], True),
        ([observation(CAM, True)], False),
        ([condition(DELIRIUM, recordedDate=ago(2)), observation(CAM, False)], True),
    ],
)
def test_delirium_history(records, expected):
    assert value("delirium_history", *records) is expected


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (condition((ICD10CM, "G31.84")), True),
        (observation(MOCA, 22), True),
        (observation(MOCA, 23), False),
        (observation(MOCA, "18/30"), True),
        (observation(MOCA, "18/22"), False),
        (observation(MOCA, 10, when=ago(366)), False),
        (observation((LOINC, "72106-8"), 24), True),
        (observation((LOINC, "72106-8"), "<25"), True),
        (observation((LOINC, "72233-0"), 0), True),
        (observation((LOINC, "72233-0"), 3), False),
        (observation((LOINC, "72106-8"), 25), False),
    ],
)
def test_cognitive_impairment(record, expected):
    assert value("cognitive_impairment", record) is expected


def subscores(*records):
    features = assess(*records)["features"]
    return [features[f"moca_{part}"]["value"] for part in ("memory", "orientation", "fluency")]


def test_subscores_come_from_a_total_only_when_it_is_30():
    assert subscores(observation(MOCA, 30)) == [5, 6, 1]
    assert subscores(observation(MOCA, 29)) == [None, None, None]


def test_zero_is_a_value_and_an_impossible_score_is_not():
    answers = stated("moca_memory", 0), stated("moca_orientation", 7), stated("moca_fluency", False)
    assert subscores(*answers) == [0, None, 0]


def test_subscores_hold_for_a_year():
    answers = stated("moca_memory", 2, when=ago(364)), stated("moca_orientation", 5, when=ago(366))
    assert subscores(*answers) == [2, None, None]
