"""MedicationRequests and MedicationStatements to drugs."""

import re
from collections.abc import Mapping
from functools import cache, partial
from typing import NamedTuple

from cds_service.chart.facts import URGENT, Drug, DrugState
from cds_service.chart.medications import describe
from cds_service.fhir.datatypes import (
    Annotation,
    Concept,
    Concepts,
    Dosage,
    Period,
    Quantity,
    Reference,
    codes_of,
    each,
)
from cds_service.fhir.dates import ALWAYS, DAY, NEVER, Calendar, seconds_of
from cds_service.fhir.resources import (
    DrugRecord,
    Medication,
    MedicationRequest,
    MedicationStatement,
)
from cds_service.terminology.drugs import Description, Product, names_of
from cds_service.terminology.terminology import Terminology

LONG_TERM = 28 * DAY

_COURSE = re.compile(
    r"(?:\bfor|\bfür|\bx|×)\s?(\d{1,3}) ?(day|week|tag|woche)[sen]?\b"
    r"(?!\s*(?:/|a |per |each |every |pro ))",
    re.IGNORECASE,
)
_PURPOSE = re.compile(r"\b(?:for|prn|bei|für|gegen|wegen)\s+(?!bedarf)[^\W\d]", re.IGNORECASE)
_VOID = {"entered-in-error", "cancelled", "not-taken"}
_STATES: dict[str | None, DrugState] = {
    "draft": "draft",
    "intended": "intended",
    "completed": "completed",
    "stopped": "stopped",
}


class _Use(NamedTuple):
    """All that a record says apart from its dates."""

    product: Product
    name: str
    context: frozenset[str]
    as_needed: bool
    inpatient: bool
    # From the dosage: its periods, and its length in seconds.
    periods: tuple[Period, ...]
    length: float


def is_void(record: DrugRecord) -> bool:
    if isinstance(record, MedicationStatement) and (record.taken == "n" or record.was_not_taken):
        return True
    return record.status in _VOID or bool(getattr(record, "do_not_perform", False))


class DrugReader:
    def __init__(
        self, medications: Mapping[str, Medication], terms: Terminology, calendar: Calendar
    ) -> None:
        self._medications = medications
        self._calendar = calendar
        # A chart repeats each prescription many times, with only the dates changed.
        self._use = cache(partial(_use, terms))

    def read(self, record: MedicationRequest | MedicationStatement) -> Drug:
        calendar, state, supply = self._calendar, _STATES.get(record.status, "active"), NEVER
        if isinstance(record, MedicationRequest):
            dosages, written, period = record.dosage_instruction, record.authored_on, None
            if dispense := record.dispense_request:
                period = dispense.validity_period
                supply = seconds_of(dispense.expected_supply_duration) or NEVER
                supply *= 1 + max(dispense.number_of_repeats_allowed or 0, 0)
            if record.intent in ("proposal", "option"):
                state = "draft"
        else:
            period = record.effective_period or Period(record.effective_date_time)
            dosages, written = record.dosage, record.date_asserted or period.start
        described = describe(record, self._medications)
        reasons = record.reason_code, record.reason_reference
        use = self._use(*described, dosages, record.category, *reasons, record.note)
        start = recorded = calendar.start(written)
        end = NEVER
        if periods := use.periods or (period and (period,)):
            start = min([calendar.start(p.start, recorded) for p in periods])
            end = max([calendar.end(p.end) for p in periods])
        # A date-only end is the day's last millisecond.
        length = min(end - start + 1, use.length, supply)
        # An active order may be renewed, so only a finished one ends with its supply.
        if end == NEVER and state in ("completed", "stopped") and start > ALWAYS:
            end = start + length
        return Drug(
            source=record.source,
            recorded=recorded,
            by_name=use.product.by_name,
            product=use.product,
            name=use.name,
            state=state,
            start=start,
            end=end,
            updated=calendar.start(record.meta.last_updated, NEVER) if record.meta else NEVER,
            as_needed=use.as_needed,
            short_course=length < LONG_TERM,
            inpatient=use.inpatient,
            context=use.context,
            urgent=getattr(record, "priority", None) in URGENT,
            reported=isinstance(record, MedicationStatement),
        )


def _use(
    terms: Terminology,
    whole: Description,
    parts: tuple[Description, ...],
    form: Description,
    dosages: tuple[Dosage, ...],
    category: Concepts | None,
    reason_codes: Concepts | None,
    reason_references: tuple[Reference, ...],
    notes: tuple[Annotation, ...] | str,
) -> _Use:
    name = next(iter(names_of(whole)), "")
    routes = form + tuple(dosage.route for dosage in dosages if dosage.route)
    timings = [dosage.timing for dosage in dosages if dosage.timing]
    repeats = [timing.repeat for timing in timings if timing.repeat]
    length = sum(seconds_of(repeat.bounds_duration) or NEVER for repeat in repeats) or NEVER

    length = min(length, _length_in_words(dosages))

    reasons = [*each(reason_codes), *(Concept(text=r.display) for r in reason_references)]
    reasons += [d.as_needed_codeable_concept for d in dosages if d.as_needed_codeable_concept]
    asides = [*each(category), *(timing.code for timing in timings if timing.code)]
    asides += [concept for dosage in dosages for concept in each(dosage.additional_instruction)]
    texts = [notes] if isinstance(notes, str) else [note.text or "" for note in notes]
    texts += [dosage.text or "" for dosage in dosages] + names_of((*reasons, *asides))
    context = {finding.concept for c in reasons for finding in terms.diagnoses.read(c).findings}
    if reasons or any(_PURPOSE.search(dosage.text or "") for dosage in dosages):
        context.add("reason_given")
    return _Use(
        product=terms.drugs.product(whole, parts, routes),
        name=name,
        context=frozenset(context.union(*map(terms.drugs.context, filter(None, texts)))),
        # Some write the whole instruction where the drug's name goes.
        as_needed=all(_as_needed(dosage, terms) for dosage in dosages or [Dosage(name)]),
        inpatient="inpatient" in codes_of(category),
        periods=tuple(repeat.bounds_period for repeat in repeats if repeat.bounds_period),
        length=DAY if repeats and all(repeat.count == 1 for repeat in repeats) else length,
    )


def _length_in_words(dosages: tuple[Dosage, ...]) -> float:
    """Of "for 7 days", unless something follows it."""
    text = " then ".join(dosage.text or "" for dosage in dosages)
    course = None if "then" in text.lower() else _COURSE.search(text)
    return (course and seconds_of(Quantity(course[1], unit=course[2]))) or NEVER


def _as_needed(dosage: Dosage, terms: Terminology) -> bool:
    if dosage.as_needed_boolean is not None:
        return dosage.as_needed_boolean
    said = terms.drugs.context(dosage.text) if dosage.text else ()
    return bool(dosage.as_needed_codeable_concept) or "as_needed" in said
