"""Whether an order or a procedure is an operation, and of which kind."""

import re
from functools import cached_property
from typing import NamedTuple

from cds_service.fhir.datatypes import Concept
from cds_service.terminology.reader import Vocabulary, remembered
from cds_service.terminology.systems import ORDER, Code, with_parents
from cds_service.terminology.words import Names, fold

MINOR_GROUPS = {"dental", "endoscopic", "eye", "skin"}
MARKERS = {"emergency", "isolation", "keyhole", "not_operation", "off_pump", "on_pump", "open"}
ORDER_PREFIX = "order:"

# What follows these is the order's background, not the thing ordered.
_BACKGROUND = re.compile(
    r"\b(?:after|following|before|prior to|s/p|status post|history of|h/o|hx|previous|no|not for"
    r"|declined|zustand nach|z\. ?n\.)(?![a-z])"
)


class Kind(NamedTuple):
    id: str
    name: str
    group: str
    esc_class: int | None
    bypass: str
    length: str

    @property
    def minor(self) -> bool:
        return self.group in MINOR_GROUPS

    @property
    def weight(self) -> tuple[bool, int, bool]:
        """Of several operations, the one that weighs most is assessed."""
        return not self.minor, self.esc_class or 0, self.length == "long"


class Service(NamedTuple):
    """What was ordered or done."""

    is_operation: bool = False
    kind: Kind | None = None
    # Members of MARKERS, and bundle items after ORDER_PREFIX.
    marks: frozenset[str] = frozenset()
    by_name: bool = False
    average_minutes: float | None = None


class Operations:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        tables = vocabulary.tables
        self.kinds = {
            kind: Kind(kind, name, group, int(esc) if esc else None, bypass, length)
            for kind, name, group, esc, bypass, length in tables.rows(
                "operations", "kind", "name", "group", "esc_class", "bypass", "length"
            )
        }
        self._codes = vocabulary.codes("operation-codes", "kind")
        self._orders = {ORDER_PREFIX + item for (item,) in tables.rows("bundle-items", "item")}
        for item, code in tables.rows("bundle-items", "item", "snomed"):
            self._codes[ORDER, item] = self._codes["snomed", code] = {ORDER_PREFIX + item}
        self.concepts = {*self.kinds, *MARKERS, *self._orders, "operation"}
        self.read = remembered(self._read)

    @cached_property
    def _names(self) -> Names:
        return self._vocabulary.names("operation-names", "kind")

    def _read(self, what: tuple[Concept, ...], categories: tuple[Concept, ...]) -> Service | None:
        """None for a service that is of no interest to us."""
        codes = [code for concept in what for code in self._vocabulary.systems.codes(concept)]
        coded = {name for code in codes for name in self._of_code(code)}
        if coded & self._orders:
            return Service(marks=frozenset(coded & self._orders))
        named = self._of_names(what)
        said = coded | named.keys()
        kinds = coded & self.kinds.keys()
        by_name = not kinds
        if by_name:
            kinds = named.keys() & self.kinds.keys()
            said |= self._of_categories(categories)
            if "not_operation" in said and "operation" not in self._vocabulary.site.concepts(codes):
                return Service(marks=frozenset({"isolation"})) if "isolation" in coded else None
        marks = frozenset(said & MARKERS - {"not_operation"})
        if not kinds and ("operation" not in said or "isolation" in marks):
            return Service(marks=marks) if marks & {"isolation", "on_pump"} else None
        best = max(kinds, key=lambda k: (self.kinds[k].weight, named.get(k, 0), k), default="")
        averages = [self._vocabulary.site.minutes.get(code, 0) for code in codes]
        kind = self.kinds.get(best)
        return Service(True, kind, marks - {"isolation"}, by_name, max(averages, default=0) or None)

    def _of_code(self, code: Code) -> set[str]:
        if own := self._vocabulary.site.concepts([code]) & self.concepts:
            return own
        return next((self._codes[p] for p in with_parents(code) if p in self._codes), set())

    def _of_names(self, concepts: tuple[Concept, ...]) -> dict[str, int]:
        found: dict[str, int] = {}
        for concept in concepts:
            for text in concept.names:
                found |= self._names.find(_BACKGROUND.split(fold(text), maxsplit=1)[0])
        return found

    def _of_categories(self, categories: tuple[Concept, ...]) -> set[str]:
        codes = [code for concept in categories for code in self._vocabulary.systems.codes(concept)]
        found = {name for code in codes for name in self._of_code(code)} or {
            *self._of_names(categories)
        }
        # An order may be filed under several headings; a surgical one decides.
        return {"operation"} if "operation" in found else found & {"not_operation", "emergency"}
