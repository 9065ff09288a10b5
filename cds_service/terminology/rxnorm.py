"""Works out the ingredients and form of every drug in a site's own RxNorm release."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cds_service.errors import BadInput
from cds_service.terminology.drugs import NEVER_LOCAL
from cds_service.terminology.rrf import ATTRIBUTES, CONCEPTS, RELATIONS, Release
from cds_service.terminology.tables import Tables

# system, code, ingredients, form, name
ImportedRow = tuple[str, str, str, str, str]

# RxNorm states each relation in both directions, so the term types at its two ends are enough to
# tell which way the ingredients lie. Nothing here leads through a brand name or to a larger whole.
# A product is made of all its parts,
_PARTS = {
    "PIN": {"IN"},
    "MIN": {"IN", "PIN"},
    "SCDC": {"IN"},
    "SCDF": {"IN"},
    "SCDG": {"IN"},
    "SCD": {"SCDC"},
    "SBDC": {"SCDC"},
    "SBD": {"SCDC"},
    "GPCK": {"SCD"},
    "BPCK": {"SCD", "SBD"},
}
# or, failing that, has the ingredients of a more general concept.
_SAME_AS = {
    "SCD": {"SCDF", "MIN"},
    "SCDFP": {"SCDF"},
    "SCDGP": {"SCDG"},
    "SBDF": {"SCDF"},
    "SBDFP": {"SBDF", "SCDFP"},
    "SBDG": {"SCDG"},
    "SBD": {"SCD", "SBDF"},
    "BPCK": {"GPCK"},
}
_BRANDED = {"SBD", "SBDC", "SBDF", "SBDG"}
# A group goes by its members, because RxNorm's "Topical Product" covers patches as well as creams.
_FORM_FROM = {
    "SCD": {"DF"},
    "SCDF": {"DF"},
    "SBD": {"DF"},
    "SBDF": {"DF"},
    "SCDFP": {"SCDF"},
    "SBDFP": {"SBDF"},
    "SCDG": {"SCDF"},
    "SBDG": {"SBDF"},
    "SCDGP": {"SCDFP"},
    "GPCK": {"SCD"},
    "BPCK": {"SCD", "SBD"},
}
_LINKS = {
    (kind, other)
    for table in (_PARTS, _SAME_AS, _FORM_FROM, {"BN": _BRANDED | {"IN"}})
    for kind, others in table.items()
    for other in others
}
_KINDS = {kind for link in _LINKS for kind in link}

# The first that matches the name of the dose form wins.
_FORMS = {
    "systemic": re.compile(
        "inject|syringe|cartridge|transdermal|implant|gas for|enema|rectal (suppository|solution)"
    ),
    "local": re.compile(
        "ophthalmic|otic|topical|nasal|inhal|vaginal|rectal|urethral|mucosal|medicated|irrigation"
        "|intravesical|intrauterine|intratracheal|pyelocalyceal|contact lens|douche|mouthwash"
        "|paste|cream|ointment|foam|soap|powder spray"
    ),
    "oral": re.compile("oral|buccal|sublingual|chew|tablet|capsule|lozenge|release suspension"),
}


class _Concept(NamedTuple):
    kind: str
    name: str
    links: list[str]


def import_release(release: Path, tables: Tables) -> list[ImportedRow]:
    """Sorted rows for every RxNorm code and every NDC product code that has ingredients."""
    files = Release(release)
    concepts = _read_concepts(files)
    _link(files, concepts)
    drugs = _Drugs(concepts, tables)
    rows = {
        code: ("rxnorm", code, " + ".join(sorted(found)), drugs.form(code), concept.name)
        for code, concept in concepts.items()
        if (found := drugs.ingredients(code))
    }
    if all(concepts[code].kind in {"IN", "PIN"} for code in rows):
        raise BadInput(f"{files.place(RELATIONS)}: links no product to an ingredient")
    return sorted([*rows.values(), *_ndc_rows(files, rows)])


def _read_concepts(files: Release) -> dict[str, _Concept]:
    concepts: dict[str, _Concept] = {}
    for row in files.rows(CONCEPTS, b"|RXNORM|"):
        code, source, kind, name, suppressed = row[0], row[11], row[12], row[14], row[16]
        if source == "RXNORM" and kind in _KINDS and (suppressed == "N" or code not in concepts):
            concepts[sys.intern(code)] = _Concept(sys.intern(kind), name, [])
    if not any(concept.kind == "IN" for concept in concepts.values()):
        raise BadInput(f"{files.place(CONCEPTS)}: holds no ingredient from the source RXNORM")
    return concepts


def _link(files: Release, concepts: dict[str, _Concept]) -> None:
    for row in files.rows(RELATIONS, b"|RXNORM|"):
        # A row says what its second concept is to its first.
        concept, other = concepts.get(row[4]), concepts.get(row[0])
        if concept and other and row[10] == "RXNORM" and (concept.kind, other.kind) in _LINKS:
            concept.links.append(sys.intern(row[0]))


def _ndc_rows(files: Release, rows: dict[str, ImportedRow]) -> Iterator[ImportedRow]:
    if not files.has(ATTRIBUTES):
        return
    products: dict[str, set[str]] = defaultdict(set)
    for row in files.rows(ATTRIBUTES, b"|NDC|RXNORM|"):
        code, ndc = row[0], row[10]
        if len(ndc) == 11 and ndc.isdigit():
            products[f"{ndc[:5]}-{ndc[5:9]}"].add(sys.intern(code))
    for ndc, codes in products.items():
        if not codes <= rows.keys():
            continue
        _, _, ingredients, forms, names = zip(*(rows[code] for code in codes), strict=True)
        # Packages of one product may differ in size, but labelers also reuse their codes.
        if len(set(ingredients)) == 1:
            yield "ndc", ndc, ingredients[0], _agreed(set(forms)), min(names)


def _agreed(forms: set[str]) -> str:
    return min(forms) if len(forms) == 1 else ""


class _Drugs:
    def __init__(self, concepts: dict[str, _Concept], tables: Tables) -> None:
        self._concepts = concepts
        self.ingredients = cache(self._ingredients)
        self._classes: dict[str, set[str]] = defaultdict(set)
        for name, ingredient in tables.rows("drug-classes", "class", "ingredient"):
            self._classes[name].add(ingredient)
        self._never_local = {drug for name in NEVER_LOCAL for drug in self._classes[name]}
        self._vehicles = self._classes["not_a_drug"] | {"inert ingredients"}
        self._keys: dict[str, frozenset[str]] = {}
        # A dose form does not tell all: oxybutynin gel is systemic. Our own table knows such cases.
        self._known_forms: dict[tuple[frozenset[str], str], set[str]] = defaultdict(set)
        for code, key, form in tables.rows("drug-codes", "rxcui", "ingredients", "form"):
            self._keys[code] = frozenset(key.split(" + "))
            if form and code in concepts:
                for dose_form in self._linked(code, {"DF"}):
                    self._known_forms[self._keys[code], dose_form].add(form)

    def form(self, code: str) -> str:
        kind = self._concepts[code].kind
        forms = {
            self._form_as(code, other) if self._concepts[other].kind == "DF" else self.form(other)
            for other in self._linked(code, _FORM_FROM.get(kind, set()))
        }
        if kind in {"GPCK", "BPCK"} and len(forms) > 1:
            # All of a pack is used, so a swab in it does not make its tablets local.
            forms.discard("local")
        return _agreed(forms)

    def _form_as(self, code: str, dose_form: str) -> str:
        ingredients = self.ingredients(code)
        if known := _agreed(self._known_forms.get((ingredients, dose_form), set())):
            return known
        name = self._concepts[dose_form].name.lower()
        form = next((form for form, pattern in _FORMS.items() if pattern.search(name)), "")
        if ingredients & self._never_local:
            return "systemic" if form == "local" else form
        # Rectal steroids treat the bowel itself.
        if ingredients & self._classes["corticosteroid"] and name.startswith(("rectal", "enema")):
            return "local"
        return form

    def _ingredients(self, code: str) -> frozenset[str]:
        kind, name, _ = self._concepts[code]
        if "vaccine" in name.lower():
            return frozenset(["vaccine"])
        if kind in {"IN", "PIN"} and code in self._keys:
            return self._keys[code]
        if kind == "IN":
            return frozenset([name.lower()])
        if kind == "BN":
            return self._of_brand(code)
        parts = self._of_linked(code, _PARTS.get(kind, set()))
        # Half a list of ingredients would pass for the whole one.
        if not parts or not all(parts):
            parts = self._of_linked(code, _SAME_AS.get(kind, set()))
        found = frozenset[str]().union(*parts)
        # As in our own table, a drug in saline or packed with placebos is that drug.
        return found - self._vehicles or found

    def _of_brand(self, code: str) -> frozenset[str]:
        products = [found for found in self._of_linked(code, _BRANDED) if found]
        # A brand's own links pool the ingredients of all its products, so only a lone one is sure.
        candidates = products or self._of_linked(code, {"IN"})
        return frozenset.intersection(*candidates) if candidates else frozenset()

    def _of_linked(self, code: str, kinds: set[str]) -> list[frozenset[str]]:
        return [self.ingredients(other) for other in self._linked(code, kinds)]

    def _linked(self, code: str, kinds: set[str]) -> list[str]:
        return [c for c in self._concepts[code].links if self._concepts[c].kind in kinds]
