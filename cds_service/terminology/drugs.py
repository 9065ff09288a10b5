"""Which drug a code or a name is, and what an order's words say about its use."""

import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from cds_service.fhir.datatypes import Concept
from cds_service.terminology.reader import Vocabulary, remembered
from cds_service.terminology.systems import Code
from cds_service.terminology.words import Names, fold, words

# These reach the brain as a gel, a spray or an inhalation too.
_NEVER_LOCAL = {"antipsychotic", "benzodiazepine", "dementia_drug", "levodopa", "opioid", "z_drug"}
# "At 8 pm" must not turn a painkiller into its "PM" sleep brand.
_CLOCK_TIME = re.compile(r"\d\s*pm\b|\b(?:q|every|each|at|in the|am and)\s*pm\b")
_CARRIED_IN = re.compile(r"[a-z]{4}.*\sin\s")
_STRENGTH_AND_FORM = re.compile(
    r"\d[\d.,]*\s*(?:mg|mcg|μg|ug|g|ml|iu|ie|units?|meq|hr|%)(?![a-z])"
    r"|\b(?:ml|oral|tab(?:let)?s?|tabletten?|cap(?:sule)?s?|solution|injection)\b"
)


class Product(NamedTuple):
    # Equal for every brand and strength of one drug.
    identity: str
    ingredients: frozenset[str] = frozenset()
    # Empty for a product that acts only where it is applied.
    classes: frozenset[str] = frozenset()
    by_name: bool = False
    # False when there is only a code that we cannot look up: it could be any drug.
    identified: bool = True


class Drugs:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._routes = vocabulary.codes("route-codes")
        self._words = vocabulary.names("drug-words")
        self._classes: dict[str, set[str]] = defaultdict(set)
        for name, ingredient in vocabulary.tables.rows("drug-classes", "class", "ingredient"):
            self._classes[ingredient].add(name)
            self._classes[name].add(name)
        self.classes = set().union(*self._classes.values())
        self.product = remembered(self._product)
        self.context = remembered(self._context)

    @cached_property
    def _codes(self) -> dict[str, list[str]]:
        rows = self._vocabulary.tables.rows("drug-codes", "rxcui", "ingredients", "form")
        return {row[0]: row for row in rows}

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

    def _product(self, names: tuple[Concept, ...], routes: tuple[Concept, ...]) -> Product | None:
        """The drug that all those concepts describe; None if they say nothing at all."""
        codes = [code for name in names for code in self._vocabulary.systems.codes(name)]
        texts = [text for name in names for text in name.names]
        ingredients, forms = self._of_codes(codes)
        by_name = not ingredients
        if by_name:
            # Some systems use the name itself as the code.
            ingredients = self._of_names(texts or [code for _, code in codes])
        if not ingredients:
            return _unrecognised(texts, codes)
        ingredients = self._active(ingredients) or ingredients
        classes = {name for ingredient in ingredients for name in self.classes_of(ingredient)}
        if not forms and not classes & _NEVER_LOCAL:
            forms = self._forms(texts, routes)
        if forms == {"local"}:
            classes &= {"not_a_drug"}
        identity = " + ".join(sorted(ingredients))
        return Product(identity, frozenset(ingredients), frozenset(classes), by_name)

    def _of_codes(self, codes: list[Code]) -> tuple[set[str], set[str]]:
        if (own := self._vocabulary.site.concepts(codes)) and own & self.concepts:
            return own & self.concepts, set()
        rows = [self._codes[c] for system, c in codes if system == "rxnorm" and c in self._codes]
        ingredients = {part for row in rows for part in row[1].split(" + ")}
        return ingredients, {row[2] for row in rows} - {""}

    def _of_names(self, texts: list[str]) -> set[str]:
        found = set()
        for text in map(fold, texts):
            named = {
                i
                for both in self._names.find(_CLOCK_TIME.sub(" ", text))
                for i in both.split(" + ")
            }
            # An unknown drug "in saline" is not the saline.
            found |= self._active(named) if _CARRIED_IN.match(text) else named
        return found

    def _active(self, ingredients: set[str]) -> set[str]:
        return {name for name in ingredients if "not_a_drug" not in self.classes_of(name)}

    def _forms(self, texts: list[str], routes: tuple[Concept, ...]) -> set[str]:
        said = self.context(" ".join([*texts, *(text for route in routes for text in route.names)]))
        codes = [code for route in routes for code in self._vocabulary.systems.codes(route)]
        coded = {form for code in codes for form in self._routes.get(code, ())}
        return (coded | said) & {"oral", "systemic", "local"}


def _unrecognised(texts: list[str], codes: list[Code]) -> Product | None:
    if texts:
        return Product(" ".join(sorted(words(_STRENGTH_AND_FORM.sub(" ", fold(texts[0]))))))
    if not codes:
        return None
    # The table holds every RxNorm product of the classes that matter, so this is none of them.
    return Product("|".join(min(codes)), identified=any(system == "rxnorm" for system, _ in codes))
