"""Follows a drug record's references to all that describes the drug."""

from collections.abc import Callable, Mapping
from itertools import islice

from cds_service.fhir.datatypes import Coding, Concept, Reference, each
from cds_service.fhir.resources import Contained, DrugRecord, Medication, read_contained
from cds_service.terminology.drugs import Description
from cds_service.terminology.reader import remembered

_MOST_INGREDIENTS = 50

# What describes the product, each of its ingredients, and its form.
Described = tuple[Description, tuple[Description, ...], Description]


def describe(record: DrugRecord, medications: Mapping[str, Medication]) -> Described:
    whole = each(record.drug)
    if (reference := record.medication_reference) is None:
        return whole, (), ()
    contained = bytes(record.contained_json)
    if (reference.reference or "").startswith("#") and (
        found := _from_contained(whole, reference, contained)
    ):
        return found
    return _follow(whole, reference, contained, medications.get)


@remembered
def _from_contained(whole: Description, reference: Reference, contained: bytes) -> Described | None:
    """None if it refers to a Medication outside the record."""
    outside: list[str] = []
    found = _follow(whole, reference, contained, outside.append)
    return None if outside else found


def _follow(
    whole: Description,
    reference: Reference,
    contained_json: bytes,
    medication_of: Callable[[str], Medication | None],
) -> Described:
    contained = read_contained(contained_json) or ()

    def resolve(reference: Reference) -> Medication | Contained | None:
        if (url := reference.reference or "").startswith("#"):
            return next((inner for inner in contained if inner.id == url[1:]), None)
        return medication_of(reference.key)

    medication = resolve(reference)
    ingredients = list(medication.ingredient) if medication else []
    parts = []
    # The list grows while it is walked; the bound ends a cycle of references.
    for ingredient in islice(ingredients, _MOST_INGREDIENTS):
        if ingredient.is_active is False:
            continue
        inner = resolve(ingredient.item_reference) if ingredient.item_reference else None
        part = each(ingredient.item_codeable_concept) + _names(ingredient.item_reference, inner)
        if inner and inner.ingredient:
            ingredients += inner.ingredient
        if part or not (inner and inner.ingredient):
            parts.append(part)
    form = each(medication.form) if medication else ()
    return whole + _names(reference, medication), tuple(parts), form


def _names(reference: Reference | None, medication: Medication | Contained | None) -> Description:
    names = (Concept(text=reference.display),) if reference and reference.display else ()
    if medication is None:
        return names
    # Some exports keep the name, or the NDC, only among the identifiers.
    codings = tuple(Coding(i.system, i.value) for i in medication.identifier if i.value)
    return each(medication.code) + names + ((Concept(codings),) if codings else ())
