"""The parts of FHIR's data types that we read: https://hl7.org/fhir/R4/datatypes.html"""

from msgspec import Struct

URGENT = ("urgent", "asap", "stat")


class Element(Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    """Frozen, so that a value can key a cache. It holds no cycles, so it is not GC-tracked."""


class Extension(Element, frozen=True):
    url: str | None = None
    value_coding: "Coding | None" = None


class Coding(Element, frozen=True):
    system: str | None = None
    code: str | int | None = None
    display: str | None = None
    extension: tuple[Extension, ...] = ()


class Identifier(Element, frozen=True):
    system: str | None = None
    value: str | int | None = None


class Concept(Element, frozen=True):
    """A CodeableConcept."""

    coding: tuple[Coding, ...] = ()
    text: str | None = None

    @property
    def names(self) -> list[str]:
        displays = [c.display for c in self.coding if c.display]
        return [self.text, *displays] if self.text else displays

    @property
    def name(self) -> str:
        return next(iter(self.names), "")

    @property
    def codes(self) -> list[str]:
        return [str(c.code) for c in self.coding if c.code is not None]


# Real clients send a lone object where R4 has a list.
Concepts = tuple[Concept, ...] | Concept


def each(concepts: Concepts | None) -> tuple[Concept, ...]:
    return (concepts,) if isinstance(concepts, Concept) else concepts or ()


def codes_of(value: Concepts | str | None) -> set[str]:
    """The codes of a status or category, which older FHIR versions send as a bare string."""
    if isinstance(value, str):
        return {value.lower()}
    found = set()
    for concept in each(value):
        for code in concept.codes or concept.names:
            found.add(code.lower())
    return found


class Reference(Element, frozen=True):
    reference: str | None = None
    display: str | None = None

    @property
    def key(self) -> str:
        return key_of(self.reference or "")


def key_of(url: str) -> str:
    """The id that a relative, absolute, versioned or urn:uuid reference ends in."""
    return url.partition("/_history/")[0].rpartition("/")[2].removeprefix("urn:uuid:")


class Period(Element, frozen=True):
    start: str | None = None
    end: str | None = None


class Quantity(Element, frozen=True):
    value: float | str | None = None
    comparator: str | None = None
    unit: str | None = None
    code: str | None = None


class Repeat(Element, frozen=True):
    bounds_period: Period | None = None
    bounds_duration: Quantity | None = None
    count: int | None = None
    duration: float | None = None
    duration_unit: str | None = None


class Timing(Element, frozen=True):
    event: tuple[str, ...] = ()
    repeat: Repeat | None = None
    code: Concept | None = None


class Dosage(Element, frozen=True):
    text: str | None = None
    timing: Timing | None = None
    as_needed_boolean: bool | None = None
    as_needed_codeable_concept: Concept | None = None
    route: Concept | None = None
    additional_instruction: Concepts | None = None


class Annotation(Element, frozen=True):
    text: str | None = None


class Meta(Element, frozen=True):
    last_updated: str | None = None
