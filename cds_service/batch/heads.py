"""Each line's type and subject, found by a JSON parser that skips all else."""

import io
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import msgspec

from cds_service.fhir.decode import Page, decode_lines
from cds_service.fhir.parts import NOT_JSON
from cds_service.fhir.resources import AnyResource, Bundle, Resource


class _Subject(msgspec.Struct, frozen=True, gc=False):
    reference: str = ""


class _Head(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    resource_type: str
    subject: _Subject = _Subject()


# The type of a line that is blank, broken, or not as FHIR has it.
ODD = ""
_ODD_HEAD = _Head(ODD)
_any_head = msgspec.json.Decoder(_Head).decode
_resource = msgspec.json.Decoder(AnyResource, strict=False).decode


class Block:
    """Some lines of NDJSON, each with its line break."""

    def __init__(self, text: bytes) -> None:
        self.size = len(text)
        self.lines = io.BytesIO(text if text.endswith(b"\n") else text + b"\n").readlines()
        # The names of the lines' types. Usually there is one, and then none need be decoded.
        self.names = {first := _head_of(self.lines[0]).resource_type}
        try:
            self._heads = list(map(_heads_of(first).decode, self.lines))
        except NOT_JSON:
            self._heads = list(map(_head_of, self.lines))
            self.names = set(self.types())

    def types(self) -> list[str]:
        return [head.resource_type for head in self._heads]

    def subjects(self) -> list[str]:
        return [head.subject.reference for head in self._heads]

    def lines_of(self, names: Collection[str]) -> list[bytes]:
        return [line for line, name in zip(self.lines, self.types(), strict=True) if name in names]


@lru_cache(256)
def _heads_of(name: str) -> msgspec.json.Decoder[_Head]:
    fields = [("resource_type", Literal[name])]
    return msgspec.json.Decoder(msgspec.defstruct("_HeadOfType", fields, bases=(_Head,)))


def _head_of(line: bytes) -> _Head:
    try:
        return _any_head(line)
    except NOT_JSON:
        return _ODD_HEAD


def page_of_line(line: bytes) -> Page:
    """Unlike `decode_lines`, it keeps the fullUrl that `line_of` wrote."""
    with suppress(*NOT_JSON):
        if not isinstance(resource := _resource(line), Bundle):
            page = Page()
            page.add(resource, resource.full_url)
            return page
    return decode_lines(line.splitlines())


def line_of(resource: Resource) -> bytes:
    """The fields that we read. A part that was left as JSON may have been indented."""
    return msgspec.json.encode(resource).replace(b"\n", b" ") + b"\n"
