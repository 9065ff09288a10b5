"""Which drug a code or a name is, and what an order's words say about its use."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cds_service.fhir.datatypes import Concept
from cds_service.terminology.drug_codes import COMPLETE_SYSTEMS, DrugCodes
from cds_service.terminology.placeholders import placeholder
from cds_service.terminology.reader import Vocabulary, remembered
from cds_service.terminology.site import IGNORE
from cds_service.terminology.systems import Code
from cds_service.terminology.words import Names, fold, words

NOT_A_DRUG = "not_a_drug"

# These reach the brain as a gel, a spray or an inhalation too.
NEVER_LOCAL = {
    "dopamine_blocker",
    "antipsychotic",
    "benzodiazepine",
    "dementia_drug",
    "levodopa",
    "opioid",
    "z_drug",
}
# "At 8 pm" must not turn a painkiller into its "PM" sleep brand.
_CLOCK_TIME = re.compile(r"\d\s*pm\b|\b(?:q|every|each|at|in the|am and)\s*pm\b")
_CARRIED_IN = re.compile(r"[a-z]{4}.*\sin\s")
_STRENGTH_AND_FORM = re.compile(
    r"(?<![\d.,])\d[\d.,]*\s*(?:mg|mcg|μg|ug|g|ml|iu|ie|units?|meq|hr|%)(?![a-z])"
    r"|\b(?:ml|oral|tab(?:let)?s?|tabletten?|cap(?:sule)?s?|solution|injection)\b"
)

# Several concepts that describe one and the same thing.
Description = tuple[Concept, ...]


class Product(NamedTuple):
    # Equal for every brand and strength of one drug.
    identity: str
    # Empty if it was not recognised.
    ingredients: frozenset[str] = frozenset()
    # Empty for a product that acts only where it is applied.
    classes: frozenset[str] = frozenset()
    # None if neither the record nor the drug tells.
    oral: bool | None = None
    by_name: bool = False
    # False when there is only a code that we cannot look up: it could be any drug.
    identified: bool = True


# A record that names no drug at all could be any drug.
NAMELESS = Product("", identified=False)
# "No known medications" shows only that the list is kept.
NO_DRUG = Product("none", frozenset({"none"}), frozenset({NOT_A_DRUG}))


class Drugs:
    def __init__(self, vocabulary: Vocabulary, release: Path | None) -> None:
        self._vocabulary = vocabulary
        self._codes = DrugCodes(vocabulary.tables, release)
        self._routes = vocabulary.codes("route-codes")
        self._words = vocabulary.names("drug-words")
        routes = vocabulary.tables.rows("route-names", "concept", "whole_text")
        self._route_names = {words(text): form for form, text in routes}
        containers = vocabulary.tables.rows("drug-containers", "ingredients", "whole_text")
        self._containers = {words(text): what for what, text in containers}
        self._classes: dict[str, set[str]] = defaultdict(set)
        for name, ingredient in vocabulary.tables.rows("drug-classes", "class", "ingredient"):
            self._classes[ingredient].add(name)
            self._classes[name].add(name)
        self.classes = set().union(*self._classes.values())
        self.product = remembered(self._product)
        self.context = remembered(self._context)

    @cached_property
    def _names(self) -> Names:
        return self._vocabulary.names("drug-names", "ingredients")

    @cached_property
    def concepts(self) -> set[str]:
        named = self._vocabulary.tables.rows("drug-names", "ingredients")
        return {part for (both,) in named for part in both.split(" + ")} - {"none"} | self.classes

    def classes_of(self, ingredient: str) -> set[str]:
        return self._classes.get(ingredient, set())

    def _context(self, text: str) -> frozenset[str]:
        return frozenset(self._words.find(text))

    def by_code(self, description: Description) -> tuple[set[str], set[str]]:
        """The ingredients and forms that its codes give."""
        codes = self._codes_of(description)
        if (own := self._vocabulary.site.concepts(codes)) and own & self.concepts:
            return own & self.concepts, set()
        entries = {code: entry for code in codes if (entry := self._codes.find(code))}
        ingredients = {part for joined, _ in entries.values() for part in joined.split(" + ")}
        if {system for system, _ in entries} == {"atc"}:
            # ATC may give only a class, or one part of a combination. The name completes it.
            named = self.by_name(description)
            if ingredients <= named.union(*map(self.classes_of, named)):
                ingredients = named
        # A code for a whole class adds nothing beside one that names its member.
        implied = {name for one in ingredients for name in self.classes_of(one) - {one}}
        return ingredients - implied, {form for _, form in entries.values() if form}

    def by_name(self, description: Description) -> set[str]:
        """The ingredients of the first name that gives any; later ones may name its class."""
        codes = self._codes_of(description)
        if IGNORE in self._vocabulary.site.concepts(codes):
            return set()
        names = names_of(description)
        for text in map(fold, names or [code for _, code in codes]):
            if container := self._containers.get(words(text)):
                return {container}
            rows = self._names.find(_CLOCK_TIME.sub(" ", text))
            found = {part for joined in rows for part in joined.split(" + ")}
            # An unknown drug "in saline", or under a code such as AMIO600D5W, is not the fluid.
            carrier = _CARRIED_IN.match(text) or not names
            if found := self._active(found) or (set() if carrier else found):
                return found
        return set()

    def _product(
        self, whole: Description, parts: tuple[Description, ...], routes: Description
    ) -> Product:
        """From what describes the product, each of its ingredients, and its route."""
        if stand_in := max(map(placeholder, whole), default=""):
            return NO_DRUG if stand_in == "no drugs" else NAMELESS
        ingredients, forms = self.by_code(whole)
        by_name = False
        if not ingredients:
            ingredients, by_name = self._of_parts(whole, parts)
        described = whole + tuple(concept for part in parts for concept in part)
        classes = {name for ingredient in ingredients for name in self.classes_of(ingredient)}
        identity = " + ".join(sorted(ingredients))
        forms = (
            forms or self._forms(described, routes) or self._codes.usual_forms.get(identity, set())
        )
        oral = ("oral" in forms) if forms else None
        if not ingredients:
            unknown = (c for part in parts if not self.by_name(part) for c in part)
            return self._unrecognised((*whole, *unknown), oral)
        if forms == {"local"} and not classes & NEVER_LOCAL:
            classes &= {NOT_A_DRUG}
        return Product(identity, frozenset(ingredients), frozenset(classes), oral, by_name)

    def _of_parts(
        self, whole: Description, parts: tuple[Description, ...]
    ) -> tuple[set[str], bool]:
        coded = [self.by_code(part)[0] for part in parts]
        found = [known or self.by_name(part) for known, part in zip(coded, parts, strict=True)]
        by_name = not (parts and all(coded))
        if by_name:
            found.append(self.by_name(whole))
        ingredients = set().union(*found)
        # A mixture of saline and something unknown is not saline.
        complete = all(found[: len(parts)])
        return self._active(ingredients) or (ingredients if complete else set()), by_name

    def _active(self, ingredients: set[str]) -> set[str]:
        return {name for name in ingredients if NOT_A_DRUG not in self.classes_of(name)}

    def _codes_of(self, description: Description) -> list[Code]:
        return [code for concept in description for code in self._vocabulary.systems.codes(concept)]

    def _forms(self, described: Description, routes: Description) -> set[str]:
        coded = {form for code in self._codes_of(routes) for form in self._routes.get(code, ())}
        said = self.context(" ".join(names_of(described + routes)))
        # Abbreviations are safe only as a whole route: in a name, PR is prolonged release.
        for route in routes:
            said |= {self._route_names.get(words(text), "") for text in route.names + route.codes}
        return (coded | said) & {"oral", "systemic", "local"}

    def _unrecognised(self, described: Description, oral: bool | None) -> Product:
        codes = self._codes_of(described)
        if texts := names_of(described):
            name = " ".join(sorted(words(_STRENGTH_AND_FORM.sub(" ", fold(texts[0])))))
            return Product(name or texts[0], oral=oral)
        if not codes:
            return NAMELESS
        known = any(system in COMPLETE_SYSTEMS for system, _ in codes)
        known = known or IGNORE in self._vocabulary.site.concepts(codes)
        return Product("|".join(min(codes)), oral=oral, identified=known)


def names_of(description: Description) -> list[str]:
    """Its texts and displays, after any code from a system of names."""
    codings = (coding for concept in description for coding in concept.coding)
    named = [str(c.code) for c in codings if c.code and (c.system or "").endswith("name")]
    return named + [name for concept in description for name in concept.names]
