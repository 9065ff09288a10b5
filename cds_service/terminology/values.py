"""An Observation's value in our unit, however it was written."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from cds_service.fhir.datatypes import Concept, Quantity, codes_of
from cds_service.fhir.resources import Component, Observation, read_quantity
from cds_service.terminology.reader import Vocabulary, remembered
from cds_service.terminology.tables import checked_rows
from cds_service.terminology.words import LONGEST_TEXT, fold, words

CANNOT_ASSESS = "cannot_assess"
# In a table of units: the number may come bare, as a pH does.
NO_UNIT = "none"

_UNIT_COLUMNS = "concept", "ucum", "also_written", "multiply_by"
_FILLER = words("cam icu screen result test for to is qualifier value")
_NUMBER = re.compile(r"([<>]=?|[≤≥])?\s*(\d{1,9}(?:\.\d+|,\d{1,2}(?!\d))?)(?![\d,.])\s*(.*)", re.S)
_CLASS = r"(iv|v|iii|ii|i|[1-5])"
_ASA = re.compile(
    r"\W*(?:(?:asa|ps|class|klasse|grade|physical|status|american society of an\w+)\W*)*"
    rf"{_CLASS}(?:\s*(?:[-–/]|or|to|bis)\s*{_CLASS})?(?P<emergency>[\s-]*e)?(?![a-z\d]|[-.]\s?\w\b[-.])"
)
_SIGN = re.compile(r"(?:cam(?:-icu)?)?\s*\(?([+-])(?:ve)?\)?")
_ASIDE = re.compile(r"[(),;:=.]|\s[-–]\s")
_HEADINGS = words("delirium delir")
_LEADING_RESULT = re.compile(r"^\s*(positive?|negative?)\b")
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}

Part = Observation | Component


class Measure(NamedTuple):
    concept: str
    name: str
    scale: str
    unit: str
    lowest: float
    highest: float
    positive_from: float | None


class Values:
    def __init__(self, vocabulary: Vocabulary, unit_tables: Iterable[str]) -> None:
        self._vocabulary = vocabulary
        tables = vocabulary.tables
        self._codes = vocabulary.codes("answer-codes", "value")
        self._words = {
            words(w): value for value, w in tables.rows("answer-names", "value", "words")
        }
        self._conversions = {
            (row["concept"], "" if unit == NO_UNIT else plain_unit(unit)): (
                row.number("multiply_by"),
                row.number("then_add") if row["then_add"] else 0,
            )
            for table in unit_tables
            for row in checked_rows(tables.path(table), _UNIT_COLUMNS, ["then_add"])
            for unit in (row["ucum"], *row["also_written"].split("|"))
            if unit
        }
        self.factor = remembered(self._factor)
        self.of_text = remembered(self._of_text)

    def read(self, measure: Measure, part: Part, usual_unit: str) -> float | None:
        """None for a value that is absent, impossible or in a unit that we would have to guess."""
        quantity = read_quantity(part.quantity_json)
        if quantity is None or quantity.value is None:
            answer = self.answer(measure, part)
            return None if answer is None else self.of_text(measure, answer, usual_unit)
        return self.of_quantity(measure, quantity, usual_unit)

    def of_quantity(self, measure: Measure, quantity: Quantity, usual_unit: str) -> float | None:
        if quantity.value is None:
            return None
        unit = quantity.code or quantity.unit or usual_unit
        if quantity.unit and self.factor(measure.concept, unit) is None:
            unit = quantity.unit
        comparator = quantity.comparator or ""
        if isinstance(quantity.value, str):
            return self.of_text(measure, comparator + quantity.value, unit)
        if measure.scale != "measured" and (
            own := self._own_answer(measure, f"{quantity.value:g}")
        ):
            return self.of_text(measure, own, unit)
        return self._in_our_unit(measure, quantity.value, unit, comparator)

    def answer(self, measure: Measure, part: Part) -> str | None:
        """A value that is not a quantity, as text."""
        if part.value_boolean is not None:
            return "yes" if part.value_boolean else "no"
        if coded := part.value_codeable_concept:
            codes = self._vocabulary.systems.codes(coded)
            standard = (value for code in codes for value in self._codes.get(code, ()))
            own = self._vocabulary.site.cell("value", codes, measure.concept)
            # A bare code of "2" may be a place in a list, so its name comes first.
            text = own or next(standard, "") or self._own_answer(measure, coded.name) or coded.name
            return text or next(iter(coded.codes), None)
        raw = part.value_string if part.value_integer is None else part.value_integer
        if raw is None:
            flags = codes_of(part.interpretation) if measure.scale == "yes_no" else set()
            return min(flags & {"pos", "neg"}, default=None)
        text = raw if isinstance(raw, str) else f"{raw:g}"
        return self._own_answer(measure, text) or text

    def word(self, text: str) -> str | None:
        """Yes, no or CANNOT_ASSESS, if the text or a part set off in it says just that."""
        if sign := _SIGN.fullmatch(fold(text).strip()):
            return "yes" if sign[1] == "+" else "no"
        if whole := self._words.get(words(text) - _FILLER):
            return whole
        # "Delirium" alone is a yes, but in "Delirium: no" it is only the heading.
        parts = [*_ASIDE.split(text[:LONGEST_TEXT]), *_LEADING_RESULT.findall(fold(text))]
        said = {self._words.get(words(part) - _FILLER - _HEADINGS) for part in parts} - {None}
        return CANNOT_ASSESS if CANNOT_ASSESS in said else said.pop() if len(said) == 1 else None

    def _of_text(self, measure: Measure, text: str, usual_unit: str) -> float | None:
        word, parts = self.word(text), _split_number(measure, text)
        # In "1 - Negative" the number is a place in a list; in "4 - positive" it is the score.
        if word and (measure.scale == "yes_no" or not parts):
            known = word != CANNOT_ASSESS and measure.positive_from
            return known * (word == "yes") if known else None
        if not parts:
            return None
        number, unit, comparator = parts
        return self._in_our_unit(measure, number, unit or usual_unit, comparator)

    def is_emergency_asa(self, measure: Measure, part: Part) -> bool:
        """ASA marks an emergency with an E after the class."""
        texts = (part.value_codeable_concept or Concept()).names
        found = (_ASA.match(fold(text)) for text in (*texts, self.answer(measure, part) or ""))
        return any(match and match["emergency"] for match in found)

    def _own_answer(self, measure: Measure, text: str) -> str:
        return self._vocabulary.site.cell("value", [("", text.strip().lower())], measure.concept)

    def _in_our_unit(
        self, measure: Measure, number: float, unit: str, comparator: str
    ) -> float | None:
        if measure.scale != "measured":
            if number % 1:
                return None
            number += {"<": -1, ">": 1}.get(comparator, 0)
        elif (conversion := self.factor(measure.concept, unit)) is None:
            return None
        else:
            number = number * conversion[0] + conversion[1]
        return number if measure.lowest <= number <= measure.highest else None

    def _factor(self, concept: str, unit: str) -> tuple[float, float] | None:
        """What to multiply by and, for a temperature, what to add then."""
        return self._conversions.get((concept, plain_unit(unit)))


def _split_number(measure: Measure, text: str) -> tuple[float, str, str] | None:
    """The number in a text, the unit after it and the comparator before it."""
    text = fold(text).strip()
    if measure.concept == "asa_class":
        # "II-III" takes the higher class.
        classes = filter(None, asa.group(1, 2)) if (asa := _ASA.match(text)) else ()
        highest = max((float(_ROMAN.get(name, name)) for name in classes), default=None)
        return None if highest is None else (highest, "", "")
    if measure.concept == "frailty":
        text = text.removeprefix("cfs").strip()
    sign = 1
    if measure.lowest < 0 and text.startswith(("+", "-", "−", "–")):
        sign, text = 1 if text[0] == "+" else -1, text[1:].lstrip()
    if not (match := _NUMBER.fullmatch(text)):
        return None
    out_of = re.match(r"/\s*(\d+)", match[3])
    if (out_of and float(out_of[1]) != measure.highest) or re.match(r"[-–]\s*\d", match[3]):
        return None
    return sign * float(match[2].replace(",", ".")), match[3], match[1] or ""


def plain_unit(unit: str) -> str:
    return fold(unit).replace("μ", "u").replace(" ", "")
