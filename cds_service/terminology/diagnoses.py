"""What a Condition's code says."""

import re
from functools import cached_property
from typing import NamedTuple

from cds_service.fhir.datatypes import Concept
from cds_service.terminology.assertions import assertions
from cds_service.terminology.placeholders import placeholder
from cds_service.terminology.reader import Vocabulary, remembered
from cds_service.terminology.site import IGNORE
from cds_service.terminology.systems import STANDARD, Code, with_parents
from cds_service.terminology.words import Names

# A site may name the input instead of the diagnosis behind it.
_BEHIND_INPUT = {
    IGNORE: "none",
    "cognitive_impairment": "mild_cognitive_impairment",
    "delirium_history": "delirium",
    "delirium_now": "delirium",
    "parkinsonism": "parkinson_disease",
    "recent_fall": "fall",
}
# ICD-10-CM ends an injury's code in A, B or C only while it is being treated.
_LATER_CARE = re.compile(r"(?:[stvwxy]\d|m8[04])\w{4,5}(?<=^.{6})[d-s]")
# After a name, these only narrow it: "Dravet syndrome without status epilepticus".
_DETAIL = re.compile(r"\s(?:without|not|ohne|nicht)\s", re.IGNORECASE)
_ICD10_SHAPE = re.compile(r"[a-z]\d\d\.\w{1,4}")
_GERMAN_MARK = re.compile(r"\d\s?([AVZ])(?:\s?[LRB])?$")

# Any mention of these, even "seizure precautions", is reason not to take a sedative away.
SEDATIVE_CAUTION = "sedative_caution"
_KEEP_SEDATIVES = {"alcohol_dependence", "epilepsy", "sedative_dependence", "seizure"}


class Finding(NamedTuple):
    concept: str
    past: bool = False
    suspected: bool = False
    by_name: bool = False


class Interpretation(NamedTuple):
    findings: tuple[Finding, ...] = ()
    # Why the entry could be any diagnosis at all; empty if it could not.
    illegible: str = ""


class Diagnoses:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._codes = vocabulary.codes("diagnosis-codes")
        self.concepts = {concept for found in self._codes.values() for concept in found}
        self.concepts |= {"neurologic_disorder", SEDATIVE_CAUTION}
        self.read = remembered(self._read)

    @cached_property
    def _names(self) -> Names:
        return self._vocabulary.names("diagnosis-names")

    def _read(self, concept: Concept) -> Interpretation:
        certainty = _german_certainty(concept)
        if "A" in certainty:
            return Interpretation()
        coded = self.by_code(concept)
        found = (
            self._of_codes(coded, concept.text or "") if coded else self._of_names(concept.names)
        )
        found = found or ([] if coded else self._as_if_icd10(concept))
        findings = tuple(
            f._replace(past=f.past or "Z" in certainty, suspected=f.suspected or "V" in certainty)
            for f in found
        )
        if any(self._names.find(text).keys() & _KEEP_SEDATIVES for text in concept.names):
            findings += (Finding(SEDATIVE_CAUTION, by_name=True),)
        return Interpretation(findings, self._illegible(concept, bool(coded)))

    def _as_if_icd10(self, concept: Concept) -> list[Finding]:
        """A local code that looks like one of ICD-10 may well be one, so it rules out a "no"."""
        systems = self._vocabulary.systems
        local = [code for system, code in systems.codes(concept) if system not in STANDARD.values()]
        codes = (systems.code("icd10cm", code) for code in local if _ICD10_SHAPE.fullmatch(code))
        found = set[str]().union(*map(self._of_code, codes))
        return [
            Finding(name, "past" in found, suspected=True)
            for name in sorted(found - {"past", "none"})
        ]

    def _illegible(self, concept: Concept, recognised: bool) -> str:
        if placeholder(concept) == "no information":
            return "it says that there is no information"
        codes = self._vocabulary.systems.codes(concept)
        standard = any(system in STANDARD.values() or "no-known" in code for system, code in codes)
        legible = recognised or standard or concept.names or not codes
        return "" if legible else "a diagnosis has only a local code, and no name"

    def _of_codes(self, coded: set[str], text: str) -> list[Finding]:
        """The code stands, unless its own text takes it back: "rule out dementia"."""
        doubted = self._names.find(_DETAIL.split(text)[0]).keys() - {
            finding.concept for finding in self._of_names([text]) if not finding.suspected
        }
        names = sorted(coded - {"past", "none"})
        return [Finding(name, "past" in coded, name in doubted) for name in names]

    def by_code(self, concept: Concept) -> set[str]:
        return set().union(*map(self._of_code, self._vocabulary.systems.codes(concept)))

    def _of_code(self, code: Code) -> set[str]:
        own = {_BEHIND_INPUT.get(name, name) for name in self._vocabulary.site.concepts([code])}
        found = own & self.concepts or {
            name for parent in with_parents(code) for name in self._codes.get(parent, ())
        }
        if found and code[0] == "icd10cm" and _LATER_CARE.fullmatch(code[1]):
            found.add("past")
        return found

    def _of_names(self, texts: list[str]) -> list[Finding]:
        found = {
            Finding(name, said.past, said.suspected, by_name=True)
            for text in texts
            for said in assertions(text)
            for name in self._names.find(said.text)
        }
        return sorted(found)


def _german_certainty(concept: Concept) -> set[object]:
    """ICD-10-GM marks a diagnosis as excluded (A), suspected (V) or past (Z)."""
    german = (str(c.code) for c in concept.coding if "icd-10-gm" in (c.system or ""))
    return {mark[1] for code in german if (mark := _GERMAN_MARK.search(code))} | {
        extension.value_coding.code
        for coding in concept.coding
        for extension in coding.extension
        if extension.value_coding and (extension.url or "").endswith("diagnosesicherheit")
    }
