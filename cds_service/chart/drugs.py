"""MedicationRequests and MedicationStatements to drugs."""

from collections.abc import Mapping

from cds_service.chart.facts import Drug, DrugState
from cds_service.fhir.datatypes import Concept, Dosage, Period, Reference, codes_of, each
from cds_service.fhir.dates import ALWAYS, DAY, NEVER, Calendar, seconds_of
from cds_service.fhir.resources import (
    Contained,
    Dispense,
    DrugRecord,
    Medication,
    MedicationRequest,
    MedicationStatement,
)
from cds_service.terminology.drugs import Drugs, Product
from cds_service.terminology.terminology import Terminology

LONG_TERM = 28 * DAY
# A record that names no drug at all could be any drug.
NAMELESS = Product("", identified=False)

_VOID = {"entered-in-error", "cancelled", "not-taken"}
_STATES: dict[str | None, DrugState] = {
    "draft": "draft",
    "intended": "intended",
    "completed": "completed",
    "stopped": "stopped",
}
_NO_DISPENSE = Dispense()


def is_void(record: DrugRecord) -> bool:
    if isinstance(record, MedicationStatement) and (record.taken == "n" or record.was_not_taken):
        return True
    return record.status in _VOID or bool(getattr(record, "do_not_perform", False))


def drug_of(
    record: MedicationRequest | MedicationStatement,
    medications: Mapping[str, Medication],
    terms: Terminology,
    calendar: Calendar,
) -> Drug:
    table = terms.drugs
    state = _STATES.get(record.status, "active")
    if isinstance(record, MedicationRequest):
        dosages, dispense = record.dosage_instruction, record.dispense_request or _NO_DISPENSE
        written, period = record.authored_on, dispense.validity_period
        if record.intent in ("proposal", "option"):
            state = "draft"
    else:
        dosages, dispense = record.dosage, _NO_DISPENSE
        period = record.effective_period or Period(record.effective_date_time)
        written = record.date_asserted or period.start
    recorded = calendar.start(written)
    start, end, course = _course(dosages, dispense, period, recorded, calendar)
    # An active order may be renewed, so only a finished one ends with its supply.
    if end == NEVER and state in ("completed", "stopped") and start > ALWAYS:
        end = start + course
    names, forms = describe(record, medications)
    product = table.product(names, forms + tuple([d.route for d in dosages if d.route])) or NAMELESS
    context = _context(record, dosages, terms)
    name = next((concept.name for concept in names if concept.name), "")
    # Some write the whole instruction where the drug's name goes.
    as_needed = [_as_needed(dosage, table) for dosage in dosages or [Dosage(name)]]
    return Drug(
        source=record.source,
        recorded=recorded,
        by_name=product.by_name,
        product=product,
        name=name,
        state=state,
        start=start,
        end=end,
        updated=calendar.start(record.meta.last_updated if record.meta else None, NEVER),
        as_needed=all(as_needed),
        short_course=course < LONG_TERM or _single_dose(dosages),
        inpatient="inpatient" in codes_of(record.category),
        context=context,
    )


def describe(
    record: DrugRecord, medications: Mapping[str, Medication]
) -> tuple[tuple[Concept, ...], tuple[Concept, ...]]:
    """All that names the drug, and all that names its form."""
    names = [record.medication_codeable_concept] if record.medication_codeable_concept else []
    forms: list[Concept] = []
    pending, seen = [record.medication_reference], set()
    while pending:
        reference = pending.pop()
        if reference is None or reference in seen:
            continue
        seen.add(reference)
        if medication := _resolve(reference, record, medications):
            names += each(medication.code)
            forms += each(medication.form)
            for ingredient in medication.ingredient:
                if ingredient.is_active is not False:
                    names += each(ingredient.item_codeable_concept)
                    pending.append(ingredient.item_reference)
        if reference.display:
            names.append(Concept(text=reference.display))
    return tuple(names), tuple(forms)


def _resolve(
    reference: Reference, record: DrugRecord, medications: Mapping[str, Medication]
) -> Medication | Contained | None:
    if (url := reference.reference or "").startswith("#"):
        return next((inner for inner in record.contained if inner.id == url[1:]), None)
    return medications.get(reference.key)


def _course(
    dosages: tuple[Dosage, ...],
    dispense: Dispense,
    period: Period | None,
    recorded: float,
    calendar: Calendar,
) -> tuple[float, float, float]:
    """The start, the stated end, and the length of the course; NEVER where they are open."""
    repeats = [dosage.timing.repeat for dosage in dosages if dosage.timing and dosage.timing.repeat]
    periods = [repeat.bounds_period for repeat in repeats if repeat.bounds_period]
    periods = periods or ([period] if period else [])
    start = min([calendar.start(p.start, recorded) for p in periods], default=recorded)
    end = max([calendar.end(p.end) for p in periods], default=NEVER)
    lengths = [seconds_of(repeat.bounds_duration) or NEVER for repeat in repeats]
    supply = seconds_of(dispense.expected_supply_duration) or NEVER
    supply *= 1 + (dispense.number_of_repeats_allowed or 0)
    # A date-only end is the day's last millisecond.
    return start, end, min(end - start + 1, sum(lengths) or NEVER, supply)


def _single_dose(dosages: tuple[Dosage, ...]) -> bool:
    return any(d.timing and d.timing.repeat and d.timing.repeat.count == 1 for d in dosages)


def _as_needed(dosage: Dosage, table: Drugs) -> bool:
    if dosage.as_needed_boolean is not None:
        return dosage.as_needed_boolean
    return bool(dosage.as_needed_codeable_concept) or "as_needed" in table.context(
        dosage.text or ""
    )


def _context(record: DrugRecord, dosages: tuple[Dosage, ...], terms: Terminology) -> frozenset[str]:
    notes = record.note
    texts: list[str | None] = [notes] if isinstance(notes, str) else [note.text for note in notes]
    concepts = [*each(record.reason_code), *each(record.category)]
    for dosage in dosages:
        texts.append(dosage.text)
        concepts += each(dosage.as_needed_codeable_concept) + each(
            dosage.timing.code if dosage.timing else None
        )
    texts += [name for concept in concepts for name in concept.names]
    reasons = {finding.concept for concept in concepts for finding in terms.diagnoses.read(concept)}
    return frozenset(reasons).union(*[terms.drugs.context(text) for text in texts if text])
