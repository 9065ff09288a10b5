"""Whom a reference means: a record's subject, or the other half of a merged Patient."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from cds_service.fhir.datatypes import Reference, key_of
from cds_service.fhir.parts import NOT_JSON, mended
from cds_service.sources.addresses import is_within

# Text without it tells of no merge.
MERGE = b'"replace'
_OTHER_TYPE = re.compile(r"(?:^|/)(?!Patient\b)(?:[A-Z][a-z]+)+(?:/[^/]*$|\?)")


def patient_key(reference: str) -> str | None:
    """None if it is of another type. Empty if it does not say who, as a search does not."""
    if _OTHER_TYPE.search(reference.partition("/_history/")[0]):
        return None
    return "" if "?" in reference or reference.startswith("#") else key_of(reference)


def is_foreign(reference: str, base: str) -> bool:
    """Without a base, nothing can be told."""
    return bool(base) and "://" in reference and not is_within(reference, base)


class Merge(NamedTuple):
    # Whether the other Patient is the one that remains.
    is_replaced: bool
    other: str


class _Link(msgspec.Struct):
    type: str = ""
    other: Reference = Reference()


class _Linked(msgspec.Struct):
    link: list[_Link] = []


def merges_in(line: bytes) -> list[Merge]:
    with suppress(*NOT_JSON):
        links = msgspec.convert(mended(msgspec.json.decode(line)), _Linked).link
        merges = [link for link in links if link.type in ("replaced-by", "replaces")]
        return [Merge(link.type == "replaced-by", link.other.reference or "") for link in merges]
    return []


def with_links(lines: list[bytes], document: bytes) -> list[bytes]:
    """Gives Patients' lines the links that they had in their document, and that we don't decode."""
    if not lines or MERGE not in document:
        return lines
    with suppress(*NOT_JSON):
        links = dict(_links_in(msgspec.json.decode(document), ""))
        patients = [msgspec.json.decode(line) for line in lines]
        linked = [p | {"link": links.get(_name(p, p.get("fullUrl")))} for p in patients]
        return list(map(msgspec.json.encode, linked))
    return lines


def _links_in(value: Any, url: object) -> Iterator[tuple[str, Any]]:
    match value:
        case {"resourceType": "Patient", "link": links}:
            yield _name(value, url), links
        case {"resource": resource}:
            yield from _links_in(resource, value.get("fullUrl"))
        case {"entry": list(items)} | list(items):
            for item in items:
                yield from _links_in(item, "")


def _name(patient: dict[str, Any], url: object) -> str:
    return str(patient.get("id") or url)
