"""What an Observation measures."""

import math
import re
from functools import cache, partial
from typing import NamedTuple

from cds_service.fhir.datatypes import Concept
from cds_service.fhir.parts import is_malformed
from cds_service.fhir.resources import read_concept, read_quantity
from cds_service.terminology.reader import Vocabulary, remembered
from cds_service.terminology.site import IGNORE
from cds_service.terminology.systems import FEATURE, URLS, Code
from cds_service.terminology.tables import Tables
from cds_service.terminology.values import Measure, Values
from cds_service.terminology.words import words

_ABBREVIATION = re.compile(r"\([A-Z0-9][A-Za-z0-9-]{1,7}\)(?<=[A-Z]\))")
_FILLER = words("score total scale result overall class classification assessment for the")
_MOST_QUANTITIES, _LONGEST_QUANTITY = 1500, 300


class Meaning(NamedTuple):
    measure: Measure
    # The unit of a value that comes without one, where that is no guess.
    usual_unit: str = ""
    # Coded as a direct statement of an input, as a clinician's answer is.
    stated: bool = False
    by_name: bool = False


# Of a code that could not be read, and so could be that of anything.
MALFORMED = Meaning(Measure("", "", "", "", 0, 0, None))


class Quantities(dict[bytes, float]):
    """What each valueQuantity of one measure comes to, or NaN. Charts repeat a few values."""

    def __init__(self, values: Values, meaning: Meaning) -> None:
        self._values, self._meaning = values, meaning

    def __missing__(self, quantity_json: bytes) -> float:
        meaning, quantity = self._meaning, read_quantity(quantity_json)
        found = quantity and self._values.of_quantity(meaning.measure, quantity, meaning.usual_unit)
        value = found if isinstance(found, int | float) else math.nan
        if len(self) >= _MOST_QUANTITIES:
            self.clear()
        if len(quantity_json) <= _LONGEST_QUANTITY:
            self[quantity_json] = value
        return value


class TableNames(NamedTuple):
    measures: str
    units: str
    codes: str
    names: str


USUAL = TableNames("measures", "units", "observation-codes", "observation-names")
DAILY = TableNames("daily-measures", "daily-units", "daily-codes", "daily-names")


def read_measures(tables: Tables, name: str) -> dict[str, Measure]:
    return {
        row["concept"]: Measure(
            row["concept"],
            row["name"],
            row["scale"],
            row["unit"],
            row.number("lowest"),
            row.number("highest"),
            row.number("positive_from") if row["positive_from"] else None,
        )
        for row in tables.checked(name, *Measure._fields)
        # A row without a scale only lists a measure that the other table defines.
        if row["scale"]
    }


class Observations:
    def __init__(self, vocabulary: Vocabulary, *sets: TableNames) -> None:
        self._vocabulary, self._sets = vocabulary, sets
        tables = vocabulary.tables
        self.measures: dict[str, Measure] = {}
        self._codes: dict[Code, set[str]] = {}
        for names in sets:
            self.measures |= read_measures(tables, names.measures)
            self._codes |= vocabulary.codes(names.codes)
        self.values = Values(vocabulary, [names.units for names in sets])
        self._names = {
            words(phrase) - _FILLER: concept
            for names in sets
            for concept, phrase in tables.rows(names.names, "concept", "words")
        }
        self.meaning = remembered(self._meaning)
        self.quantities = cache(partial(Quantities, self.values))

    def search_codes(self, concepts: set[str], inputs: set[str]) -> list[Code]:
        """The codes to ask a server for: those measures, and statements of those inputs."""
        concepts = concepts | inputs | {"panel"}
        tables = self._vocabulary.tables
        rows = (r for s in self._sets for r in tables.rows(s.codes, "concept", "system", "code"))
        standard = [(URLS[system], code) for concept, system, code in rows if concept in concepts]
        stated = [(FEATURE, name) for name in sorted(inputs)]
        return [*standard, *stated, *self._vocabulary.site.written(concepts)]

    def _meaning(self, code_json: bytes) -> Meaning | None:
        if concept := read_concept(code_json):
            return self.meaning_of(concept)
        return MALFORMED if is_malformed(code_json, read_concept) else None

    def meaning_of(self, concept: Concept) -> Meaning | None:
        site, codes = self._vocabulary.site, self._vocabulary.systems.codes(concept)
        for system, code in codes:
            if system == FEATURE and (measure := self.measures.get(code)):
                return Meaning(measure, measure.unit, stated=True)
        if IGNORE in (own := site.concepts(codes)):
            return None
        standard = {name for code in codes for name in self._codes.get(code, ())}
        if known := own & self.measures.keys() or standard & self.measures.keys():
            measure = self.measures[min(known)]
            # Minutes are in that input's very name.
            implied = measure.unit if measure.concept == "surgery_minutes" else ""
            return Meaning(measure, site.cell("unit", codes) or implied)
        # "Clinical Frailty Scale (CFS)" is known by its name before the brackets.
        for text in (t for name in concept.names for t in (name, _ABBREVIATION.sub("", name))):
            if name := self._names.get(words(text) - _FILLER):
                return Meaning(self.measures[name], by_name=True)
        return None
