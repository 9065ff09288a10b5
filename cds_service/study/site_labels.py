"""Outcomes from a CSV: the site's own assessments, or what `label` wrote."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from cds_service.chart.admissions import Admission
from cds_service.errors import BadInput
from cds_service.models.spec import LabelMethod
from cds_service.outputs import from_text
from cds_service.study import sheets
from cds_service.terminology.tables import Row

# A patient's id and an Encounter's. Either may be empty.
Owner = tuple[str, str]


@dataclass(frozen=True)
class SiteLabels:
    method: LabelMethod
    dated: bool
    # Without dates, each owner has one outcome, under None.
    outcomes: dict[Owner, dict[date | None, bool]]

    def of(self, patient: str, admission: Admission | None, days: Iterable[date]) -> bool | None:
        """Whether there was delirium on any of those days, or without dates in the admission."""
        keys = [*(admission.keys if admission else ()), ""]
        owned = [self.outcomes.get((who, key), {}) for who in (patient, "") for key in keys]
        wanted: list[date | None] = [*days] if self.dated else [None]
        return max((found[day] for found in owned for day in wanted if day in found), default=None)


def read_labels(path: Path) -> SiteLabels:
    rows = sheets.rows_of(path, ["delirium"], ["patient", "encounter", "date", "method"])
    known = [(row, y) for row in rows if (y := sheets.outcome(row, "delirium")) is not None]
    if not known:
        raise BadInput(f"{path}: no outcomes: the column delirium is empty")
    dated = any(sheets.day(row, "date") for row, _ in known)
    outcomes: dict[Owner, dict[date | None, bool]] = defaultdict(dict)
    for row, delirium in known:
        found, day = outcomes[_owner(row, dated)], sheets.day(row, "date")
        if dated and not day:
            raise row.error("it has no date, though other rows have")
        # A day may have several assessments. An admission has one outcome.
        if not dated and found.get(day, delirium) != delirium:
            raise row.error("an earlier row gives this encounter the other outcome")
        found[day] = found.get(day, False) or delirium
    return SiteLabels(sheets.method_of((row for row, _ in known), "method"), dated, dict(outcomes))


def _owner(row: Row, dated: bool) -> Owner:
    patient = from_text(row["patient"]).removeprefix("Patient/")
    encounter = from_text(row["encounter"]).removeprefix("Encounter/")
    if not (encounter or (patient and dated)):
        raise row.error("it needs an encounter, or a patient and a date")
    return patient, encounter
