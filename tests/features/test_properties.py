"""What must hold for any chart, tried on seeded random ones."""

import random

import pytest

from cds_service.fhir.resources import RECORD_TYPES
from tests.support import charts as c
from tests.support.assessing import assess

AT = c.ago(minutes=10)


def random_records(rng, day):
    """`day` gives the date of each record."""
    makers = [
        lambda: c.condition(
            rng.choice(
                [c.ALZHEIMER, c.PARKINSON, c.DELIRIUM, "Heart failure", "Hip fracture", "Fall"]
            ),
            rng.choice(["active", "resolved"]),
            recordedDate=day(),
        ),
        lambda: c.drug(
            rng.choice([c.LORAZEPAM, "Donepezil", "Levodopa", "Metformin", "Oxybutynin"]),
            status=rng.choice(["active", "stopped"]),
            authoredOn=day(),
        ),
        lambda: c.statement(rng.choice(["Diazepam", "Ramipril"]), dateAsserted=day()),
        lambda: c.observation(c.CREATININE, rng.randint(5, 30) / 10, "mg/dL", when=day()),
        lambda: c.observation(c.WEIGHT, rng.randint(45, 99), "kg", when=day()),
        lambda: c.observation(
            rng.choice([c.CAM, (c.LOINC, "59454-9")]), rng.random() < 0.3, when=day()
        ),
        lambda: c.stated("asa_class", rng.randint(1, 4), when=day()),
        lambda: c.order(
            rng.choice([c.HIP, "CABG", "Cataract surgery", "Surgery"]), authoredOn=day()
        ),
        lambda: c.procedure(rng.choice([c.HIP, "Colectomy"]), performedDateTime=day()),
    ]
    return [rng.choice(makers)() for _ in range(rng.randint(2, 14))]


@pytest.fixture(params=range(60))
def rng(request):
    return random.Random(request.param)


@pytest.fixture
def chart(rng):
    # Few distinct days, so that ties are common.
    return random_records(rng, lambda: c.ago(rng.choice([0.5, 3, 40, 400])))


def test_order_and_duplicates_change_nothing(rng, chart):
    doubled = chart + rng.sample(chart, 2)
    rng.shuffle(doubled)
    assert assess(*doubled, at=AT) == assess(*chart, at=AT)


def test_void_later_and_other_patients_records_change_nothing(rng, chart):
    wrong = {"status": "entered-in-error", "verificationStatus": "entered-in-error"}
    void = [record | wrong for record in random_records(rng, lambda: c.ago(1))]
    later = random_records(rng, lambda: c.ahead(rng.choice([0.1, 9])))
    stranger = {"subject": {"reference": "Patient/p2"}}
    others = [record | stranger for record in random_records(rng, lambda: c.ago(1))]
    assert assess(*chart, *void, *later, *others, at=AT) == assess(*chart, at=AT)


@pytest.mark.parametrize("lost", [kind.__name__ for kind in RECORD_TYPES[:4]])
def test_an_unreadable_list_never_turns_a_yes_or_an_unknown_into_a_no(chart, lost):
    whole = assess(*chart, at=AT)["features"]
    rest = [record for record in chart if record["resourceType"] != lost]
    for name, found in assess(*rest, gaps=[lost], at=AT)["features"].items():
        assert found["value"] is not False or whole[name]["value"] is False, name
