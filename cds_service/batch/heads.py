"""Each line's type and subject, found by a JSON parser that skips all else."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Literal

import msgspec
import numpy as np

from cds_service.fhir.decode import Page, decode_lines
from cds_service.fhir.parts import NOT_JSON
from cds_service.fhir.resources import AnyResource, Bundle, Resource

_NEWLINE, _RETURN, _OPEN, _CLOSE = b"\n\r{}"


class _Subject(msgspec.Struct, frozen=True, gc=False):
    reference: str = ""


class _Head(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    resource_type: str
    subject: _Subject = _Subject()


# The type of a line that is blank, broken, or not as FHIR has it.
ODD = ""
_ODD_HEAD = _Head(ODD)
_any_head = msgspec.json.Decoder(_Head)
_resource = msgspec.json.Decoder(AnyResource, strict=False).decode
_type_of, _subject_of = attrgetter("resource_type"), attrgetter("subject.reference")


class Block:
    """Some lines of NDJSON. None is copied until it is asked for."""

    def __init__(self, text: bytes) -> None:
        self.text = text if text.endswith(b"\n") else text + b"\n"
        self.ends = _newlines(self.text) + 1
        self.starts = np.concatenate(([0], self.ends[:-1]))
        first = _head_of(self.text[: self.ends[0]]).resource_type
        are_values = first != ODD and self._could_be_values()
        # The names of the lines' types. Usually there is one, and then none need be kept.
        self.names = {first}
        self._heads = (are_values and self._at_once(_heads_of(first))) or []
        if not self._heads:
            heads = are_values and self._at_once(_any_head)
            self._heads = heads or list(map(_head_of, self.lines(slice(None))))
            self.names = set(self.types())

    def __len__(self) -> int:
        return len(self.ends)

    def types(self) -> Iterator[str]:
        return map(_type_of, self._heads)

    def lines_of(self, names: Collection[str]) -> list[bytes]:
        return self.lines([n for n, name in enumerate(self.types()) if name in names])

    def subjects(self) -> Iterator[str]:
        return map(_subject_of, self._heads)

    def lines(self, which: slice | np.ndarray | list[int]) -> list[bytes]:
        text, spans = self.text, (self.starts[which].tolist(), self.ends[which].tolist())
        return [text[start:end] for start, end in zip(*spans, strict=True)]

    def _could_be_values(self) -> bool:
        """No JSON value has } and then {, so if each line is in braces, none spans two lines."""
        codes, last = np.frombuffer(self.text, np.uint8), self.ends - 2
        if not (codes[self.starts] == _OPEN).all():
            return False
        return bool((codes[last - (codes[last] == _RETURN)] == _CLOSE).all())

    def _at_once(self, decoder: msgspec.json.Decoder[_Head]) -> list[_Head]:
        """Empty unless each line is one sound value."""
        with suppress(*NOT_JSON):
            if len(heads := decoder.decode_lines(self.text)) == len(self):
                return heads
        return []


def _newlines(text: bytes) -> np.ndarray:
    """They are few, and are found sooner among bits than among bytes."""
    packed = np.packbits(np.frombuffer(text, np.uint8) == _NEWLINE, bitorder="little")
    (groups,) = packed.astype(bool).nonzero()
    (bits,) = np.unpackbits(packed[groups], bitorder="little").view(bool).nonzero()
    return np.asarray(groups[bits >> 3] * 8 + (bits & 7))


@lru_cache(256)
def _heads_of(name: str) -> msgspec.json.Decoder[_Head]:
    fields = [("resource_type", Literal[name])]
    return msgspec.json.Decoder(msgspec.defstruct("_HeadOfType", fields, bases=(_Head,)))


def _head_of(line: bytes) -> _Head:
    try:
        return _any_head.decode(line)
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
