"""Spots a local code system that is a standard one under another name."""

from collections import defaultdict
from collections.abc import Iterable

from cds_service.coverage.unmapped import DIAGNOSIS, SERVICE, Unmapped
from cds_service.fhir.datatypes import Coding, Concept
from cds_service.terminology.terminology import Terminology

_CANDIDATES = {
    DIAGNOSIS: (
        "http://hl7.org/fhir/sid/icd-10-cm",
        "http://hl7.org/fhir/sid/icd-10",
        "http://hl7.org/fhir/sid/icd-9-cm",
        "http://snomed.info/sct",
    ),
    SERVICE: (
        "http://www.cms.gov/Medicare/Coding/ICD10",
        "urn:oid:2.16.840.1.113883.6.104",
        "http://fhir.de/CodeSystem/bfarm/ops",
        "http://snomed.info/sct",
    ),
}
_FEWEST_AGREEING = 3


def likely_standards(rows: Iterable[Unmapped], terms: Terminology) -> dict[str, str]:
    """Where, read as that standard, most codes mean what their names do."""
    named = defaultdict(list)
    for row in rows:
        if row.kind in _CANDIDATES and row.system and row.suggested and not row.standard:
            named[row.kind, row.system].append(row)
    found = {}
    for (kind, system), group in named.items():
        agreeing = {s: sum(_agrees(row, s, terms) for row in group) for s in _CANDIDATES[kind]}
        best = max(agreeing, key=agreeing.__getitem__)
        if agreeing[best] >= max(_FEWEST_AGREEING, len(group) / 2):
            found[system] = best
    return found


def _agrees(row: Unmapped, system: str, terms: Terminology) -> bool:
    concept = Concept((Coding(system, row.code),))
    if row.kind == DIAGNOSIS:
        return row.suggested in terms.diagnoses.by_code(concept)
    return row.suggested in terms.operations.by_code((concept,))
