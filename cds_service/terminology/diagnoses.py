"""What a Condition's code says."""

import re
from functools import cached_property
from typing import NamedTuple

from cds_service.fhir.datatypes import Concept
from cds_service.terminology.assertions import assertions
from cds_service.terminology.reader import Vocabulary, remembered
from cds_service.terminology.systems import Code, with_parents
from cds_service.terminology.words import Names

# A site may name the input instead of the diagnosis behind it.
_BEHIND_INPUT = {
    "cognitive_impairment": "mild_cognitive_impairment",
    "delirium_history": "delirium",
    "delirium_now": "delirium",
    "parkinsonism": "parkinson_disease",
    "recent_fall": "fall",
}
# ICD-10-CM ends an injury's code in A, B or C only while it is being treated.
_LATER_CARE = re.compile(r"(?:[stvwxy]\d|m8[04])\w{4,5}(?<=^.{6})[d-s]")


class Finding(NamedTuple):
    concept: str
    past: bool = False
    suspected: bool = False
    by_name: bool = False


class Diagnoses:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._codes = vocabulary.codes("diagnosis-codes")
        self.concepts = {concept for found in self._codes.values() for concept in found}
        self.read = remembered(self._read)

    @cached_property
    def _names(self) -> Names:
        return self._vocabulary.names("diagnosis-names")

    def _read(self, concept: Concept) -> tuple[Finding, ...]:
        coded = [self._of_code(code) for code in self._vocabulary.systems.codes(concept)]
        if not any(coded):
            return self._of_names(concept)
        past = any("past" in found for found in coded)
        return tuple(Finding(name, past) for name in sorted(set().union(*coded) - {"past", "none"}))

    def _of_code(self, code: Code) -> set[str]:
        own = {_BEHIND_INPUT.get(name, name) for name in self._vocabulary.site.concepts([code])}
        found = own & self.concepts or {
            name for parent in with_parents(code) for name in self._codes.get(parent, ())
        }
        if found and code[0] == "icd10cm" and _LATER_CARE.fullmatch(code[1]):
            found.add("past")
        return found

    def _of_names(self, concept: Concept) -> tuple[Finding, ...]:
        found = {
            Finding(name, said.past, said.suspected, by_name=True)
            for text in concept.names
            for said in assertions(text)
            for name in self._names.find(said.text)
        }
        return tuple(sorted(found))
