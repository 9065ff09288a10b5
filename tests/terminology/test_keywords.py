"""The sentences are fictional, and model-labelled."""

from collections import Counter
from pathlib import Path

import pytest

from cds_service.terminology.keywords import Keywords
from cds_service.terminology.tables import Tables

KEYWORDS = Keywords(Tables())

AFFIRMED = (
    """
Patient is confused and pulling at lines.
DELIRIUM, hyperactive.
Admitted with altered mental
status.
Mental status changes overnight.
Needed frequent re-orientation.
Disoriented to place, not to person.
No fever, confused overnight.
No pain and confused.
No chest pain but increasingly confused.
Denies pain; visual hallucinations noted.
Daughter at bedside, patient confused.
Wife says he has been hallucinating.
No acute events, remains delirious.
No improvement in confusion.
Not oriented to time, likely delirium.
Delirium resolved by day 4.
Delirium screen positive.
CAM-ICU positive for delirium.
History of present illness: new confusion.
Two day history of confusion.
Hx of dementia, presents with worsening confusion.
No confusion yesterday. Confused today.
Confused, no fever.
Confused no fever.
Confused about where she is.
Toxic-metabolic encephalopathy (urine culture negative).
Was not confused until this evening, now confused.
Delirium? Yes
Not eating due to delirium.
Monitor for falls, patient is disoriented.
Delirium not improving.
no fever\0confused overnight
fever: no\0confused overnight
Pt did not sleep, confused and agitated or anxious.
Unable to consent given delirium.
Not sleeping well and having hallucinations.
Delirium screen: positive
Delirium screen: POS
Screened positive for delirium.
Confusion Assessment Method: positive
Delirium: no evidence of infection so far
# Delirium: no clear cause
- Delirium
Haloperidol 0.5 mg PRN given for delirium.
78M h/o CHF p/w AMS.
PMH of HTN and CKD presenting with altered mental status.
History of dementia and new confusion.
Over the past 3 days increasing confusion.
Avoid benzodiazepines given ongoing delirium.
At risk for falls due to confusion.
Unable to weigh the risks because of delirium.
Education deferred due to confusion.
Confusion is a side effect of her opioids.
Confused and urinalysis negative.
Confused and thinks she is in 1985.
Confused overnight, infection?
Unclear if the delirium is from sepsis.
Past medical history:\0Gout\0COURSE\0Developed delirium on day 2.
""".strip()
    .replace("mental\n", "mental\0")
    .split("\n")
)

DENIED = """
No delirium.
No signs or symptoms of acute delirium.
No evidence of\0delirium.
Not confused.
Pt is not confused or disoriented.
She does not appear confused.
She wasn’t confused.
Non-delirious.
Denies hallucinations.
Denies headache, confusion, visual changes.
No fever, chills, nausea, or confusion.
No agitation, confusion or hallucinations were seen.
Without altered mental status.
Negative for confusion and hallucinations.
CAM-ICU negative for delirium.
Confusion Assessment Method: negative.
Confusion Assessment Method performed.
Delirium was ruled out.
Delirium: no
Delirium: none.
Delirium? No
Confusion (-)
Hallucinations: denied
Hallucinations absent.
Delirium is unlikely.
Delirium screen negative.
Delirium precautions in place.
At high risk for delirium.
Delirium risk is high.
Rule out delirium.
?delirium
Monitor for sedation, confusion and falls.
Return if you have fever, or become confused.
Call if he is drowsy or confused.
Avoid benzodiazepines to prevent delirium.
Avoid deliriogenic drugs; review deliriogenic drugs.
History of postoperative delirium.
Mother had delirium after surgery.
Past medical history:\0- Hypertension\0- Delirium in 2019
Alert and oriented, mental status at baseline.
No change in mental status.
No mental status changes.
Neither confused nor disoriented.
No longer confused.
Family denies that she was confused.
Low suspicion for delirium.
Delirium likely not present.
On examination this morning there was no clinical sign suggesting\0delirium.
Exams were normal.
Hallucinations: denies
Confusion: None noted
Delirium: no signs
Delirium present: No
Confusion/Disorientation: 0
Delirium or dementia: No
Delirium (CAM): negative
Delirium CAM-ICU negative
History of delirium: yes
Delirium risk screen: positive
(-) confusion
[ ] Confused [x] Alert
ROS: -fever, -confusion
Denies SI, HI, and auditory hallucinations.
Confusion and hallucinations were denied.
No new confusion.
No issues with confusion.
Not consistent with delirium.
The fall was not due to confusion.
She has not developed delirium.
Had delirium after surgery in 2019.
Confusion: N/A
Acute change in mental status from baseline? No
Hold for sedation or confusion.
Will screen daily for delirium.
Delirium precautions: frequent reorientation.
Reorient as needed.
Haloperidol PRN may be given for delirium.
Risks discussed including bleeding, infection, stroke, and delirium.
Seek medical attention for fever, confusion, or shortness of breath.
Call if he falls due to confusion.
Call 911 right away for:\0- chest pain\0- confusion
Allergies: morphine (hallucinations)
""".strip().split("\n")


@pytest.mark.parametrize("text", AFFIRMED)
def test_affirmed(text):
    assert KEYWORDS.affirmed(text.replace("\0", "\n"))


@pytest.mark.parametrize("text", DENIED)
def test_denied(text):
    assert KEYWORDS.affirmed(text.replace("\0", "\n")) == set()


def test_a_cue_stays_in_its_sentence_and_section():
    text = "Past medical history:\n- Encephalopathy\n\nNo fever\nConfused\nDenies hallucinations"
    assert KEYWORDS.affirmed(text) == {"confusion"}
    assert KEYWORDS.affirmed("İ. No pain. Disoriented.") == {"disoriented"}


def test_the_figures_on_held_out_sentences():
    lines = Path(__file__).with_name("held-out-sentences.txt").read_text().splitlines()[1:]
    called = Counter(line[0] for line in lines if KEYWORDS.affirmed(line[2:]))
    assert (called["1"], called["0"]) == (29, 5)
