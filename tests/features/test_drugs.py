import pytest

from tests.support.assessing import feature, value
from tests.support.charts import (
    HIP,
    LORAZEPAM,
    RXNORM,
    ago,
    ahead,
    coded,
    drug,
    order,
    resource,
    statement,
)

INPATIENT = [coded("http://terminology.hl7.org/CodeSystem/medicationrequest-category", "inpatient")]


def dosage(**fields):
    return {"dosageInstruction": [fields]}


def supply(days, repeats=0):
    duration = {"value": days, "code": "d"}
    return {
        "dispenseRequest": {"expectedSupplyDuration": duration, "numberOfRepeatsAllowed": repeats}
    }


def valid(start, end):
    return {"dispenseRequest": {"validityPeriod": {"start": start, "end": end}}}


@pytest.mark.parametrize(
    ("records", "count"),
    [
        ([], 0),
        ([drug((RXNORM, "197361")), statement("Norvasc 10 mg"), drug("amLODIPine besylate")], 1),
        ([drug("Lisinopril / hydrochlorothiazide"), drug("Losartan potassium 50 mg")], 2),
        ([drug("Fictamab 10 mg tablet"), statement("FICTAMAB 20mg"), drug("Madeupril")], 2),
        ([drug("Fictamab in sodium chloride 0.9%")], 1),
        ([drug("Metformin", status="on-hold")], 1),
        ([drug("Metformin", intent="plan")], 1),
        ([drug("Metformin", **supply(14, repeats=5))], 1),
        ([drug("Metformin", status="draft")], 0),
        ([drug("Metformin", status="stopped")], 0),
        ([drug("Metformin", status="stopped", **valid(ago(90), ahead(90)))], 0),
        ([drug("Metformin", status="entered-in-error")], 0),
        ([drug("Metformin", doNotPerform=True)], 0),
        ([statement("Metformin", status="not-taken")], 0),
        ([drug("Metformin", **valid(ago(200), ago(20)))], 0),
        ([drug("Ibuprofen", **dosage(asNeededBoolean=True))], 0),
        ([drug("Ibuprofen", **dosage(text="1 tablet PRN pain"))], 0),
        ([statement("Ibuprofen 200 mg every 6 h as needed")], 0),
        ([drug("Amoxicillin", authoredOn=ago(1), **supply(7))], 0),
        ([drug("Amoxicillin", **valid(ago(1), ahead(6)))], 0),
        ([drug("Blood glucose test strip")], 0),
        ([drug("Metformin"), drug("Heparin", category=INPATIENT)], 1),
        ([drug("Heparin", category=INPATIENT)], None),
        ([drug(None, medicationReference={"reference": "Medication/missing"})], None),
    ],
)
def test_medication_count(records, count):
    assert value("medication_count", *records) == count


def test_at_a_past_instant_a_finished_drug_needs_an_end_date():
    dated = drug("Metformin", status="completed", **valid(ago(200), ago(20)))
    undated = drug("Ramipril", status="stopped")
    assert value("medication_count", dated, at=ago(30)) == 1
    assert value("medication_count", dated, at=ago(10)) == 0
    count = feature("medication_count", dated, undated, at=ago(30))
    assert (count["value"], count["at_least"]) == (None, 1)
    assert value("medication_count", undated | {"meta": {"lastUpdated": ago(40)}}, at=ago(30)) == 0


MEDICATION = resource("Medication", {"id": "m1", "subject": None, "code": coded(*LORAZEPAM)}, {})


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([drug(LORAZEPAM)], True),
        ([drug(("urn:oid:2.16.840.1.113883.6.88", "197901"))], True),
        ([statement("Tavor 1 mg")], True),
        ([drug(LORAZEPAM, **dosage(asNeededBoolean=True))], True),
        ([drug(LORAZEPAM, **dosage(text="1 mg before eye surgery"))], True),
        ([drug("Midazolam", **dosage(text="premedication, before induction"))], True),
        ([drug("Clonazepam", reasonCode=[{"text": "Epilepsy"}])], True),
        ([drug(None, medicationReference={"reference": "Medication/m1"}), MEDICATION], True),
        ([drug(None, medicationReference={"reference": "#m1"}, contained=[MEDICATION])], True),
        ([drug(None, medicationReference={"display": "LORazepam 1 mg"})], True),
        ([drug("Zolpidem 5 mg")], False),
        ([drug("Midazolam", **dosage(text="intra-operative"))], False),
        ([drug(LORAZEPAM, **dosage(text="in PACU for agitation"))], False),
        ([drug("Diazepam", **dosage(asNeededCodeableConcept={"text": "Seizure"}))], False),
        (
            [order(HIP, occurrenceDateTime=ahead(2)), drug(LORAZEPAM, **valid(ahead(4), ahead(6)))],
            False,
        ),
        ([drug(("urn:local", "12345"))], None),
        ([drug(None, medicationReference={"reference": "Medication/missing"})], None),
        ([drug(LORAZEPAM, dosageInstruction="one at night")], None),
        ([drug(LORAZEPAM, resourceType="MedicationOrder")], None),
    ],
)
def test_benzodiazepine(records, expected):
    assert value("benzodiazepine", *records) is expected
