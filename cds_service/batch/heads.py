"""Each line's type and subject, found by a JSON parser that skips all else."""

from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter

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
_heads = msgspec.json.Decoder(_Head)
_resource = msgspec.json.Decoder(AnyResource, strict=False).decode
_type_of, _subject_of = attrgetter("resource_type"), attrgetter("subject.reference")


class Block:
    """Some lines of NDJSON. None is copied until it is asked for."""

    def __init__(self, text: bytes) -> None:
        self.text = text if text.endswith(b"\n") else text + b"\n"
        self.ends = np.flatnonzero(np.frombuffer(self.text, np.uint8) == _NEWLINE) + 1
        self.starts = np.concatenate(([0], self.ends[:-1]))
        self._heads = self._at_once() or list(map(_head_of, self.lines(slice(None))))
        self.types: list[str] = list(map(_type_of, self._heads))

    def subjects(self) -> Iterator[str]:
        return map(_subject_of, self._heads)

    def lines(self, which: slice | np.ndarray | list[int]) -> list[bytes]:
        text, spans = self.text, (self.starts[which].tolist(), self.ends[which].tolist())
        return [text[start:end] for start, end in zip(*spans, strict=True)]

    def _at_once(self) -> list[_Head] | None:
        """No JSON value has } and then {, so if the counts agree, each line is one value."""
        codes = np.frombuffer(self.text, np.uint8)
        if not (codes[self.starts] == _OPEN).all():
            return None
        last = self.ends - 2
        if (codes[last - (codes[last] == _RETURN)] == _CLOSE).all():
            with suppress(*NOT_JSON):
                heads = _heads.decode_lines(self.text)
                return heads if len(heads) == len(self.ends) else None
        return None


def _head_of(line: bytes) -> _Head:
    try:
        return _heads.decode(line)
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
