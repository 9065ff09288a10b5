"""Code systems: their many spellings, and codes in one form."""

from collections.abc import Iterator, Mapping

from cds_service.fhir.datatypes import Concept

Code = tuple[str, str]

FEATURE = "urn:delirium-cds:feature"
ORDER = "urn:delirium-cds:order"

URLS = {"loinc": "http://loinc.org", "snomed": "http://snomed.info/sct"}

_SPELLINGS = {
    "loinc": ("loinc.org", "2.16.840.1.113883.6.1"),
    "snomed": ("snomed.info/sct", "2.16.840.1.113883.6.96"),
    "rxnorm": ("www.nlm.nih.gov/research/umls/rxnorm", "2.16.840.1.113883.6.88"),
    "icd10cm": ("hl7.org/fhir/sid/icd-10-cm", "2.16.840.1.113883.6.90"),
    "icd10who": (
        "hl7.org/fhir/sid/icd-10",
        "2.16.840.1.113883.6.3",
        "hl7.org/fhir/sid/icd-10-gm",
        "fhir.de/codesystem/bfarm/icd-10-gm",
        "fhir.de/codesystem/dimdi/icd-10-gm",
    ),
    "icd9cm": ("hl7.org/fhir/sid/icd-9-cm", "2.16.840.1.113883.6.103", "2.16.840.1.113883.6.2"),
    "icd10pcs": (
        "www.cms.gov/medicare/coding/icd10",
        "hl7.org/fhir/sid/icd-10-pcs",
        "2.16.840.1.113883.6.4",
    ),
    "ndc": ("hl7.org/fhir/sid/ndc", "2.16.840.1.113883.6.69"),
    "atc": (
        "www.whocc.no/atc",
        "2.16.840.1.113883.6.73",
        "fhir.de/codesystem/bfarm/atc",
        "fhir.de/codesystem/dimdi/atc",
    ),
    "cpt": ("www.ama-assn.org/go/cpt", "2.16.840.1.113883.6.12"),
    "icd9pcs": ("2.16.840.1.113883.6.104",),
    "ops": ("fhir.de/codesystem/bfarm/ops", "fhir.de/codesystem/dimdi/ops"),
}
STANDARD = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}

# In these, a code stands for all the longer codes that begin with it.
_HIERARCHICAL = {"atc", "icd10", "icd10cm", "icd10who", "icd9cm", "icd10pcs", "icd9pcs", "ops"}
_ICD10 = {"icd10cm", "icd10who"}


def plain(system: str) -> str:
    """A system's name without what writers vary: case, scheme, version and final slash."""
    name = system.strip().lower().partition("|")[0].rstrip("/")
    name = name.removeprefix("urn:oid:").removeprefix("https://").removeprefix("http://")
    return "snomed" if name.startswith("snomed.info/sct/") else STANDARD.get(name, name)


class Systems:
    def __init__(self, local_names: Mapping[str, str]) -> None:
        self._local = {plain(local): plain(standard) for local, standard in local_names.items()}

    def code(self, system: str, code: str) -> Code:
        name = plain(system)
        name = self._local.get(name, name)
        code = code.strip().lower()
        return name, code.replace(".", "").rstrip("*+!†") if name in _HIERARCHICAL else code

    def codes(self, concept: Concept) -> list[Code]:
        """A concept with no code goes by its name, so that a site can map that too."""
        found = []
        for coding in concept.coding:
            if coding.code is not None:
                system, code = self.code(coding.system or "", str(coding.code))
                if system in _ICD10:
                    # It pairs a cause with its manifestation: "G30.1+ F00.1*".
                    found += [self.code(system, one) for one in code.split()]
                else:
                    found.append((system, code))
        return found or ([self.code("", concept.name)] if concept.name else [])


def with_parents(code: Code) -> Iterator[Code]:
    """The code, then each shorter code that covers it."""
    system, value = code
    if system not in _HIERARCHICAL:
        yield code
        return
    for length in range(min(len(value), 8), 0, -1):
        yield system, value[:length]
        if system in _ICD10:
            yield "icd10", value[:length]
