import gc
import random
import statistics
import weakref
from datetime import datetime

import pytest

from cds_service.assess import Assessor
from cds_service.config import Config
from cds_service.features import screening
from cds_service.features.daily import daily_gaps, daily_inputs, daily_values, search_codes
from cds_service.features.registry import FEATURES
from tests.support import charts
from tests.support.assessing import default_assessor
from tests.support.charts import LOINC, SNOMED, admission, coded, observation, procedure, stated
from tests.support.courses import AT, course_of, dose, hour, records_of, screen

PULSE, TEMPERATURE, SODIUM = ((LOINC, code) for code in ("8867-4", "8310-5", "2951-2"))
RASS = SNOMED, "1345050000"
DAY = 86400


def pulse(hours, value, **fields):
    return observation(PULSE, value, "/min", hour(hours), **fields)


def of(subject, *resources, **options):
    found = daily_values(course_of(*resources, **options), AT)
    return {n.partition(".")[2]: v for n, v in found.items() if n.startswith(f"{subject}.")}


def test_the_statistics_of_a_measure():
    day = [pulse(-24, 60), pulse(-9, 90), pulse(-1, 75)]
    assert of("heart_rate", pulse(-30, 140), pulse(-25, 50), *day, pulse(0, 200)) == {
        **{"mean_24h": 75, "sd_24h": pytest.approx(statistics.pstdev([60, 90, 75]))},
        **{"max_24h": 90, "min_24h": 60, "range_24h": 30, "max": 140, "min": 50, "latest": 75},
    }
    assert of("heart_rate", pulse(-30, 70)) == {"max": 70, "min": 70, "latest": 70}
    assert daily_values(course_of(), AT) == {"age_years": 80, "male": 0}


@pytest.mark.parametrize(
    ("subject", "what", "value", "unit", "latest"),
    [
        ("temperature", TEMPERATURE, 98.6, "[degF]", 37),
        ("temperature", TEMPERATURE, 99, "Cel", None),
        ("temperature", TEMPERATURE, 37, None, None),
        ("temperature", TEMPERATURE, "37,5 °C", None, 37.5),
        ("glucose", (LOINC, "14749-6"), 5, "mmol/L", 90.08),
        ("creatinine", charts.CREATININE, 88.4, "umol/L", 1),
        ("sodium", SODIUM, 140, "mg/dL", None),
        ("inr", (LOINC, "6301-6"), 2.5, None, 2.5),
        ("rass", RASS, -4, None, -4),
        ("rass", RASS, "-3 Moderate sedation", None, -3),
        ("rass", "RASS score", "+2", None, 2),
        ("rass", RASS, -9, None, None),
        ("heart_rate", PULSE, "-70", None, None),
    ],
)
def test_units_are_converted_and_never_guessed(subject, what, value, unit, latest):
    found = of(subject, observation(what, value, unit, hour(-1))).get("latest")
    assert found == (None if latest is None else pytest.approx(latest))


def test_components_count_and_void_records_do_not():
    part = {"code": coded(LOINC, "8480-6"), "valueQuantity": {"value": 120, "unit": "mmHg"}}
    panel = observation((LOINC, "85354-9"), when=hour(-1), component=[part])
    assert of("systolic_pressure", panel)["latest"] == 120
    assert of("systolic_pressure", panel | {"status": "cancelled"}) == {}
    others = [{"status": "entered-in-error"}, {"subject": {"reference": "Patient/x"}}]
    others += [{"effectiveDateTime": "yesterday"}, {"effectiveDateTime": None}]
    assert of("heart_rate", *(pulse(-1, 70, **fields) for fields in others)) == {}


def test_the_latest_is_the_last_taken_of_those_issued():
    late = pulse(-5, 50, issued=hour(-1))
    assert of("heart_rate", late, pulse(-3, 60), pulse(-2, 70, issued=hour(1)))["latest"] == 60


def test_a_day_alone_counts_once_it_is_over():
    days = [observation(PULSE, n, "/min", f"2024-06-{n // 10:02}") for n in (90, 100)]
    assert of("heart_rate", *days)["max_24h"] == 90
    assert of("heart_rate", pulse(-9, 70, issued="2024-06-10")) == {}


def test_every_tool_is_a_screen():
    four_at = stated("4at", 6, effectiveDateTime=hour(-2))
    found = of("delirium_screen", screen(-9, "Negative"), four_at, screen(-1, "Unable to assess"))
    assert (found["latest"], found["mean_24h"]) == (1, 0.5)
    assert of("4at", four_at)["latest"] == 6


def test_doses():
    given = [dose("Ativan", -30, 4), dose("lorazepam", -9, 2), dose("lorazepam", -1, 500, "mcg")]
    void = [
        dose("lorazepam", -2, 9, status="not-done"),
        dose("lorazepam", -2, 9, method="Not Given per Sliding Scale"),
        dose("lorazepam", -2, 9, method="Hold Dose"),
        dose("lorazepam", -2, 9, notGiven=True),
        dose("lorazepam", -2, 0),
    ]
    assert of("lorazepam", *given, *void) == {
        **{"dose_total_24h": 2.5, "dose_max_24h": 2, "dose_max": 4, "dose_latest": 0.5},
        "doses_24h": 2,
    }
    assert of("benzodiazepine", *given, *void) == {"doses_24h": 2}
    assert set(of("haloperidol", *given).values()) == {0}


@pytest.mark.parametrize(
    "unsized",
    [
        dose("oxycodone", -1, 1, "TAB"),
        dose("oxycodone", -1),
        dose("oxycodone acetaminophen", -1, 5),
    ],
)
def test_a_dose_of_unknown_size_is_counted_but_not_added(unsized):
    assert of("oxycodone", dose("oxycodone", -9, 5), unsized) == {"dose_max": 5, "doses_24h": 2}


def test_a_formulary_code_is_the_drug_that_was_ordered():
    order = charts.drug("Haloperidol", id="o1")
    given = dose(("urn:example", "X9"), -1, 2, request={"reference": "MedicationRequest/o1"})
    assert of("haloperidol", order, given)["dose_latest"] == 2


@pytest.mark.parametrize("through_its_order", [False, True])
def test_a_dose_whose_medication_is_missing_is_not_none(through_its_order):
    order = charts.drug("Haloperidol", id="o1")
    given = dose(("urn:example", "X9"), -1, 2, request={"reference": "MedicationRequest/o1"})
    naming = order if through_its_order else given
    del naming["medicationCodeableConcept"]
    naming["medicationReference"] = {"reference": "Medication/lost"}
    chart = order, given, dose("lorazepam", -2, 1)
    assert of("haloperidol", *chart) == {}
    why = "an entry's Medication is missing"
    assert daily_gaps(course_of(*chart)) == {"MedicationAdministration": why}


def test_an_infusion_counts_once_it_has_ended():
    def infusion(amount, status="completed", **period):
        return dose("propofol", None, amount, status=status, effectivePeriod=period)

    ended, running = infusion(90, start=hour(-9), end=hour(-3)), {"start": hour(-3)}
    later = infusion(70, end=hour(2), **running), infusion(70, "in-progress", **running)
    assert of("propofol", ended, *later)["dose_total_24h"] == 90


def test_a_list_that_is_not_whole_is_unknown_and_never_zero():
    chart = pulse(-1, 70), dose("lorazepam", -1, 1)
    assert of("heart_rate", *chart, gaps=["Observation"]) == {}
    assert of("lorazepam", *chart, gaps=["Observation"])["dose_max"] == 1
    assert of("haloperidol", *chart, gaps=["MedicationAdministration"]) == {}
    assert of("haloperidol", pulse(-1, 70)) == {}
    course = course_of(*chart, gaps=["MedicationAdministration"])
    assert list(daily_gaps(course)) == ["MedicationAdministration"]
    assert daily_gaps(course, ["heart_rate.max"]) == {}
    assert daily_gaps(course_of(dose({"coding": "lorazepam"}, -1, 1)))
    assert daily_gaps(course_of(screen(-1, "Positive", effectiveDateTime="last night")))


def test_a_site_maps_its_own_codes(tmp_path):
    table = tmp_path / "site.csv"
    table.write_text("system,code,concept,unit\nurn:example,T1,temperature,degF\n")
    site = Assessor(Config(timezone="UTC", mappings=(str(table),)))
    reading = observation(("urn:example", "T1"), 104, when=hour(-1))
    assert of("temperature", reading, assessor=site)["latest"] == pytest.approx(40)
    assert ("urn:example", "T1") in search_codes(site.terms)
    assert ("urn:example", "T1") not in search_codes(site.terms, ["heart_rate.max"])
    assert site.queries == default_assessor().queries


def _records(chance, hours):
    """All that are made at that hour, some of them about earlier ones."""
    when, earlier = hour(hours), hour(hours - chance.uniform(0, 60))
    result = chance.choice(["Positive", "Negative"])
    drug = chance.choice(["lorazepam", "haloperidol", "donepezil", "zolpidem"])
    return [
        pulse(hours, chance.randint(40, 160)),
        observation(charts.CREATININE, chance.uniform(0.5, 5), "mg/dL", earlier, issued=when),
        observation(charts.WEIGHT, chance.uniform(40, 120), "kg", when),
        observation(charts.CAM, result, when=earlier, issued=when),
        dose(drug, hours, chance.randint(1, 5)),
        dose("propofol", None, 50, effectivePeriod={"start": earlier, "end": when}),
        charts.drug(drug, authoredOn=when),
        charts.condition(charts.PARKINSON, recordedDate=when, onsetDateTime=earlier),
    ]


@pytest.mark.parametrize("seed", range(25))
def test_records_made_later_change_no_input(seed):
    chance, site = random.Random(seed), default_assessor()
    earlier = [r for _ in range(4) for r in _records(chance, -chance.uniform(0.1, 70))]
    earlier = chance.sample(earlier, chance.randint(0, len(earlier)))
    earlier.append(charts.order(charts.HIP, authoredOn=hour(-90), occurrenceDateTime=hour(2)))
    later = [r for _ in range(4) for r in _records(chance, chance.uniform(0.01, 40))]
    billed = {"recordedDate": None, "encounter": {"reference": "Encounter/a"}}
    later += [charts.condition(what, **billed) for what in (charts.DELIRIUM, charts.ALZHEIMER)]
    later.append(procedure(charts.HIP, performedPeriod={"start": hour(2), "end": hour(5)}))
    died = {"dischargeDisposition": {"text": "Died"}}
    then = [admission(hour(-80), id="a"), *earlier]
    now = [admission(hour(-80), hour(50), id="a", hospitalization=died), *earlier, *later]
    chance.shuffle(now)

    def inputs(chart, at=AT):
        moment = site.moment(site.chart(records_of(*chart)), at)
        before_operation = {name: moment.model_input(name).value for name in FEATURES}
        return daily_values(course_of(*chart), at), before_operation

    assert inputs(now) == inputs(then)
    assert all(a != b for a, b in zip(inputs(now, AT + 3 * DAY), inputs(then), strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_neither_earlier_looks_nor_a_choice_of_inputs_changes_a_value(seed):
    chance = random.Random(seed)
    chart = [r for _ in range(30) for r in _records(chance, chance.uniform(-100, 100))]
    reused = course_of(*chart)
    for at in [AT + chance.uniform(-5, 5) * DAY for _ in range(6)]:
        everything = daily_values(course_of(*chart), at)
        assert daily_values(reused, at) == everything
        names = chance.sample(sorted(daily_inputs()), 200)
        assert daily_values(reused, at, names) == {
            n: everything[n] for n in names if n in everything
        }


@pytest.mark.parametrize(("day", "hours"), [("2024-03-09", 23), ("2024-11-02", 25)])
def test_mornings_follow_the_wall_clock(day, hours):
    site = Assessor(Config(timezone="America/New_York"))
    first = datetime.fromisoformat(f"{day}T05:00").replace(tzinfo=site.calendar.zone).timestamp()
    second = first + hours * 3600
    edge = [screen((at - AT) / 3600, r) for at, r in ((second - 60, "no"), (second, "yes"))]
    course = course_of(admission(f"{day}T05:00:00"), *edge, assessor=site)
    mornings = screening.mornings(course.admissions[0], site.calendar.zone, second + DAY)
    labels = {at: screening.delirious_on(course, at) for at in mornings}
    assert labels == {first: False, second: True, second + DAY: None}


def test_the_last_screen_is_one_that_was_understood_and_issued():
    later = screen(-5, "Unable to assess"), screen(-4, "See note"), screen(-3, "no", issued=hour(1))
    found = screening.last_screen(course_of(screen(-9, "yes"), *later), AT)
    assert (found.time, found.positive) == (AT - 9 * 3600, True)


@pytest.mark.parametrize(
    ("screens", "gaps", "outcome"),
    [
        ([screen(9, "no"), screen(167, "yes")], (), True),
        ([screen(9, "no"), screen(169, "yes")], (), False),
        ([screen(-30, "no"), screen(9, "Unable to assess")], (), None),
        ([screen(9, "no"), screen(20, "See note")], (), None),
        ([screen(9, "no")], ["Observation"], None),
        ([screen(9, "yes")], ["Observation"], True),
    ],
)
def test_the_outcome_of_an_operation(screens, gaps, outcome):
    assert screening.delirium_after(course_of(*screens, gaps=gaps), AT) is outcome


@pytest.mark.parametrize(
    ("start", "when", "result", "outcome"),
    [
        (-5, hour(1), "no", None),
        (-5, hour(0)[:10], "no", None),
        (3, hour(0)[:10], "no", None),
        (3, hour(9), "no", False),
        (-5, hour(24), "no", False),
        (-5, hour(24)[:10], "no", False),
        (3, hour(24)[:10], "no", False),
        (-5, hour(9), "yes", True),
    ],
)
def test_a_negative_screen_must_surely_follow_the_operation(start, when, result, outcome):
    """The hour -5 is midnight, which is how an operation with only a date begins."""
    course = course_of(screen(0, result, effectiveDateTime=when))
    assert screening.delirium_after(course, AT + start * 3600) is outcome


def test_delirious_just_before():
    assert screening.delirious_before(course_of(screen(-20, "yes"), screen(-2, "no")), AT)
    assert not screening.delirious_before(course_of(screen(-25, "yes"), screen(2, "yes")), AT)


def test_each_performed_case_is_listed_once():
    course = course_of(
        charts.order(charts.HIP, id="o", authoredOn=hour(-90), occurrenceDateTime=hour(0)),
        procedure(charts.HIP, id="hip", performedDateTime=hour(1)),
        procedure("Cystoscopy", performedDateTime=hour(2)),
        procedure("Open colectomy", id="colon", performedDateTime=hour(-900)),
        procedure("Open colectomy", status="not-done", performedDateTime=hour(-400)),
        charts.order("Total knee replacement", occurrenceDateTime=hour(900)),
    )
    cases = [[r.source for r in case.records] for case in screening.performed_operations(course)]
    assert cases == [["Procedure/colon"], ["Procedure/hip", "ServiceRequest/o"]]


def test_an_assessment_is_freed_without_the_garbage_collector():
    chart = _records(random.Random(0), -1)
    site, records = default_assessor(), records_of(admission(hour(-9)), *chart)
    watched = weakref.ref(records)
    gc.disable()
    try:
        assert site.assess(records, AT).to_json()
        assert daily_values(site.course(records), AT)
        del records
        assert watched() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("seed", range(10))
def test_a_batch_reads_the_same_inputs_as_a_hook(seed):
    chance, site = random.Random(seed), default_assessor()
    chart = [r for _ in range(5) for r in _records(chance, -chance.uniform(0, 50))]
    for total, code in ((50, "59460-6"), (None, "59453-1")):
        part = {"code": coded(LOINC, "59454-9"), "valueInteger": chance.choice([0, 25])}
        when = hour(-chance.uniform(0, 50))
        chart.append(observation((LOINC, code), total, when=when, component=[part]))
    chart = [one | {"status": "cancelled"} if chance.random() < 0.2 else one for one in chart]
    as_hook, as_batch = records_of(*chart), records_of(*chart)
    as_batch.is_sorted = True
    assert site.assess(as_batch, AT).features == site.assess(as_hook, AT).features
