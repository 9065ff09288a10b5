"""What a drug record says apart from its dates: which drug, how it is taken, and what for."""

import re
from collections.abc import Mapping

from cds_service.chart.medications import describe
from cds_service.fhir.datatypes import (
    Annotation,
    Concept,
    Concepts,
    Dosage,
    Quantity,
    Reference,
    each,
)
from cds_service.fhir.dates import DAY, NEVER, seconds_of
from cds_service.fhir.resources import DrugRecord, Medication, Prescribed
from cds_service.terminology.drugs import Product, names_of
from cds_service.terminology.terminology import Terminology

_COURSE = re.compile(
    r"(?:\bfor|\bfür|\bx|×)\s?(\d{1,3}) ?(day|week|tag|woche)[sen]?\b"
    r"(?!\s*(?:/|a |per |each |every |pro ))",
    re.IGNORECASE,
)
_PURPOSE = re.compile(r"\b(?:for|prn|bei|für|gegen|wegen)\s+(?!bedarf)[^\W\d]", re.IGNORECASE)


class UseReader:
    def __init__(self, medications: Mapping[str, Medication], terms: Terminology) -> None:
        self._medications = medications
        self._drugs = terms.drugs
        self._terms = terms
        # A chart repeats each prescription many times, with only the dates changed.
        self._products: dict[object, Product] = {}
        self._contexts: dict[object, frozenset[str]] = {}

    def product(self, record: DrugRecord, dosages: tuple[Dosage, ...]) -> Product:
        routes = tuple([dosage.route for dosage in dosages if dosage.route])
        said = record.drug, record.medication_reference, bytes(record.contained_json), routes
        if (found := self._products.get(said)) is None:
            whole, parts, form = describe(record, self._medications)
            found = self._products[said] = self._drugs.product(whole, parts, form + routes)
        return found

    def name(self, record: DrugRecord) -> str:
        whole, _, _ = describe(record, self._medications)
        return next(iter(names_of(whole)), "")

    def as_needed(self, record: DrugRecord, dosages: tuple[Dosage, ...]) -> bool:
        # Some write the whole instruction where the drug's name goes.
        return all(map(self._as_needed, dosages or [Dosage(self.name(record))]))

    def _as_needed(self, dosage: Dosage) -> bool:
        if dosage.as_needed_boolean is not None:
            return dosage.as_needed_boolean
        said = self._drugs.context(dosage.text) if dosage.text else ()
        return bool(dosage.as_needed_codeable_concept) or "as_needed" in said

    def context(self, record: Prescribed, dosages: tuple[Dosage, ...]) -> frozenset[str]:
        said = dosages, record.category, record.reason_code, record.reason_reference, record.note
        if (found := self._contexts.get(said)) is None:
            found = self._contexts[said] = _context(self._terms, *said)
        return found


def _context(
    terms: Terminology,
    dosages: tuple[Dosage, ...],
    category: Concepts | None,
    reason_codes: Concepts | None,
    reason_references: tuple[Reference, ...],
    notes: tuple[Annotation, ...] | str,
) -> frozenset[str]:
    asides = [*each(category)]
    reasons = [*each(reason_codes), *[Concept(text=r.display) for r in reason_references]]
    texts = [notes] if isinstance(notes, str) else [note.text or "" for note in notes]
    context = set()
    for dosage in dosages:
        reasons += each(dosage.as_needed_codeable_concept)
        asides += each(dosage.timing.code if dosage.timing else None)
        asides += each(dosage.additional_instruction)
        if dosage.text:
            texts.append(dosage.text)
            if _PURPOSE.search(dosage.text):
                context.add("reason_given")
    for reason in reasons:
        context.add("reason_given")
        context.update([finding.concept for finding in terms.diagnoses.read(reason).findings])
    if reasons or asides:
        texts += names_of((*reasons, *asides))
    return frozenset(context.union(*map(terms.drugs.context, filter(None, texts))))


def course_length(dosages: tuple[Dosage, ...]) -> float:
    """In seconds, as far as the dosage tells."""
    if not dosages:
        return NEVER
    repeats = [d.timing.repeat for d in dosages if d.timing and d.timing.repeat]
    if repeats and all(repeat.count == 1 for repeat in repeats):
        return DAY
    bounded = sum([seconds_of(repeat.bounds_duration) or NEVER for repeat in repeats]) or NEVER
    return min(bounded, _length_in_words(dosages))


def _length_in_words(dosages: tuple[Dosage, ...]) -> float:
    """Of "for 7 days", unless something follows it."""
    text = " then ".join([dosage.text or "" for dosage in dosages])
    course = None if "then" in text.lower() else _COURSE.search(text)
    return (course and seconds_of(Quantity(course[1], unit=course[2]))) or NEVER
