"""JSON to resources. One bad entry is set aside; it never costs the others."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, get_args

import msgspec
import numpy as np
from msgspec import Struct, field

from cds_service.fhir.datatypes import key_of
from cds_service.fhir.parts import NOT_JSON, Json, allowing_cut_text, mended
from cds_service.fhir.resources import AnyResource, Bundle, Link, Resource

R = TypeVar("R", bound=Resource)

# From the network. A list of tiny values takes up to 25 times its length in memory.
MOST_VALUES = 5_000_000
# Past this many unreadable entries, the rest of a Bundle is given up as well.
_MOST_DAMAGED = 100_000
_TYPES = {kind.__name__ for kind in get_args(AnyResource)}
# Older names for records that we need and cannot read.
_OLDER_TYPES = {"MedicationOrder": "MedicationRequest", "ProcedureRequest": "ServiceRequest"}


class NotFhir(ValueError):
    """The text is not a FHIR resource in JSON."""


class Damaged(Struct, frozen=True):
    """An entry that could not be decoded, with its type and patient where those could."""

    type: str = ""
    owner: str = ""


class Page(Struct):
    """The resources of one Bundle, file or reply, sorted by type."""

    resources: defaultdict[type, list[Any]] = field(default_factory=partial(defaultdict, list))
    damaged: list[Damaged] = []
    is_bundle: bool = False
    total: int | None = None
    links: tuple[Link, ...] = ()

    def of(self, kind: type[R]) -> list[R]:
        return self.resources.get(kind, [])

    def link(self, relation: str) -> str | None:
        for link in self.links:
            if link.relation == relation:
                return link.url
        return None

    def add(self, resource: Resource, full_url: str | None = None) -> None:
        if not isinstance(resource, Bundle):
            resource.full_url = full_url
            self.resources[type(resource)].append(resource)
            return
        resources = self.resources
        for entry in resource.entry:
            if (inner := entry.resource) is not None:
                inner.full_url = entry.full_url
                resources[type(inner)].append(inner)
        for nested in resources.pop(Bundle, ()):
            self.add(nested)


class _Head(msgspec.Struct, rename="camel"):
    resource_type: str


class _RawEntry(msgspec.Struct, rename="camel"):
    full_url: str | None = None
    resource: msgspec.Raw = msgspec.Raw()


class _RawBundle(msgspec.Struct):
    total: int | None = None
    link: tuple[Link, ...] | None = None
    entry: list[msgspec.Raw] | None = None


# Lax, so that a number or a boolean sent as a string is read.
_resource = msgspec.json.Decoder(AnyResource, strict=False).decode
_raw_bundle = msgspec.json.Decoder(_RawBundle, strict=False).decode
_raw_entry = msgspec.json.Decoder(_RawEntry).decode
_head = msgspec.json.Decoder(_Head).decode


def page_of(resource: Resource) -> Page:
    if isinstance(resource, Bundle):
        page = Page(is_bundle=True, total=resource.total, links=resource.link)
    else:
        page = Page()
    page.add(resource)
    return page


def decode(text: Json) -> Page:
    """Read a Bundle or a single resource: in one pass if it is clean, else entry by entry."""
    try:
        return allowing_cut_text(_decode, text)
    except NOT_JSON as error:
        raise NotFhir(str(error)) from None


def _decode(text: Json) -> Page:
    with suppress(msgspec.ValidationError):
        return page_of(_resource(text))
    if _head(text).resource_type != "Bundle":
        _add(page := Page(), text)
        return page
    bundle = _raw_bundle(text)
    page = Page(is_bundle=True, total=bundle.total, links=bundle.link or ())
    _add_entries(page, bundle)
    return page


def decode_lines(lines: Iterable[bytes]) -> Page:
    """Read NDJSON."""
    page = Page()
    for line in lines:
        if line.strip():
            _add(page, line)
    return page


def decode_array(text: bytes) -> Page:
    """Read a plain list of resources, as scripts save them."""
    try:
        return decode_lines(map(bytes, msgspec.json.decode(text, type=list[msgspec.Raw])))
    except NOT_JSON as error:
        raise NotFhir(str(error)) from None


def is_too_fine(text: bytes) -> bool:
    """Whether it has more than MOST_VALUES commas, which a short text cannot."""
    if len(text) <= 2 * MOST_VALUES:
        return False
    pieces = np.array_split(np.frombuffer(text, np.uint8), 256)
    return bool(sum(np.count_nonzero(piece == ord(",")) for piece in pieces) > MOST_VALUES)


def is_json(text: bytes) -> bool:
    try:
        return bool(msgspec.json.decode(text, type=msgspec.Raw))
    except NOT_JSON:
        return False


def _add_entries(page: Page, bundle: _RawBundle) -> None:
    for text in bundle.entry or ():
        if len(page.damaged) > _MOST_DAMAGED:
            page.damaged.append(Damaged())
            return
        try:
            entry = _raw_entry(text)
        except NOT_JSON:
            page.damaged.append(Damaged())
        else:
            if entry.resource:
                _add(page, entry.resource, entry.full_url)


def _add(page: Page, text: Json, full_url: str | None = None) -> None:
    try:
        with suppress(msgspec.ValidationError):
            page.add(allowing_cut_text(_resource, text), full_url)
            return
        name = _head(text).resource_type
        if name == "Bundle":
            _add_entries(page, _raw_bundle(text))
        elif name in _TYPES or name in _OLDER_TYPES:
            _salvage(page, mended(msgspec.json.decode(text)), full_url)
    except NOT_JSON:
        page.damaged.append(Damaged())


def _salvage(page: Page, fields: dict[str, Any], full_url: str | None) -> None:
    try:
        page.add(_resource(msgspec.json.encode(fields)), full_url)
    except msgspec.ValidationError:
        name = fields["resourceType"]
        match fields.get("subject") or fields.get("patient"):
            case {"reference": str(url)} | str(url):
                owner = key_of(url)
            case _:
                owner = ""
        page.damaged.append(Damaged(_OLDER_TYPES.get(name, name), owner))
