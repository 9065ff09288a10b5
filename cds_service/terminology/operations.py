"""Whether an order or a procedure is an operation, and of which kind."""

import re
from functools import cached_property
from typing import NamedTuple

from cds_service.fhir.datatypes import Concept
from cds_service.terminology.reader import Vocabulary, remembered
from cds_service.terminology.site import IGNORE
from cds_service.terminology.systems import ORDER, Code, with_parents
from cds_service.terminology.words import Names, fold

MINOR_GROUPS = {"dental", "endoscopic", "eye", "skin"}
MARKERS = {"emergency", "isolation", "keyhole", "not_operation", "off_pump", "on_pump", "open"}
MARKERS |= {"keeps_sedative"}
ORDER_PREFIX = "order:"

# A site may name the input instead of the marker behind it.
_MARKER_OF = {"bypass": "on_pump", "open_cavity": "open", IGNORE: "not_operation"}
# The fifth character of an ICD-10-PCS code.
_PCS_APPROACH = {"0": "open", "3": "keyhole", "4": "keyhole", "7": "keyhole", "8": "keyhole"}

# From these to the end of the phrase is the order's background, not the thing ordered.
_BACKGROUND = re.compile(
    r"(?:^previous|\b(?:after|following|before|prior to|s/p|status post|post(?![- ]?op)"
    r"|history of|h/o|hx|no|not|keine?|discontinue|zustand nach|z\. ?n\.))(?![a-z])"
    r".*?(?=[,;]|\s-\s|$)"
)
_CALLED_OFF = re.compile(
    r"\b(?:cancell?ed|declined|discontinued|not required|not needed|abgesagt)\b"
)
_OFF_PUMP = re.compile(r"\b(?:w/o|no) (?:pump|cpb|cardiopulmonary bypass)")
_ADDITION = re.compile(r" (?:with|and|mit|und) ")
_SURGICAL_ENDING = re.compile(
    r"(?:ectomy|ektomie|(?<!angio)plasty|(?<!phleb)otomy|rrhaphy|pexy|[a-z]{6}-op)\b"
)
_REFERRAL = re.compile(r"\s*(?:refer|consult|uberweisung|konsil)")


class Kind(NamedTuple):
    id: str
    name: str
    group: str
    esc_class: int | None
    open_cavity: str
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
            kind: Kind(kind, name, group, int(esc) if esc else None, cavity, bypass, length)
            for kind, name, group, esc, cavity, bypass, length in tables.rows(
                "operations",
                "kind",
                "name",
                "group",
                "esc_class",
                "open_cavity",
                "bypass",
                "length",
            )
        }
        self._codes = vocabulary.codes("operation-codes", "kind")
        self._orders: set[str] = set()
        for item, code in tables.rows("bundle-items", "item", "snomed"):
            self._orders.add(ORDER_PREFIX + item)
            self._codes[ORDER, item] = self._codes["snomed", code] = {ORDER_PREFIX + item}
        self.concepts = {*self.kinds, *MARKERS, *self._orders, "operation"}
        self.read = remembered(self._read)

    @cached_property
    def _names(self) -> Names:
        return self._vocabulary.names("operation-names", "kind")

    def _read(self, what: tuple[Concept, ...], categories: tuple[Concept, ...]) -> Service | None:
        """None for a service that is of no interest to us."""
        codes = [code for concept in what for code in self._vocabulary.systems.codes(concept)]
        coded, named = self.by_code(what), self._of_names(what)
        filed = self._of_categories(categories)
        said = coded | named.keys() | filed
        kinds = coded & self.kinds.keys()
        if "operation" in self._vocabulary.site.concepts(codes):
            ruled_out = False
        elif kinds:
            referral = any(_REFERRAL.match(fold(concept.text or "")) for concept in what)
            ruled_out = referral or "not_operation" in filed
        else:
            ruled_out = "not_operation" in said or bool(coded & self._orders)
        by_name = not kinds
        kinds = kinds or named.keys() & self.kinds.keys()
        if ruled_out or not (kinds or ("operation" in said and "isolation" not in said)):
            marks = said & {"keeps_sedative", "isolation", "on_pump", *self._orders}
            return Service(marks=frozenset(marks), by_name=not coded) if marks else None
        best = max(kinds, key=lambda k: (self.kinds[k].weight, named.get(k, 0), k), default="")
        marks = said & MARKERS - {"not_operation", "isolation", "keeps_sedative"}
        average = self._vocabulary.site.cell("minutes", codes).replace(",", ".")
        return Service(
            True, self.kinds.get(best), frozenset(marks), by_name, float(average or 0) or None
        )

    def by_code(self, concepts: tuple[Concept, ...]) -> set[str]:
        codes = (code for concept in concepts for code in self._vocabulary.systems.codes(concept))
        return {name for code in codes for name in self._of_code(code)}

    def _of_code(self, code: Code) -> set[str]:
        own = {_MARKER_OF.get(name, name) for name in self._vocabulary.site.concepts([code])}
        if own & self.concepts:
            return own
        found = next((self._codes[p] for p in with_parents(code) if p in self._codes), set())
        approach = _PCS_APPROACH.get(code[1][4:5]) if code[0] == "icd10pcs" and found else None
        return found | {approach} if approach else found

    def _of_names(self, concepts: tuple[Concept, ...]) -> dict[str, int]:
        found: dict[str, int] = {}
        for concept in concepts:
            for text in concept.names:
                if _CALLED_OFF.search(text := fold(text)):
                    continue
                ordered = _BACKGROUND.sub("", _OFF_PUMP.sub("off pump", text))
                here = self._names.find(ordered)
                # "Colectomy with ultrasound" is still a colectomy.
                head = self._names.find(_ADDITION.split(ordered)[0])
                if "not_operation" not in head:
                    here.pop("not_operation", None)
                if _SURGICAL_ENDING.search(ordered):
                    here["operation"] = 1
                found |= here
        return found

    def _of_categories(self, categories: tuple[Concept, ...]) -> set[str]:
        found = self.by_code(categories) or set(self._of_names(categories))
        # An order may be filed under several headings; a surgical one decides.
        return {"operation"} if "operation" in found else found & {"not_operation", "emergency"}
