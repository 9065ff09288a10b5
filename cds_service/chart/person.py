"""Who a patient is. No input needs this; the worklist and the reports' subgroups do."""

from typing import NamedTuple

from cds_service.fhir.datatypes import Concept, Element
from cds_service.fhir.parts import Json, part_reader
from cds_service.fhir.resources import Patient


class Person(NamedTuple):
    """Whatever is absent or malformed is empty."""

    name: str
    # The medical record number.
    mrn: str
    sex: str
    # The preferred one: a code such as "en", else its name.
    language: str


class _Name(Element, frozen=True):
    use: str = ""
    text: str = ""
    prefix: tuple[str, ...] = ()
    given: tuple[str, ...] = ()
    family: str = ""


class _Identifier(Element, frozen=True):
    type: Concept = Concept()
    value: str = ""


class _Communication(Element, frozen=True):
    language: Concept = Concept()
    preferred: bool = False


_read_names = part_reader(tuple[_Name, ...], "name")
_read_identifiers = part_reader(tuple[_Identifier, ...], "identifier")
_read_communication = part_reader(tuple[_Communication, ...], "communication")


def person_of(patient: Patient) -> Person:
    name, mrn = name_in(patient.name_json), mrn_in(patient.identifier_json)
    return Person(name, mrn, patient.gender or "", _language(patient.communication_json))


def name_in(names: Json) -> str:
    best = min(_read_names(names) or (), key=_rank, default=_Name())
    return (best.text or " ".join([*best.prefix, *best.given, best.family]).strip())[:200]


def mrn_in(identifiers: Json) -> str:
    found = _read_identifiers(identifiers) or ()
    return next((one.value for one in found if "MR" in one.type.codes), "")[:64]


def _rank(name: _Name) -> tuple[bool, bool]:
    return name.use in ("old", "maiden"), name.use != "official"


def _language(communication: Json) -> str:
    spoken = _read_communication(communication) or (_Communication(),)
    language = max(spoken, key=lambda one: one.preferred).language
    code = next(iter(language.codes), "").partition("-")[0]
    return (code or language.name).lower()[:64]
