"""MedicationRequests and MedicationStatements to drugs."""

from typing import Literal

from msgspec import Struct

from cds_service.chart.usage import UseReader, course_length
from cds_service.fhir.datatypes import URGENT, Dosage, Period, codes_of
from cds_service.fhir.dates import ALWAYS, DAY, NEVER, Calendar, seconds_of
from cds_service.fhir.resources import MedicationRequest, MedicationStatement
from cds_service.terminology.drugs import Product

LONG_TERM = 28 * DAY

DrugState = Literal["draft", "active", "intended", "completed", "stopped"]
Taken = MedicationRequest | MedicationStatement

_VOID = {"entered-in-error", "cancelled", "not-taken"}
_STATES: dict[str | None, DrugState] = {
    "draft": "draft",
    "intended": "intended",
    "completed": "completed",
    "stopped": "stopped",
}


class Drug(Struct, gc=False, eq=False):
    """A fact whose dates are read at once, and the rest on demand: most orders are long over."""

    recorded: float
    state: DrugState
    start: float
    end: float
    # When the record last changed; from then on its status is known to hold.
    updated: float
    # From a MedicationStatement: what the patient is said to take.
    reported: bool
    _supply: float
    _record: Taken
    _dosages: tuple[Dosage, ...]
    _uses: UseReader
    _product: Product | None = None

    @property
    def product(self) -> Product:
        if self._product is None:
            self._product = self._uses.product(self._record, self._dosages)
        return self._product

    @property
    def source(self) -> str:
        return self._record.source

    @property
    def by_name(self) -> bool:
        return self.product.by_name

    @property
    def name(self) -> str:
        return self._uses.name(self._record)

    @property
    def context(self) -> frozenset[str]:
        """The diagnoses that it is for, and the drug-words concepts of its instructions."""
        return self._uses.context(self._record, self._dosages)

    @property
    def as_needed(self) -> bool:
        return self._uses.as_needed(self._record, self._dosages)

    @property
    def short_course(self) -> bool:
        # A date-only end is the day's last millisecond.
        dated = self.end - self.start + 1
        return min(dated, self._supply, course_length(self._dosages)) < LONG_TERM

    @property
    def inpatient(self) -> bool:
        category = self._record.category
        return category is not None and "inpatient" in codes_of(category)

    @property
    def urgent(self) -> bool:
        return getattr(self._record, "priority", None) in URGENT


def drug_of(record: Taken, uses: UseReader, calendar: Calendar) -> Drug | None:
    """None for a void record."""
    if record.status in _VOID:
        return None
    state, supply, period = _STATES.get(record.status, "active"), NEVER, None
    if isinstance(record, MedicationRequest):
        if record.do_not_perform:
            return None
        dosages, written, reported = record.dosage_instruction, record.authored_on, False
        if dispense := record.dispense_request:
            period = dispense.validity_period
            if dispense.expected_supply_duration:
                supply = seconds_of(dispense.expected_supply_duration) or NEVER
                supply *= 1 + max(dispense.number_of_repeats_allowed or 0, 0)
        if record.intent in ("proposal", "option"):
            state = "draft"
    elif record.taken == "n" or record.was_not_taken:
        return None
    else:
        period = record.effective_period or Period(record.effective_date_time)
        dosages, written, reported = record.dosage, record.date_asserted or period.start, True
    recorded = calendar.start(written)
    start, end = _span(dosages, period, recorded, calendar)
    # An active order may be renewed, so only a finished one ends with its supply.
    if end == NEVER and state in ("completed", "stopped") and start > ALWAYS:
        end = start + min(supply, course_length(dosages))
    updated = calendar.start(record.meta.last_updated, NEVER) if record.meta else NEVER
    return Drug(recorded, state, start, end, updated, reported, supply, record, dosages, uses)


def _span(
    dosages: tuple[Dosage, ...], period: Period | None, recorded: float, calendar: Calendar
) -> tuple[float, float]:
    """By the dosage's own periods, if it has any."""
    start, end = NEVER, ALWAYS
    for dosage in dosages:
        if dosage.timing and dosage.timing.repeat and (own := dosage.timing.repeat.bounds_period):
            start = min(start, calendar.start(own.start, recorded))
            end = max(end, calendar.end(own.end))
    if start < NEVER:
        return start, end
    if period is None:
        return recorded, NEVER
    return calendar.start(period.start, recorded), calendar.end(period.end)
