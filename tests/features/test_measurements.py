import pytest

from cds_service.assess import Assessor
from cds_service.config import Config
from tests.support.assessing import assess, feature, value
from tests.support.charts import (
    CREATININE,
    HIP,
    LOINC,
    SNOMED,
    WEIGHT,
    ago,
    coded,
    observation,
    order,
    patient,
    stated,
)


@pytest.mark.parametrize(
    ("born", "years", "months"),
    [
        ("1955-06-15", 70, 840),
        ("1955-06-16", 69, 839),
        ("1941", 83, 1007),
        ("1941-06", 84, 1008),
        (None, None, None),
        ("15.06.1955", None, None),
        ("2030-01-01", None, None),
    ],
)
def test_age(born, years, months):
    features = assess(patient(birthDate=born), at="2025-06-15T09:00:00Z")["features"]
    assert (features["age_years"]["value"], features["age_months"]["value"]) == (years, months)


def clearance(*records, sex="male"):
    """For an 80-year-old of 72 kg, this is 60 over the creatinine."""
    weight = observation(WEIGHT, 72, "kg", when=ago(100))
    return value("creatinine_clearance", patient(gender=sex), weight, *records)


@pytest.mark.parametrize(
    ("record", "mg_per_dl"),
    [
        (observation(CREATININE, 1.2, "mg/dL"), 1.2),
        (observation(CREATININE, 88, "umol/L"), 0.99548),
        (observation(CREATININE, valueQuantity={"value": 88, "unit": "µmol/l"}), 0.99548),
        (observation(CREATININE, valueQuantity={"value": "1.2", "unit": "MG/DL"}), 1.2),
        (observation(CREATININE, "1,2 mg/dl"), 1.2),
        (observation(CREATININE, "<0.5 mg/dL"), 0.5),
        (observation((LOINC, "38483-4"), 1.2, "mg/dL"), 1.2),
        (observation(CREATININE, 88), None),
        (observation(CREATININE, 1.2), None),
        (observation(CREATININE, 88, "mg/dL"), None),
        (observation(CREATININE, 0, "mg/dL"), None),
        (observation(CREATININE, 1.2, "kg"), None),
        (observation(CREATININE, "haemolysed"), None),
        (observation(CREATININE, 1.2, "mg/dL", when=ago(91)), None),
        (observation((LOINC, "62238-1"), 55, "mL/min/{1.73_m2}"), None),
    ],
)
def test_creatinine_is_converted_and_never_guessed(record, mg_per_dl):
    assert clearance(record) == (mg_per_dl and pytest.approx(60 / mg_per_dl, rel=1e-4))


def test_the_latest_usable_value_wins():
    old, new = (observation(CREATININE, v, "mg/dL", when=ago(d)) for v, d in ((3, 9), (2, 5)))
    assert clearance(new, old, observation(CREATININE, 88)) == pytest.approx(30)


def test_sex_and_pounds():
    creatinine = observation(CREATININE, 1, "mg/dL")
    assert clearance(creatinine, sex="female") == pytest.approx(51)
    assert clearance(creatinine, sex="unknown") is None
    assert clearance(creatinine, observation(WEIGHT, 158.733, "[lb_av]")) == pytest.approx(60, 1e-5)


def test_a_result_is_invisible_until_it_is_issued():
    frailty = observation((SNOMED, "763264000"), 6, when=ago(5), issued=ago(3))
    assert value("frailty", frailty, at=ago(4)) is None
    assert value("frailty", frailty, at=ago(2)) == 6


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (3, 3),
        ("III", 3),
        ("3E", 3),
        ("ASA IV E", 4),
        ("ASA class 2 - mild systemic disease", 2),
        ("II-III", 3),
        ("II or III", 3),
        ("ASA3", 3),
        *(
            (text, None)
            for text in (
                "not assessed, i.e. pending",
                "s. Protokoll v. 12.3.",
                "100 mg 1-0-0",
                "1-0-0",
                "i.e. pending",
            )
        ),
        ("ASA 2 (Mallampati III)", 2),
        ((SNOMED, "413497009"), 3),
        ({"text": "ASA II"}, 2),
        (6, None),
        (2.5, None),
        ("pending", None),
    ],
)
def test_asa_class(given, expected):
    assert value("asa_class", observation((LOINC, "97816-3"), given)) == expected


def test_cannot_assess_is_unknown_and_not_asked_again():
    declined = stated("frailty", dataAbsentReason=coded("urn:reason", "not-performed"))
    assert "cannot assess" in feature("frailty", declined)["why"]
    assert "frailty" in assess(order(HIP))["models"][0]["ask"]
    assert "frailty" not in assess(order(HIP), declined)["models"][0]["ask"]


HEIGHT = LOINC, "8302-2"
MORSE = LOINC, "59460-6"


@pytest.mark.parametrize(
    ("name", "records", "expected"),
    [
        ("albumin", [observation((LOINC, "1751-7"), 35, "g/L")], 3.5),
        ("albumin", [observation((LOINC, "1751-7"), 3.5, "g/dL", when=ago(91))], None),
        ("crp", [observation((LOINC, "1988-5"), 12, "mg/L")], 1.2),
        ("crp", [observation((LOINC, "1988-5"), 12, "mg/dL")], 12),
        ("crp", [observation((LOINC, "1988-5"), 12)], None),
        ("crp", [observation((LOINC, "1988-5"), 12, "mg/L", when=ago(91))], None),
        *(
            (name, [stated(name, number)], number)
            for name, number in (("crp", 2), ("albumin", 3), ("bmi", 21))
        ),
        ("frailty", [observation((SNOMED, "763264000"), "4-6")], None),
        (
            "crp",
            [
                observation(
                    (LOINC, "1988-5"), valueQuantity={"value": 5, "comparator": "<", "unit": "mg/l"}
                )
            ],
            0.5,
        ),
        ("bmi", [observation((LOINC, "39156-5"), 27.5, "kg/m2")], 27.5),
        ("bmi", [observation(WEIGHT, 81, "kg"), observation(HEIGHT, 1.8, "m", when=ago(4000))], 25),
        ("bmi", [observation(WEIGHT, 178.574, "lbs"), observation(HEIGHT, 70.866, "[in_i]")], 25),
        (
            "bmi",
            [observation(WEIGHT, 81, "kg", when=ago(366)), observation(HEIGHT, 180, "cm")],
            None,
        ),
        ("bmi", [observation(WEIGHT, 81, "kg"), observation(HEIGHT, 180)], None),
        (
            "bmi",
            [
                observation(WEIGHT, 81, "kg"),
                observation(HEIGHT, 180, "cm"),
                observation((LOINC, "39156-5"), 30, "kg/m2", when=ago(9)),
            ],
            25,
        ),
        ("frailty", [observation((SNOMED, "763264000"), {"text": "6 - Moderately frail"})], 6),
        ("frailty", [observation("Clinical Frailty Scale (CFS)", valueInteger=6)], 6),
        ("frailty", [observation((SNOMED, "763264000"), 6, when=ago(366))], None),
        ("asa_class", [observation((LOINC, "97816-3"), 3, when=ago(181))], None),
        ("fall_risk", [observation(MORSE, 45)], True),
        ("fall_risk", [observation(MORSE, 40)], False),
        ("fall_risk", [observation(MORSE, 60, when=ago(91))], None),
        ("fall_risk", [observation((LOINC, "59461-4"), (LOINC, "LA13040-3"))], True),
        ("fall_risk", [observation((LOINC, "59461-4"), (LOINC, "LA13039-5"))], None),
    ],
)
def test_other_measurements(name, records, expected):
    assert value(name, *records) == (expected and pytest.approx(expected, rel=1e-4))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"category": None}, 3.5),
        ({"valueQuantity": {"value": 3.5, "code": "g/dL", "unit": "grams per decilitre"}}, 3.5),
        ({"valueQuantity": {"value": 3.5, "code": "local-7", "unit": "g/dL"}}, 3.5),
        ({"valueQuantity": {"unit": "g/dL"}}, None),
        ({"valueQuantity": {"value": "clotted", "unit": "g/dL"}}, None),
        ({"valueQuantity": None}, None),
        ({"effectiveDateTime": None}, None),
        ({"effectiveDateTime": None, "issued": ago(1)}, 3.5),
        ({"effectiveDateTime": None, "effectivePeriod": {"start": ago(1)}}, 3.5),
        ({"effectiveDateTime": ago(1)[:7]}, 3.5),
        ({"effectiveDateTime": "2180-01-01"}, None),
        ({"code": coded("urn:local", "1", "Serum albumin")}, 3.5),
        ({"code": coded("urn:oid:2.16.840.1.113883.6.1", "1751-7")}, 3.5),
    ],
)
def test_observations_as_real_exports_write_them(fields, expected):
    assert value("albumin", observation((LOINC, "1751-7"), 3.5, "g/dL", **fields)) == expected


@pytest.mark.parametrize(("days", "known"), [(364, True), (366, False)])
def test_the_weight_for_the_clearance_holds_for_a_year(days, known):
    chart = observation(CREATININE, 1, "mg/dL"), observation(WEIGHT, 72, "kg", when=ago(days))
    assert (value("creatinine_clearance", *chart) is not None) is known


@pytest.mark.parametrize(
    ("zone", "age", "frailty"), [("Europe/Berlin", 70, 5), ("America/New_York", 69, None)]
)
def test_days_and_times_without_a_zone_are_the_sites(zone, age, frailty):
    chart = patient(birthDate="1955-06-15"), stated("frailty", 5, when="2025-06-15T00:30:00")
    features = assess(*chart, at="2025-06-14T23:00:00Z", assessor=Assessor(Config(timezone=zone)))[
        "features"
    ]
    assert (features["age_years"]["value"], features["frailty"]["value"]) == (age, frailty)
