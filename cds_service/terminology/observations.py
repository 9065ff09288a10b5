"""What an Observation measures, and its value in our unit."""

import re
from typing import NamedTuple

from cds_service.fhir.datatypes import Concept
from cds_service.fhir.resources import Component, Observation
from cds_service.terminology.reader import Vocabulary, remembered
from cds_service.terminology.systems import FEATURE, URLS, Code
from cds_service.terminology.words import fold, words

CANNOT_ASSESS = "cannot_assess"

_NAME_FILLER = words("score total scale result overall class classification assessment for the")
_ANSWER_FILLER = words("cam icu screen result test for to is qualifier value")
_NUMBER = re.compile(r"([<>]=?|[≤≥])?\s*(\d{1,9}(?:\.\d+|,\d{1,2}(?!\d))?)(?![\d,.])\s*(.*)", re.S)
_ASA = re.compile(r"(?<![a-z\d.])(iv|v|iii|ii|i|[1-5])\s*-?\s*(e\b)?(?![a-z\d]|\.\d)")
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}


class Measure(NamedTuple):
    concept: str
    name: str
    scale: str
    unit: str
    lowest: float
    highest: float
    positive_from: float | None


class Meaning(NamedTuple):
    measure: Measure
    # Coded as a direct statement of an input, as a clinician's answer is.
    stated: bool = False
    by_name: bool = False


class Observations:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        tables = vocabulary.tables
        self.measures = {
            concept: Measure(
                concept, name, scale, unit, float(lo), float(hi), float(p) if p else None
            )
            for concept, name, scale, unit, lo, hi, p in tables.rows("measures", *Measure._fields)
        }
        self._codes = vocabulary.codes("observation-codes")
        self._names = {
            words(phrase) - _NAME_FILLER: concept
            for concept, phrase in tables.rows("observation-names", "concept", "words")
        }
        self._answer_codes = vocabulary.codes("answer-codes", "value")
        self._answers = {
            words(w): value for value, w in tables.rows("answer-names", "value", "words")
        }
        self._factors = {
            (concept, _plain_unit(unit)): float(factor)
            for concept, ucum, others, factor in tables.rows(
                "units", "concept", "ucum", "also_written", "multiply_by"
            )
            for unit in (ucum, *others.split("|"))
            if unit
        }
        self.meaning = remembered(self._meaning)
        self._factor = remembered(self._factor_of)

    def search_codes(self, concepts: set[str], inputs: set[str]) -> list[Code]:
        """The codes to ask a server for: those measures, and statements of those inputs."""
        concepts = concepts | inputs | {"panel"}
        rows = self._vocabulary.tables.rows("observation-codes", "concept", "system", "code")
        standard = [(URLS[system], code) for concept, system, code in rows if concept in concepts]
        stated = [(FEATURE, name) for name in sorted(inputs)]
        return [*standard, *stated, *self._vocabulary.site.written(concepts)]

    def _meaning(self, concept: Concept | None) -> Meaning | None:
        if concept is None:
            return None
        codes = self._vocabulary.systems.codes(concept)
        for system, code in codes:
            if system == FEATURE and code in self.measures:
                return Meaning(self.measures[code], stated=True)
        standard = {name for code in codes for name in self._codes.get(code, ())}
        for names in (self._vocabulary.site.concepts(codes), standard):
            if known := names & self.measures.keys():
                return Meaning(self.measures[min(known)])
        for text in concept.names:
            if name := self._names.get(words(text) - _NAME_FILLER):
                return Meaning(self.measures[name], by_name=True)
        return None

    def value(self, meaning: Meaning, part: Observation | Component) -> float | None:
        """None for a value that is absent, impossible or in a unit that we would have to guess."""
        measure = meaning.measure
        quantity = part.value_quantity
        if quantity is not None and quantity.value is not None:
            raw, unit = quantity.value, quantity.code or quantity.unit or ""
            if unit and measure.unit and self._factor(measure.concept, unit) is None:
                unit = quantity.unit or unit
            comparator = quantity.comparator or ""
        else:
            answer = self.answer(part)
            if answer is None:
                return None
            raw, unit, comparator = answer, "", ""
        if isinstance(raw, str):
            raw = self._answers.get(words(raw) - _ANSWER_FILLER, raw)
            if raw in ("yes", "no"):
                return measure.positive_from and measure.positive_from * (raw == "yes")
            if not (parts := _split_number(measure, raw)):
                return None
            raw, unit, comparator = parts[0], unit or parts[1], comparator or parts[2]
        return self._in_our_unit(meaning, raw, unit, comparator)

    def answer(self, part: Observation | Component) -> float | str | None:
        """A value that is not a quantity: a number, "yes", "no", CANNOT_ASSESS or other text."""
        if part.value_boolean is not None:
            return "yes" if part.value_boolean else "no"
        raw = part.value_string if part.value_integer is None else part.value_integer
        if coded := part.value_codeable_concept:
            for code in self._vocabulary.systems.codes(coded):
                if code in self._answer_codes:
                    return min(self._answer_codes[code])
            # A bare code of "2" may be a list position, so a name comes first.
            raw = coded.name or next(iter(coded.codes), None)
        return self._answers.get(words(raw) - _ANSWER_FILLER, raw) if isinstance(raw, str) else raw

    def _in_our_unit(
        self, meaning: Meaning, number: float, unit: str, comparator: str
    ) -> float | None:
        measure = meaning.measure
        if measure.scale != "measured":
            if number % 1:
                return None
            number += {"<": -1, ">": 1}.get(comparator, 0)
        elif unit or not (meaning.stated or measure.concept == "surgery_minutes"):
            if (factor := self._factor(measure.concept, unit)) is None:
                return None
            number *= factor
        return number if measure.lowest <= number <= measure.highest else None

    def _factor_of(self, concept: str, unit: str) -> float | None:
        return self._factors.get((concept, _plain_unit(unit)))


def is_emergency_asa(part: Observation | Component) -> bool:
    """ASA marks an emergency with an E after the class."""
    texts = part.value_codeable_concept.names if part.value_codeable_concept else []
    found = (_ASA.search(fold(text)) for text in (*texts, str(part.value_string or "")))
    return any(match and match[2] for match in found)


def _split_number(measure: Measure, text: str) -> tuple[float, str, str] | None:
    """The number in a text, the unit after it and the comparator before it."""
    text = fold(text).strip()
    if measure.concept == "asa_class" and (classes := _ASA.findall(text)):
        # "II-III" takes the higher class.
        return max(float(_ROMAN.get(name, name)) for name, _ in classes), "", ""
    if measure.concept == "frailty":
        text = text.removeprefix("cfs").strip()
    if not (match := _NUMBER.fullmatch(text)):
        return None
    out_of = re.match(r"/\s*(\d+)", match[3])
    if out_of and float(out_of[1]) != measure.highest:
        return None
    return float(match[2].replace(",", ".")), match[3], match[1] or ""


def _plain_unit(unit: str) -> str:
    return fold(unit).replace("μ", "u").replace(" ", "")
