"""Outcomes from a CSV: the site's own assessments, or what `label` wrote."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, time, tzinfo
from pathlib import Path
from typing import NamedTuple

from cds_service.chart.admissions import Admission
from cds_service.errors import BadInput
from cds_service.fhir.dates import ALWAYS, NEVER
from cds_service.models.spec import LabelMethod
from cds_service.outputs import from_text
from cds_service.study import sheets
from cds_service.terminology.tables import Row

# A patient's id and an Encounter's. Either may be empty.
Owner = tuple[str, str]


class Assessment(NamedTuple):
    # The first and last instant that it can be from: one instant, a day, or all time.
    earliest: float
    latest: float
    delirium: bool

    @property
    def is_timed(self) -> bool:
        return self.earliest == self.latest


@dataclass(frozen=True)
class SiteLabels:
    method: LabelMethod
    dated: bool
    outcomes: dict[Owner, list[Assessment]]

    def of(
        self, patient: str, admission: Admission | None, start: float, end: float
    ) -> list[Assessment]:
        """Those that may be from the start until just before the end."""
        keys = [*(admission.keys if admission else ()), ""]
        owned = (self.outcomes.get((who, key), ()) for who in (patient, "") for key in keys)
        return [one for own in owned for one in own if start <= one.latest and one.earliest < end]


def read_labels(path: Path, zone: tzinfo | None) -> SiteLabels:
    rows = sheets.rows_of(path, ["delirium"], ["patient", "encounter", "date", "time", "method"])
    known = [(row, y) for row in rows if (y := sheets.outcome(row, "delirium")) is not None]
    if not known:
        raise BadInput(f"{path}: no outcomes: the column delirium is empty")
    dated = any(sheets.day(row, "date") for row, _ in known)
    outcomes: dict[Owner, list[Assessment]] = defaultdict(list)
    for row, delirium in known:
        found = outcomes[_owner(row, dated)]
        if not dated and found and found[0].delirium != delirium:
            raise row.error("an earlier row gives this encounter the other outcome")
        found.append(Assessment(*(_span(row, zone) if dated else (ALWAYS, NEVER)), delirium))
    return SiteLabels(sheets.method_of((row for row, _ in known), "method"), dated, dict(outcomes))


def _span(row: Row, zone: tzinfo | None) -> tuple[float, float]:
    if not (day := sheets.day(row, "date")):
        raise row.error("it has no date, though other rows have")
    clock = sheets.clock(row, zone)
    first, last = (clock or end.replace(tzinfo=zone) for end in (time.min, time(23, 59, 59)))
    return datetime.combine(day, first).timestamp(), datetime.combine(day, last).timestamp()


def _owner(row: Row, dated: bool) -> Owner:
    patient = from_text(row["patient"]).removeprefix("Patient/")
    encounter = from_text(row["encounter"]).removeprefix("Encounter/")
    if not (encounter or (patient and dated)):
        raise row.error("it needs an encounter, or a patient and a date")
    return patient, encounter
