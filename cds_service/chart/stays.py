"""Which Encounters are stays in hospital, and from when to when."""

from collections.abc import Collection, Iterable

from cds_service.chart.facts import Stay
from cds_service.fhir.datatypes import Period
from cds_service.fhir.dates import ALWAYS, DAY, NEVER, Calendar
from cds_service.fhir.resources import Encounter

# A stay with no end, and no status that says it goes on, is taken to last this long.
UNCLOSED = 30 * DAY
OVER = "finished", "completed", "discharged"
VOID = "planned", "cancelled", "entered-in-error"

_UNDER_WAY = "in-progress", "arrived", "triaged", "onleave", "on-hold"
# HL7's ActEncounterCode, and the words of DSTU2 for the same.
_STANDARD = {"IMP", "ACUTE", "NONAC", "OBSENC", "SS", "AMB", "EMER", "FLD", "HH", "PRENC", "VR"}
_WORDS = {"INPATIENT": "IMP", "INPATIENT ENCOUNTER": "IMP", "OUTPATIENT": "AMB", "HOME": "HH"}
_WORDS |= {"AMBULATORY": "AMB", "EMERGENCY": "EMER", "FIELD": "FLD", "VIRTUAL": "VR"}
_WORDS |= {"DAYTIME": "SS"}


def inpatient(encounters: Iterable[Encounter], classes: Collection[str]) -> list[Encounter]:
    return [
        one for one in encounters if class_of(one, classes) in classes and one.status not in VOID
    ]


def class_of(encounter: Encounter, classes: Collection[str] = ()) -> str:
    """One of the classes or a standard code, however it is spelt; failing that, as written."""
    setting = encounter.setting or ""
    if isinstance(setting, str):
        said = [setting]
    elif isinstance(code := setting.code, str) and (code in classes or code in _STANDARD):
        return code
    else:
        codings = setting, *setting.coding
        names = *(one.code for one in codings), *(one.display for one in codings), setting.text
        said = [str(name) for name in names if name is not None]
    plain = [_WORDS.get(word := name.strip().upper(), word) for name in said]
    known = [name for name in said + plain if name in classes]
    return next(iter(known or [name for name in plain if name in _STANDARD] or said), "")


def is_standard(name: str) -> bool:
    return name in _STANDARD


def stay_of(encounter: Encounter, calendar: Calendar) -> Stay:
    period = encounter.period or Period()
    start = calendar.start(period.start)
    if encounter.status in OVER:
        otherwise = ALWAYS
    else:
        otherwise = start + UNCLOSED if encounter.status in ("unknown", None) else NEVER
    end = calendar.end(period.end, otherwise)
    return Stay(encounter.keys, start, end, encounter.status in _UNDER_WAY)
