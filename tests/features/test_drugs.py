import json

import pytest

from cds_service.chart.records import Records
from cds_service.fhir.decode import decode
from cds_service.fhir.resources import Patient
from tests.support.assessing import assess, default_assessor, feature, value
from tests.support.charts import (
    HIP,
    LORAZEPAM,
    RXNORM,
    admission,
    ago,
    ahead,
    coded,
    draft_drug,
    drug,
    order,
    resource,
    statement,
)

INPATIENT = [coded("http://terminology.hl7.org/CodeSystem/medicationrequest-category", "inpatient")]
ATC = "http://www.whocc.no/atc"
NDC = "http://hl7.org/fhir/sid/ndc"


def referring(**medication):
    outer = resource("Medication", {"id": "outer", "subject": None}, medication)
    return [drug(None, medicationReference={"reference": "Medication/outer"}), outer]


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
        ([drug("Heparin", category=INPATIENT), drug("Amoxicillin", status="completed")], None),
        ([drug("Amoxicillin", **dosage(text="500 mg three times a day for 7 days"))], 0),
        ([drug("Apixaban", **dosage(text="10 mg twice a day for 7 days, then 5 mg"))], 1),
        ([statement("No known medications")], 0),
        ([drug("Warfarin", **dosage(text="5 mg x 5 days a week"))], 1),
        *(
            ([drug("Ibuprofen", **dosage(text=text))], 0)
            for text in ("für 7 Tage", "p.r.n.", "b. Bed.")
        ),
        (
            [
                drug(
                    "Metformin",
                    **dosage(
                        timing={"repeat": {"boundsPeriod": {"start": ago(90), "end": ago(2)}}}
                    ),
                )
            ],
            0,
        ),
        *(
            (
                [
                    drug(
                        "Metformin",
                        **dosage(timing={"repeat": {"boundsDuration": {"value": n, "code": "wk"}}}),
                    )
                ],
                count,
            )
            for n, count in ((3, 0), (4, 1))
        ),
        ([statement("Metformin", wasNotTaken=True)], 0),
        ([statement("No information about medications")], None),
        ([statement("Metformin", status="unknown")], 1),
        ([statement("Metformin", taken="n")], 0),
        ([drug((ATC, "N04BA02", "Levodopa/Carbidopa 100/25")), drug("Sinemet")], 1),
        ([drug(("http://loinc.org", "10160-0"))], 1),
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
        *(([drug((NDC, code))], True) for code in ("0591-0241-01", "00591024101", "00591-241-01")),
        *(([drug((ATC, code))], True) for code in ("N05BA06", "n05cd99")),
        ([drug((NDC, "99999999999"))], None),
        ([drug((ATC, "N05CH01"))], False),
        ([drug((RXNORM, "197361", "Lorazepam"))], False),
        ([drug(LORAZEPAM, note=[{"text": "Resume after surgery"}])], True),
        ([drug(LORAZEPAM, dosageInstruction={"text": "at night"})], True),
        (referring(ingredient=[{"itemCodeableConcept": coded(ATC, "N05BA06")}]), True),
        (referring(identifier=[{"system": "urn:example:drug-name", "value": "LORazepam"}]), True),
        (
            [
                *referring(ingredient=[{"itemReference": {"reference": "Medication/m1"}}]),
                MEDICATION,
            ],
            True,
        ),
        (referring(ingredient=[{"itemReference": {"reference": "Medication/outer"}}]), None),
        (
            referring(
                ingredient=[
                    {"itemCodeableConcept": {"text": "Sodium chloride 0.9%"}},
                    {"itemCodeableConcept": coded("urn:local", "7")},
                ]
            ),
            None,
        ),
        (
            [
                drug(
                    LORAZEPAM,
                    resourceType="MedicationAdministration",
                    status="completed",
                    dosage={"method": {"text": "Not Given"}},
                )
            ],
            False,
        ),
        ([drug(LORAZEPAM, **dosage(text="at bedtime for sleep induction"))], True),
        ([drug(LORAZEPAM, note=[{"text": "Do not stop after surgery"}])], True),
        (
            [
                drug(
                    {
                        "coding": [
                            {"system": RXNORM, "code": str(code)}
                            for code in (*range(90000001, 90000020), 197901)
                        ]
                    }
                )
            ],
            True,
        ),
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


@pytest.mark.parametrize(
    ("records", "oral", "sedatives"),
    [
        ([drug(LORAZEPAM), statement("Ativan"), drug("Zopiclon"), drug("Suvorexant")], 3, 3),
        ([drug("Melatonin"), drug("Ibuprofen", **dosage(asNeededBoolean=True))], 2, 0),
        ([drug("Insulin glargine"), drug("Latanoprost eye drops"), drug("Fentanyl patch")], 0, 0),
        ([drug("Lorazepam", **dosage(route=coded("http://snomed.info/sct", "47625008")))], 0, 1),
        ([drug("Zolpidem", **valid(ahead(2), ahead(5)))], 0, 1),
        ([drug("Zolpidem", status="stopped")], 0, 0),
        ([drug(("urn:local", "12345"))], 1, None),
    ],
)
def test_oral_drugs_and_sedatives(records, oral, sedatives):
    assert (value("oral_drug_count", *records), value("sedative_count", *records)) == (
        oral,
        sedatives,
    )


@pytest.mark.parametrize(("route", "count"), [("PO/NG", 1), ("IV", 0), ("SC", 0), ("IH", 0)])
def test_a_route_given_as_a_bare_abbreviation(route, count):
    assert (
        value("oral_drug_count", drug("Morphine", **dosage(route=coded("urn:local", route))))
        == count
    )


def test_in_date_shifted_data_a_stopped_order_was_current_within_its_period():
    stopped = drug(
        LORAZEPAM, status="stopped", authoredOn="2201-07-09", **valid("2201-07-09", "2201-07-10")
    )
    assert value("benzodiazepine", stopped, at="2201-07-09T18:00:00Z") is True


def test_a_bare_infusion_order_is_not_an_unidentified_drug():
    assert value("benzodiazepine", drug(("urn:local", "IV therapy"))) is False


def test_ward_orders_alone_do_not_show_that_there_is_no_dementia():
    on_the_ward = (
        admission(ago(3), id="e1"),
        drug("Heparin", encounter={"reference": "Encounter/e1"}),
    )
    for chart in (on_the_ward, [drug("Heparin", category=INPATIENT)]):
        assert assess(*chart)["features"]["dementia"]["value"] is None


@pytest.mark.parametrize(("reason", "count"), [("nilknown", 0), ("notasked", None)])
def test_an_empty_section_of_a_summary(reason, count):
    section = {"code": coded("http://loinc.org", "10160-0"), "emptyReason": coded("urn:x", reason)}
    assert value("medication_count", resource("Composition", {}, {"section": [section]})) == count


def test_an_active_sedative_and_one_being_signed_each_count_once():
    records = Records(Patient(id="p1"), signing=decode(json.dumps(draft_drug(LORAZEPAM)).encode()))
    for name in ("Zolpidem", "Ambien"):
        records.add(decode(json.dumps(drug(name)).encode()))
    assert default_assessor().assess(records, signing=True).features["sedative_count"].value == 2
