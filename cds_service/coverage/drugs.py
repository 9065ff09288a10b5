"""How many drug records resolve to ingredients, and whether their codes and names agree."""

from collections import Counter
from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from msgspec import Struct

from cds_service.chart.medications import Described, describe
from cds_service.chart.records import Records, by_key
from cds_service.coverage.unmapped import Unmapped, tally
from cds_service.fhir.datatypes import Concept
from cds_service.fhir.resources import (
    DrugRecord,
    Medication,
    MedicationAdministration,
    MedicationRequest,
    MedicationStatement,
)
from cds_service.terminology.drugs import NOT_A_DRUG, Drugs, names_of
from cds_service.terminology.terminology import Terminology
from cds_service.terminology.words import words

_TYPES = MedicationRequest, MedicationStatement, MedicationAdministration


class Resolution(Struct):
    records: int = 0
    by_code: int = 0
    by_name: int = 0
    not_drugs: int = 0
    unresolved: int = 0


class Disagreement(Struct, frozen=True):
    name: str
    code_says: str
    name_says: str
    records: int


class DrugCoverage(Struct):
    by_type: dict[str, Resolution] = {}
    # Of the records whose code and name both resolve.
    compared: int = 0
    agreed: int = 0
    disagreements: list[Disagreement] = []


def drug_coverage(
    found_in: Counter[tuple[str, Described]], terms: Terminology
) -> tuple[DrugCoverage, list[Unmapped]]:
    found = DrugCoverage()
    unknown: Counter[Concept] = Counter()
    disagreeing: Counter[tuple[str, str, str]] = Counter()
    for (type_name, described), count in found_in.items():
        whole, parts, _ = described
        resolution = found.by_type.setdefault(type_name, Resolution())
        resolution.records += count
        product = terms.drugs.product(*described)
        if not product.ingredients:
            resolution.unresolved += count
            if concepts := [c for part in (whole, *parts) for c in part]:
                name = next(iter(names_of(tuple(concepts))), None)
                unknown[Concept(concepts[0].coding, name)] += count
        elif NOT_A_DRUG in product.classes:
            resolution.not_drugs += count
        elif product.by_name:
            resolution.by_name += count
        else:
            resolution.by_code += count
            if named := " + ".join(sorted(terms.drugs.by_name(whole))):
                found.compared += count
                found.agreed += count * (named == product.identity)
                if named != product.identity:
                    disagreeing[next(iter(names_of(whole)), ""), product.identity, named] += count
    found.disagreements = [Disagreement(*names, n) for names, n in disagreeing.most_common()]
    return found, tally("drug", unknown, lambda concept: _misspelt(concept, terms.drugs), terms)


def descriptions(records: Records, drugs: Drugs) -> Iterator[tuple[str, Described]]:
    """Each drug record's type, and all that describes its drug."""
    orders = by_key(records.of(MedicationRequest))
    for kind in _TYPES:
        for record in records.of(kind):
            yield kind.__name__, _describe(record, records.medications, orders, drugs)


def _describe(
    record: DrugRecord,
    medications: Mapping[str, Medication],
    orders: Mapping[str, MedicationRequest],
    drugs: Drugs,
) -> Described:
    """A dose that is known only by a formulary code is the drug that was ordered."""
    own = describe(record, medications)
    if isinstance(record, MedicationAdministration) and record.request:
        order = orders.get(record.request.key)
        if order and not drugs.product(*own).ingredients:
            return describe(order, medications)
    return own


def _misspelt(concept: Concept, drugs: Drugs) -> str:
    longest = max(sorted(words(concept.name)), key=len, default="")
    single_words = (name for name in drugs.concepts if " " not in name)
    return next(iter(get_close_matches(longest, single_words, n=1, cutoff=0.85)), "")
