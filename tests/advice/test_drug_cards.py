import pytest
from markdown_it import MarkdownIt

from tests.support.charts import (
    ALZHEIMER,
    HIP,
    ICD10CM,
    LORAZEPAM,
    PARKINSON,
    RXNORM,
    ago,
    coded,
    condition,
    draft_drug,
    draft_order,
    drug,
    hypertension,
    order,
    outcome,
    patient,
    stated,
    statement,
)
from tests.support.ehr import hook_request, result_of


@pytest.fixture
def sign(ehr):
    return lambda drafts, *records, age=80: ehr.sign(drafts, patient(age), hypertension(), *records)


def removals(cards):
    actions = [s["actions"][0] for s in cards["deliriumDrug"].get("suggestions", ())]
    return [action["resourceId"] for action in actions if action["type"] == "delete"]


@pytest.mark.parametrize(
    ("draft", "expected"),
    [
        *(
            (draft_drug(name), True)
            for name in [
                "Zopiclone",
                "Oxybutynin",
                "Haloperidol",
                "Famotidine",
                "Pethidine",
                "Benadryl",
                "Scopolamine topical patch",
            ]
        ),
        *(
            (draft_drug(name), False)
            for name in [
                "Morphine",
                "Dexamethasone",
                "Melatonin",
                "Propofol",
                "Dexmedetomidine",
                "Atropine 1% eye drops",
                "Diphenhydramine cream",
                "Tylenol 500 mg at 8 pm",
                "Lithium",
            ]
        ),
        (draft_drug(LORAZEPAM, status="active"), True),
        (draft_drug(LORAZEPAM, status="stopped"), False),
        (draft_drug(LORAZEPAM, doNotPerform=True), False),
        (draft_drug("Midazolam", dosageInstruction=[{"text": "intraoperative"}]), False),
    ],
)
def test_which_drugs_bring_a_card(sign, draft, expected):
    assert list(sign([draft])) == (["deliriumDrug"] if expected else [])


def test_only_for_a_patient_at_risk(sign):
    assert sign([draft_drug(LORAZEPAM)], age=64) == {}
    assert (
        "dementia"
        in sign([draft_drug(LORAZEPAM)], condition(ALZHEIMER), age=64)["deliriumDrug"]["summary"]
    )


def test_one_card_covers_the_whole_signing_and_never_withholds_pain_relief(sign):
    cards = sign(
        [draft_drug("Zolpidem", id="z"), draft_drug("Oxycodone"), draft_drug("Meperidine")]
    )
    assert all(
        name in cards["deliriumDrug"]["detail"]
        for name in ("Zolpidem", "Oxycodone", "Keep treating the pain")
    )
    assert removals(cards) == ["MedicationRequest/z"]


def ended(days):
    period = {"start": ago(200), "end": ago(days)}
    return {"status": "stopped", "dispenseRequest": {"validityPeriod": period}}


@pytest.mark.parametrize(
    ("draft", "records", "offered"),
    [
        (draft_drug(LORAZEPAM), [], True),
        (draft_drug("Diphenhydramine"), [drug("Zolpidem")], True),
        (draft_drug(LORAZEPAM), [drug("Diazepam", **ended(91))], True),
        (draft_drug(LORAZEPAM), [drug("Diazepam", **ended(89))], False),
        (draft_drug(LORAZEPAM), [drug("Diazepam", status="stopped")], False),
        (draft_drug(LORAZEPAM), [statement("Zolpidem")], False),
        (draft_drug(LORAZEPAM), [drug(("urn:local", "123"))], False),
        (draft_drug(LORAZEPAM), [drug("Heparin", category={"text": "inpatient"})], False),
        *(
            (draft_drug(LORAZEPAM), [condition((ICD10CM, code))], False)
            for code in ["G40.909", "R56.9", "F10.239", "T78.2XXA", "Z51.5"]
        ),
        (draft_drug(LORAZEPAM, reasonCode=[{"text": "Alcohol withdrawal"}]), [], False),
        (draft_drug(LORAZEPAM, reasonCode=[coded(ICD10CM, "F10.239")]), [], False),
        (draft_drug(LORAZEPAM, status="active"), [], False),
        (draft_drug(LORAZEPAM, reasonCode=[{"text": "Insomnia"}]), [], True),
        (draft_drug(LORAZEPAM, reasonReference=[{"display": "Catatonia"}]), [], False),
        (draft_drug(LORAZEPAM, priority="stat"), [], False),
        *(
            (draft_drug(LORAZEPAM, dosageInstruction=[{"text": text}]), [], True)
            for text in ("at bedtime for sleep induction", "1 mg at night for 3 days")
        ),
        *(
            (draft_drug(LORAZEPAM, dosageInstruction=[{"text": text}]), [], False)
            for text in (
                "bei Krampfanfällen",
                "for EtOH w/d",
                "PRN agitation",
                "as at home",
                "2 mg IV push",
            )
        ),
        *(
            (draft_drug(LORAZEPAM), [record], False)
            for record in (
                drug("Levetiracetam", reasonCode=[{"text": "Epilepsy"}]),
                order("CIWA-Ar protocol"),
                condition("Alcohol withdrawal?"),
                condition("Seizure precautions"),
            )
        ),
        (draft_drug("Clonazepam"), [], False),
        (draft_drug("Diphenhydramine 25 mg gel cap"), [], True),
        (draft_drug(LORAZEPAM), [condition((ICD10CM, "F13.239"))], False),
        (draft_drug(LORAZEPAM), [stated("benzodiazepine", True)], False),
        (draft_drug(LORAZEPAM), [order("Referral to hospice")], False),
        (
            draft_drug(LORAZEPAM),
            [drug("Diazepam", meta={"lastUpdated": ago(1)}, **ended(150))],
            False,
        ),
        *(
            (draft_drug(LORAZEPAM, dosageInstruction=[{"text": text}]), [], False)
            for text in ["continue home medication", "30 min before MRI", "premedication"]
        ),
        *(
            (draft_drug(name), [], False)
            for name in ["Diastat rectal gel", "Diphenhydramine injection"]
        ),
        (draft_drug(LORAZEPAM, id=None), [], False),
        *(
            (draft_drug(name), [], False)
            for name in ["Tylenol PM", "Midazolam", "Haloperidol", "Oxybutynin", "Phenobarbital"]
        ),
    ],
)
def test_removal_is_offered_only_for_a_new_sleeping_drug(sign, draft, records, offered):
    cards = sign([draft], *records)
    assert bool(removals(cards)) is offered
    assert offered or cards["deliriumDrug"]["suggestions"][0]["label"] == "Medication review"


@pytest.mark.parametrize("key", ["conditions", "medicationRequests", "medicationStatements"])
def test_no_removal_when_a_list_is_unreadable(ehr, key):
    request = hook_request(
        patient(), hypertension(), drug("Metformin"), signing=[draft_drug(LORAZEPAM)]
    )
    request["prefetch"][key] = outcome()
    assert removals(ehr.cards(request)) == []


def test_an_active_sedative_and_one_being_signed_both_count(sign):
    cards = sign([draft_order(HIP), draft_drug(LORAZEPAM)], drug("Zolpidem"), drug("Ambien"))
    assert result_of(cards["deliriumRisk"])["contributions"]["benzodiazepine"] == 0.42
    assert cards["deliriumDrug"]["detail"].lower().count("zolpidem") == 1
    assert cards["deliriumDrug"]["detail"].lower().count("lorazepam") == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *(
            (name, True)
            for name in [
                "Haloperidol",
                "Olanzapine",
                "Reglan",
                "Metoclopramide nasal spray",
                "Prochlorperazine",
                "Promethazine",
            ]
        ),
        *((name, False) for name in ["Quetiapine", "Clozapine", "Pimavanserin", "Ondansetron"]),
    ],
)
def test_dopamine_blockers_in_parkinsonism_at_any_age(sign, name, expected):
    assert (
        list(sign([draft_drug(name)], condition(PARKINSON), age=45))
        == ["deliriumParkinsonism"] * expected
    )


@pytest.mark.parametrize(
    ("record", "named"),
    [
        (condition(PARKINSON), "has Parkinson's disease"),
        (condition(PARKINSON, verification="provisional"), "may have Parkinson's disease"),
        (condition((ICD10CM, "G31.83")), "has Lewy body dementia"),
        (condition(PARKINSON, "inactive"), "may have Parkinson's disease"),
        (condition(PARKINSON, onsetDateTime="unknown"), "has Parkinson's disease"),
        (drug("Sinemet"), "takes levodopa"),
    ],
)
def test_the_critical_card_comes_first_and_names_the_diagnosis(sign, record, named):
    first = next(iter(sign([draft_drug("Haloperidol")], record).values()))
    assert first["indicator"] == "critical"
    assert named in first["summary"]


@pytest.mark.parametrize(
    "name",
    [
        "<img src=x onerror=alert(1)>",
        "[click](https://example.org) ![x](y) **bold** `code` ~~gone~~ _it_",
        "www.example.org a@example.org &lt; \\",
        "one\n\n# two\n- three | four",
    ],
)
def test_a_drugs_name_stays_text(sign, name):
    card = sign([draft_drug(coded(RXNORM, "197901", name))])["deliriumDrug"]
    tokens = MarkdownIt("gfm-like", {"html": True}).parse(card["detail"])
    parts = [child for token in tokens for child in token.children or ()]
    assert " ".join(name.split()) in [part.content for part in parts if part.type == "text"]
    assert {part.type.split("_")[0] for part in parts} == {"text", "strong", "em"}
    assert card["summary"].startswith("Lorazepam can")


def test_no_answer_suppresses_the_critical_card(sign):
    cards = sign([draft_drug("Haloperidol")], condition(PARKINSON), stated("parkinsonism", False))
    assert "may have" in cards["deliriumParkinsonism"]["summary"]
