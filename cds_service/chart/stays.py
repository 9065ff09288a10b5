"""Which Encounters are stays in hospital, and from when to when."""

from collections.abc import Collection, Iterable

from cds_service.chart.facts import Stay
from cds_service.fhir.datatypes import Coding, Period
from cds_service.fhir.dates import ALWAYS, DAY, NEVER, Calendar
from cds_service.fhir.resources import Encounter

# A stay with no end, and no status that says it goes on, is taken to last this long.
UNCLOSED = 30 * DAY
OVER = "finished", "completed", "discharged"

_VOID = "planned", "cancelled", "entered-in-error"


def inpatient(encounters: Iterable[Encounter], classes: Collection[str]) -> list[Encounter]:
    return [
        encounter
        for encounter in encounters
        if (setting := encounter.setting)
        and (setting.code in classes if isinstance(setting, Coding) else setting == "inpatient")
        and encounter.status not in _VOID
    ]


def stay_of(encounter: Encounter, calendar: Calendar) -> Stay:
    period = encounter.period or Period()
    start = calendar.start(period.start)
    if encounter.status in OVER:
        otherwise = ALWAYS
    else:
        otherwise = start + UNCLOSED if encounter.status in ("unknown", None) else NEVER
    return Stay(encounter.keys, start, calendar.end(period.end, otherwise))
