"""MedicationRequests and MedicationStatements to drugs."""

from typing import Literal

from msgspec import Struct

from cds_service.chart.usage import UseReader, course_length
from cds_service.fhir.datatypes import URGENT, Dosage, Period, codes_of
from cds_service.fhir.dates import ALWAYS, DAY, NEVER, Calendar, seconds_of
from cds_service.fhir.resources import PROPOSED, MedicationRequest, MedicationStatement
from cds_service.terminology.drugs import Product

LONG_TERM = 28 * DAY

DrugState = Literal["draft", "active", "intended", "completed", "stopped"]
Taken = MedicationRequest | MedicationStatement

FINISHED = "completed", "stopped"
_VOID = {"entered-in-error", "cancelled", "not-taken"}
_STATES: dict[str | None, DrugState] = {
    "draft": "draft",
    "intended": "intended",
    "completed": "completed",
    "stopped": "stopped",
}


class Drug(Struct, gc=False, eq=False):
    """A fact whose state and end are read at once, and the rest on demand: most are long over."""

    state: DrugState
    end: float
    # From a MedicationStatement: what the patient is said to take.
    reported: bool
    _written: str | None
    _periods: list[Period]
    _supply: float
    _record: Taken
    _dosages: tuple[Dosage, ...]
    _uses: UseReader
    _calendar: Calendar
    _product: Product | None = None
    _recorded: float | None = None

    @property
    def recorded(self) -> float:
        if self._recorded is None:
            self._recorded = self._calendar.start(self._written)
        return self._recorded

    @property
    def start(self) -> float:
        if not self._periods:
            return self.recorded
        return min([self._calendar.start(period.start, self.recorded) for period in self._periods])

    @property
    def dates(self) -> list[str | None]:
        """As they were written: that of the record, then the starts of its periods."""
        return [self._written, *sorted(period.start for period in self._periods if period.start)]

    @property
    def updated(self) -> float:
        """When the record last changed; from then on its status is known to hold."""
        meta = self._record.meta
        return self._calendar.start(meta.last_updated, NEVER) if meta else NEVER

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
    def encounter(self) -> str:
        during = getattr(self._record, "encounter", None)
        return during.key if during else ""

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
        if record.intent in PROPOSED:
            if state in FINISHED:
                return None
            state = "draft"
    elif record.taken == "n" or record.was_not_taken:
        return None
    else:
        period = record.effective_period or Period(record.effective_date_time)
        dosages, written, reported = record.dosage, record.date_asserted or period.start, True
    periods = []
    for dosage in dosages:
        if dosage.timing and dosage.timing.repeat and dosage.timing.repeat.bounds_period:
            periods.append(dosage.timing.repeat.bounds_period)
    if periods:
        end = max([calendar.end(own.end) for own in periods])
    elif period:
        periods, end = [period], calendar.end(period.end)
    else:
        end = NEVER
    drug = Drug(state, end, reported, written, periods, supply, record, dosages, uses, calendar)
    if state not in FINISHED:
        # Read now, so that a bad date is noticed.
        _ = drug.start
    # An active order may be renewed, so only a finished one ends with its supply.
    elif end == NEVER and (length := min(supply, course_length(dosages))) < NEVER:
        drug.end = drug.start + length if drug.start > ALWAYS else NEVER
    return drug
