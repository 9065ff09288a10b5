import pytest

from cds_service.chart.admissions import admissions_of
from cds_service.chart.person import Person, person_of
from cds_service.chart.places import Place
from cds_service.fhir.dates import HOUR
from cds_service.fhir.encode import encode
from cds_service.fhir.resources import Encounter
from tests.support.charts import admission, coded, patient
from tests.support.courses import AT, course_of, hour, records_of


def part_of(key):
    return {"partOf": {"reference": f"Encounter/{key}"}}


def ids(*resources):
    return [one.id for one in course_of(*resources).admissions]


@pytest.mark.parametrize(
    ("encounter", "inside"),
    [
        (admission(hour(-5), hour(5)), True),
        (admission(hour(0), hour(5)), True),
        (admission(hour(-5), hour(0)), False),
        (admission(hour(1)), False),
        (admission(hour(-5000)), True),
        (admission(None), True),
        (admission("2024-06-08", "2024-06-10"), True),
        (admission(hour(-5), status="finished"), False),
        (admission(None, hour(50)), False),
        (admission(hour(-5), status="unknown"), True),
        (admission(hour(-5000), status="unknown"), False),
        (admission(hour(-5), status="planned"), False),
        (admission(hour(-5), status="cancelled"), False),
        (admission(hour(-5), status="entered-in-error"), False),
        (admission(hour(-5), **{"class": {"code": "AMB"}}), False),
        (admission(hour(-5), **{"class": {"code": "imp"}}), True),
        (admission(hour(-5), **{"class": "IMP"}), True),
        (admission(hour(-5), **{"class": {"coding": [{"code": "IMP"}]}}), True),
        (admission(hour(-5), **{"class": {"code": 4, "display": "Inpatient"}}), True),
        (admission(hour(-5), **{"class": {"code": "AMB", "display": "Inpatient"}}), False),
        (admission(hour(-50), hour(-5), status="in-progress"), False),
        (admission(hour(-5), subject={"reference": "Patient/other"}), False),
    ],
)
def test_who_is_in_hospital(encounter, inside):
    assert bool(course_of(encounter).admission_at(AT)) is inside


@pytest.mark.parametrize(
    ("death", "end", "inside", "died"),
    [
        ({"deceasedDateTime": hour(-1)}, None, False, True),
        ({"deceasedDateTime": hour(1)}, None, True, True),
        ({"deceasedBoolean": True}, None, False, True),
        ({"deceasedBoolean": True}, hour(9), True, False),
        ({"deceasedDateTime": "2024-06-10"}, hour(9), True, True),
        ({"deceasedDateTime": hour(-1)}, hour(9), False, True),
        ({"deceasedDateTime": hour(900)}, hour(9), True, False),
    ],
)
def test_death_ends_an_admission(death, end, inside, died):
    course = course_of(patient(**death), admission(hour(-48), end))
    assert bool(course.admission_at(AT)) is inside
    assert course.admissions[0].died is died


def test_parts_and_inner_stays_are_no_second_admission():
    whole = admission(hour(-48), hour(48), id="a")
    icu = admission(hour(-50), hour(50), id="icu", **part_of("a"))
    bay = admission(hour(-4), hour(2), id="bay", **part_of("icu"))
    unlinked = admission(hour(3), hour(9), id="ward")
    again = admission(hour(48), hour(90), id="b")
    first, second = course_of(bay, again, unlinked, icu, whole).admissions
    assert (first.id, first.days, second.id) == ("a", 4, "b")
    assert first.keys == {"a", "icu", "bay", "ward"}


def test_a_transfer_that_follows_its_parent_carries_the_admission_on():
    moved = admission(hour(-5), id="b", **part_of("a"))
    assert course_of(admission(hour(-48), hour(-5), id="a"), moved).admission_at(AT).id == "a"


@pytest.mark.parametrize(
    ("end", "start"), [(hour(-24), hour(-24.02)), ("2024-06-08", "2024-06-08")]
)
@pytest.mark.parametrize("link", [part_of("a"), {}], ids=["linked", "unlinked"])
def test_a_transfer_may_overlap(end, start, link):
    course = course_of(admission(hour(-200), end, id="a"), admission(start, id="b", **link))
    assert course.admission_at(AT).id == ("a" if link else "b")


@pytest.mark.parametrize(
    ("first", "second", "start", "inside"),
    [
        ("IMP", "ACUTE", -71, False),
        ("IMP", "IMP", -60, False),
        ("IMP", "IMP", -71, True),
        ("ACUTE", "IMP", -60, True),
    ],
)
def test_an_open_stay_inside_a_finished_one_ends_with_it_unless_it_may_be_the_whole(
    first, second, start, inside
):
    finished = admission(hour(-72), hour(-24), **{"class": {"code": first}})
    found = course_of(finished, admission(hour(start), **{"class": {"code": second}}))
    assert bool(stay := found.admission_at(AT)) is inside
    assert not stay or "may have left" in stay.doubt(AT)


@pytest.mark.parametrize(("days", "inside"), [(2000, False), (60, True)])
def test_a_much_later_admission_ends_one_that_nobody_closed(days, inside):
    course = course_of(admission(hour(-24 * days), id="old"), admission(hour(-90), hour(-40)))
    assert bool(course.admission_at(AT)) is inside
    assert course.admission_at(AT - 91 * HOUR).id == "old" and course.admissions[0].days is None


@pytest.mark.parametrize(
    ("person", "end", "stay"),
    [
        ({"deceasedBoolean": True}, 48, {}),
        ({}, None, {"hospitalization": {"dischargeDisposition": coded("urn:example", "exp")}}),
    ],
)
def test_an_undated_death_counts_today_and_leaves_the_past(person, end, stay):
    encounter = admission(hour(-99), end and hour(end), status="in-progress", **stay)
    records = records_of(patient(**person), encounter)
    (found,) = admissions_of(records.of(Encounter), records.patient, None, ["IMP"], now=AT)
    assert not found.covers(AT) and found.covers(AT - 50 * HOUR)


def test_a_part_of_something_else_stands_by_itself():
    visit = admission(hour(-9), id="visit", **{"class": {"code": "AMB"}})
    assert ids(visit, admission(hour(-5), id="a", **part_of("visit"))) == ["a"]
    assert ids(admission(hour(-5), id="a", **part_of("absent"))) == ["a"]
    circle = [admission(hour(-5), id=a, **part_of(b)) for a, b in ("ab", "ba")]
    assert ids(*circle) == ["a"]


def test_a_stay_that_nobody_closed_does_not_swallow_later_years():
    later = admission(hour(-5), hour(5), id="new")
    assert course_of(admission("2019-01-01", id="old"), later).admission_at(AT).id == "new"


def test_discharge():
    def left(**where):
        stay = admission(hour(-5), hour(7), hospitalization={"dischargeDisposition": where})
        (found,) = course_of(stay).admissions
        return found.discharged_to, found.died, found.days

    assert left(text="Nursing home") == ("Nursing home", False, 0.5)
    assert left(**coded("urn:example", "exp")) == ("exp", True, 0.5)
    assert course_of(admission(hour(-5), status="finished")).admissions[0].days is None


def test_the_ward_is_found_above_the_bed():
    def place(key, kind, above=None):
        found = {"resourceType": "Location", "id": key, "name": key.title()}
        found |= {"physicalType": coded("urn:example", kind)}
        return found | ({"partOf": {"reference": f"Location/{above}"}} if above else {})

    def moved(where, **more):
        return {"location": where} | more

    moves = [
        moved({"display": "Admissions unit"}, period={"start": hour(-9), "end": hour(-2)}),
        moved({"reference": "Location/bed"}, period={"start": hour(-2)}),
        moved({"display": "Theatre"}, status="planned"),
    ]
    places = place("bed", "bd", "east"), place("east", "wa", "general"), place("general", "si")
    course = course_of(admission(hour(-9), location=moves), *places)
    (stay,), known = course.admissions, course.records.locations
    assert stay.place(AT, known) == Place("East", "Bed", "General")
    assert stay.place(AT - 3 * 3600, known) == Place("Admissions unit")
    assert course_of(admission(hour(-9), location="?")).admissions[0].place(AT, {}) == Place()


def test_who_the_patient_is_can_be_read_but_is_never_stored():
    details = {
        "name": [{"use": "old", "family": "Former"}, {"given": ["Ada"], "family": "Example"}],
        "identifier": [{"value": "123-45"}, {"type": coded("urn:example", "MR"), "value": "M7"}],
        "communication": [
            {"language": coded("urn:ietf:bcp:47", "en")},
            {"language": coded("urn:ietf:bcp:47", "es-MX"), "preferred": True},
        ],
    }
    stay = admission(hour(-9), location=[{"location": {"display": "East"}}])
    records = records_of(patient(**details), stay)
    assert person_of(records.patient) == Person("Ada Example", "M7", "female", "es")
    stored = encode([records.patient, *records.of(Encounter)])
    assert [word for word in (b"Ada", b"M7", b"es-MX", b"East") if word in stored] == []
    odd = records_of(patient(name="Ada", identifier=7, communication=[None]))
    assert person_of(odd.patient) == Person("", "", "female", "")
