"""Who a Patient or a practitioner is. No input needs this, so the core does not read it."""

from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Struct

from cds_service.fhir.datatypes import Concept, Reference
from cds_service.fhir.parts import NOT_JSON


class Person(NamedTuple):
    name: str = ""
    # The medical record number.
    number: str = ""


class _Name(Struct):
    use: str = ""
    text: str = ""
    prefix: tuple[str, ...] = ()
    given: tuple[str, ...] = ()
    family: str = ""


class _Identifier(Struct):
    type: Concept = Concept()
    value: str = ""


class _Named(Struct):
    name: tuple[_Name, ...] = ()
    # Of a PractitionerRole.
    practitioner: Reference = Reference()


class _Numbered(Struct):
    identifier: tuple[_Identifier, ...] = ()


def person_in(resource: bytes) -> Person:
    """Whatever is malformed is left empty."""
    name = number = ""
    with suppress(*NOT_JSON):
        named = msgspec.json.decode(resource, type=_Named)
        best = min(named.name, key=_rank, default=_Name())
        parts = " ".join([*best.prefix, *best.given, best.family]).strip()
        name = best.text or parts or named.practitioner.display or ""
    with suppress(*NOT_JSON):
        identifiers = msgspec.json.decode(resource, type=_Numbered).identifier
        number = next((found.value for found in identifiers if "MR" in found.type.codes), "")
    return Person(name[:200], number[:64])


def _rank(name: _Name) -> tuple[bool, bool]:
    return name.use in ("old", "maiden"), name.use != "official"
