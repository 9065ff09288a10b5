"""Who the patient is, from the resource as the EHR sent it."""

from typing import NamedTuple

import msgspec

from cds_service.chart.person import mrn_in, name_in
from cds_service.fhir.parts import ABSENT, NOT_JSON


class Person(NamedTuple):
    name: str = ""
    # The medical record number.
    number: str = ""


class _Named(msgspec.Struct):
    name: msgspec.Raw = ABSENT
    identifier: msgspec.Raw = ABSENT


def person_in(resource: bytes) -> Person:
    """Whatever is malformed is left empty."""
    try:
        found = msgspec.json.decode(resource, type=_Named)
    except NOT_JSON:
        return Person()
    return Person(name_in(found.name), mrn_in(found.identifier))
