import pytest

from tests.support.assessing import assess, feature, value
from tests.support.charts import (
    ALZHEIMER,
    CAM,
    HIP,
    SNOMED,
    ago,
    ahead,
    appointment,
    coded,
    condition,
    drug,
    hypertension,
    observation,
    order,
    procedure,
    stated,
    statement,
)

SURGICAL = [coded(SNOMED, "387713003")]
KNEE = SNOMED, "609588000"


def kind(*records, **options):
    operation = assess(*records, **options)["operation"]
    return operation and (operation["kind"] or "unknown")


def period(start, end):
    return {"start": start, "end": end}


@pytest.mark.parametrize(
    ("what", "expected"),
    [
        (HIP, "hip_replacement"),
        (("http://www.cms.gov/Medicare/Coding/ICD10", "0SRC0J9"), "knee_replacement"),
        (("http://fhir.de/CodeSystem/bfarm/ops", "5-820.00"), "hip_replacement"),
        ("Arthroplasty, hip, total, left", "hip_replacement"),
        ("Right TKA", "knee_replacement"),
        ("Hüft-TEP rechts", "hip_replacement"),
        ("Laparoscopic sigmoid colectomy", "colectomy"),
        ("CABG x3", "cabg"),
        ("Transcatheter aortic valve replacement", "valve_transcatheter"),
        ("Femoro-popliteal bypass", "leg_revascularisation"),
        ("Cataract extraction", "cataract"),
        ("Cystoscopy and colectomy", "colectomy"),
        ("Surgery", "unknown"),
        ("X-ray hip replacement", None),
        ("Referral for knee replacement", None),
        ("Mobilise after hip replacement", None),
        ("Full blood count", None),
        ("NPO for surgery", None),
        *(
            (text, "hip_replacement")
            for text in ("Z.n. Sturz, Hüft-TEP rechts", "S/P fall - total hip replacement")
        ),
        *((text, "colectomy") for text in ("Colectomy and X-ray", "Colectomy mit Sonographie")),
        ("Wirbelsäulen-OP", "unknown"),
        *(
            (text, None)
            for text in (
                "Kontrolle nach Hüft-TEP",
                "Keine Hüft-TEP",
                "Post colectomy diet",
                "Total hip replacement cancelled",
                "Tracheostomy care",
            )
        ),
        ((*HIP, "Referral for hip replacement"), None),
        ("Revision of previous total hip arthroplasty", "hip_revision"),
        ("Colectomy with ultrasound", "colectomy"),
        ("Pelvic exenteration and vulvectomy", "unknown"),
    ],
)
def test_the_kind_by_code_or_name(what, expected):
    assert kind(order(what)) == expected


def test_the_category_tells_an_operation_from_other_orders():
    assert kind(order("Quux procedure", category=SURGICAL)) == "unknown"
    assert kind(order("Hip replacement series", category=[coded(SNOMED, "363679005")])) is None


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (order(HIP, occurrenceDateTime=ahead(89)), True),
        (order(HIP, occurrenceDateTime=ahead(91)), False),
        (order(HIP, occurrenceDateTime=ago(hours=3)), True),
        (order(HIP, occurrenceDateTime=ago(8), authoredOn=ago(20)), False),
        (order(HIP, authoredOn=ago(179)), True),
        (order(HIP, authoredOn=ago(181)), False),
        (order(HIP, status="revoked"), False),
        (order(HIP, status="draft"), False),
        (order(HIP, status="completed"), False),
        (order(HIP, doNotPerform=True), False),
        (appointment(HIP, start=ahead(5)), True),
        (appointment("Orthopaedic surgery", start=ahead(5), minutesDuration=15), False),
        (appointment(HIP, start=ahead(5), appointmentType=coded("urn:type", "FOLLOWUP")), False),
        (order(HIP, category=[coded(SNOMED, "363679005")]), False),
        (appointment(HIP, start=ahead(5), status="cancelled"), False),
        (procedure(HIP, status="preparation"), True),
        (procedure(HIP, status="in-progress"), True),
        (procedure(HIP, performedDateTime=ago(6)), True),
        (procedure(HIP, performedDateTime=ago(8)), False),
        (procedure(HIP, performedDateTime=ago(1), status="not-done"), False),
        (procedure(HIP), False),
        (procedure(HIP, performedDateTime=ago(1), notDone=True), False),
    ],
)
def test_which_records_are_the_operation(record, expected):
    assert (kind(record) is not None) is expected


def test_performed_comes_before_next_and_next_before_undated():
    undated, later = order("Colectomy"), order("CABG", occurrenceDateTime=ahead(30))
    sooner = order(KNEE, occurrenceDateTime=ahead(9))
    assert kind(undated, later, sooner) == "knee_replacement"
    assert (
        kind(undated, later, sooner, procedure(HIP, performedDateTime=ago(2))) == "hip_replacement"
    )


def test_a_minor_procedure_does_not_hide_a_major_operation():
    scope = procedure("Colonoscopy", performedDateTime=ago(2))
    assert kind(scope, order("Colectomy", occurrenceDateTime=ahead(9))) == "colectomy"


def test_performing_it_closes_the_order_but_not_a_later_one():
    done = procedure(HIP, performedDateTime=ago(20))
    assert kind(done, order(HIP, authoredOn=ago(50))) is None
    assert kind(done, order(HIP, authoredOn=ago(5))) == "hip_replacement"
    assert (
        kind(done, order(HIP, authoredOn=ago(50), occurrenceDateTime=ahead(60)))
        == "hip_replacement"
    )


def test_the_records_of_one_case_are_read_together():
    booked = appointment("Surgery", start=ahead(5), minutesDuration=110, id="a1")
    found = assess(order(HIP, occurrenceDateTime=ahead(5), id="o1"), booked)
    assert found["operation"]["evidence"] == ["Appointment/a1", "ServiceRequest/o1"]
    assert found["features"]["surgery_minutes"]["value"] == 110


def test_an_appointment_that_only_says_surgery_takes_its_kind_from_the_undated_order():
    assert kind(appointment("Surgery", start=ahead(5)), order(HIP)) == "hip_replacement"


@pytest.mark.parametrize(
    ("records", "minutes"),
    [
        ([order(HIP)], None),
        ([procedure(HIP, performedPeriod=period(ago(minutes=9), ago(minutes=8)))], None),
        ([order(HIP, occurrencePeriod=period(ahead(2), ahead(2, minutes=95)))], 95),
        ([order(HIP, occurrencePeriod=period(ahead(2), ahead(2, hours=17)))], None),
        ([order(HIP, occurrencePeriod=period(ahead(2)[:10], ahead(2)[:10]))], None),
        ([order(HIP, occurrenceTiming={"repeat": {"duration": 2, "durationUnit": "h"}})], 120),
        ([order(HIP), stated("surgery_minutes", 2, unit="h")], 120),
        (
            [
                order(HIP, occurrencePeriod=period(ago(hours=9), ago(hours=8))),
                procedure(HIP, performedPeriod=period(ago(hours=9), ago(hours=6))),
            ],
            180,
        ),
    ],
)
def test_surgery_minutes(records, minutes):
    assert value("surgery_minutes", *records) == minutes


def test_the_performed_duration_is_not_known_during_the_operation():
    done = procedure(HIP, performedPeriod=period(ago(hours=9), ago(hours=6)))
    assert value("surgery_minutes", done, at=ago(hours=8)) is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Hip replacement", False),
        ("Gastric bypass", False),
        ("Coronary artery bypass graft", True),
        ("Mitral valve replacement", True),
        ("Off-pump CABG", False),
        ("CABG without cardiopulmonary bypass", False),
        ("TAVI", False),
        ("CABG w/o CPB", False),
        ("CABG x3, no pump", False),
        ("Surgery", None),
    ],
)
def test_bypass(name, expected):
    assert value("bypass", order(name)) is expected


def test_assumed_bypass_says_so_and_yields_to_an_answer():
    assert "assumed" in feature("bypass", order("CABG"))["note"]
    assert value("bypass", order("CABG"), stated("bypass", False, when=ago(5))) is False


def test_isolation_is_unknown_unless_ordered():
    assert value("isolation", order(HIP)) is None
    assert value("isolation", order(HIP), order("Contact precautions")) is True
    assert value("isolation", order(HIP), order("Contact precautions", status="completed")) is None


def test_an_answer_belongs_to_one_operation():
    earlier = procedure(KNEE, performedDateTime=ago(15)), stated("asa_class", 2, when=ago(16))
    assert value("asa_class", *earlier, order(HIP)) is None
    other = order(KNEE, occurrenceDateTime=ahead(60), id="knee")
    answer = stated("surgery_minutes", 60, focus=[{"reference": "ServiceRequest/knee"}])
    assert value("surgery_minutes", other, answer) == 60
    assert value("surgery_minutes", other, answer, order(HIP, occurrenceDateTime=ahead(2))) is None


def test_after_the_operation_the_inputs_stay_those_of_its_start_but_the_bundle_moves_on():
    found = assess(
        hypertension(),
        procedure(HIP, performedDateTime=ago(2)),
        condition(ALZHEIMER, recordedDate=ago(1)),
        stated("frailty", 6),
    )
    assert found["features"]["dementia"]["value"] is False
    assert found["features"]["frailty"]["value"] == 6
    assert "dementia" in found["cards"][0]["summary"]


PCS = "http://www.cms.gov/Medicare/Coding/ICD10"


@pytest.mark.parametrize(
    ("what", "risk", "cavity"),
    [
        ("Cataract surgery", 1, False),
        ("Open reduction and internal fixation of hip", 2, False),
        ("Colectomy", 2, None),
        ("Open colectomy", 2, True),
        ("Colectomy, not laparoscopic", 2, None),
        ("Laparoscopic colectomy", 2, False),
        ("Laparoscopic converted to open colectomy", 2, True),
        ((PCS, "0DTF0ZZ"), 2, True),
        ((PCS, "0DTF4ZZ"), 2, False),
        ("Exploratory laparotomy", 2, True),
        ("Whipple procedure, open", 3, True),
        ("Surgery", None, None),
    ],
)
def test_esc_class_and_cavity(what, risk, cavity):
    assert (value("surgical_risk", order(what)), value("open_cavity", order(what))) == (
        risk,
        cavity,
    )


def test_with_only_the_operations_day_known_that_days_history_came_before_it():
    day = ago(3)[:10]
    morning = f"{day}T04:00:00Z"
    features = assess(
        procedure(HIP, performedDateTime=day),
        condition("Hip fracture", recordedDate=morning),
        condition("Delirium", "resolved", recordedDate=f"{day}T22:00:00Z"),
        statement("Diazepam", dateAsserted=morning),
    )["features"]
    names = "hip_fracture", "benzodiazepine", "medication_count", "delirium_history"
    assert [features[name]["value"] for name in names] == [True, True, 1, False]


@pytest.mark.parametrize(
    "text", ["Contact isolation not required", "Discontinue contact isolation"]
)
def test_lifted_isolation_is_not_isolation(text):
    assert value("isolation", order(HIP), order(text)) is None


@pytest.mark.parametrize(("name", "expected"), [("bypass", False), ("isolation", None)])
def test_an_answer_from_an_earlier_operation_is_not_carried_over(name, expected):
    earlier = procedure("CABG", performedDateTime=ago(15)), stated(name, True, when=ago(15))
    assert value(name, *earlier, order(HIP)) is expected


def test_what_follows_the_start_of_the_operation_is_read_from_the_present_chart():
    found = assess(
        hypertension(),
        procedure("Off-pump CABG", performedDateTime=ago(2)),
        procedure((SNOMED, "63697000"), performedDateTime=ago(1.95)),
        order("Contact precautions", authoredOn=ago(1)),
        drug("Lorazepam", authoredOn=ago(1)),
        observation(CAM, True),
    )
    names = "bypass", "isolation", "delirium_now", "benzodiazepine"
    assert [found["features"][name]["value"] for name in names] == [True, True, True, False]
    assert "**Drugs to review:** lorazepam" in found["cards"][0]["detail"]


def test_an_order_in_an_older_version_leaves_the_orders_in_doubt():
    found = assess(order(HIP, resourceType="ProcedureRequest"))
    assert list(found["unread"]) == ["ServiceRequest"]
    assert "could not be read" in found["not_applied"]["surge-ahead"]
