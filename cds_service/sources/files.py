"""Reads FHIR files. A document is decoded whole; NDJSON is read in blocks of lines."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from cds_service.errors import BadInput
from cds_service.fhir.decode import NotFhir, Page, decode, decode_array, is_json
from cds_service.sources.folders import look_in

_ARRAY = re.compile(rb"\[\s*\{")
_BLOCK = 2**19
LONGEST_LINE = 2**26
ENDLESS = 2**62
# About how many times longer FHIR is than its gzip.
_PACKING = 12


class CutOff(Exception):
    """The rest of the file cannot be read."""


class BrokenDocument(BadInput):
    def __init__(self, path: Path, why: str) -> None:
        super().__init__(path, why)
        self.path, self.why = path, why

    def __str__(self) -> str:
        return f"{self.path}: {self.why}"


@dataclass(frozen=True)
class Lines:
    """An NDJSON file, by its first lines."""

    sample: bytes


@dataclass(frozen=True)
class Document:
    page: Page
    text: bytes


def find_files(paths: Iterable[Path]) -> list[Path]:
    return look_in(paths)[0]


def is_named_lines(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith((".ndjson", ".jsonl"))


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def text_size(path: Path) -> int:
    """Roughly, if it is a gzip."""
    return path.stat().st_size * (_PACKING if is_packed(path) else 1)


def open_file(path: Path) -> Document | Lines | None:
    """None for sound JSON that is not FHIR, such as an export's manifest or log."""
    is_lines = is_named_lines(path.name)
    with closing(blocks(path, longest=LONGEST_LINE if is_lines else ENDLESS)) as rest:
        text = b""
        try:
            text = next(rest, b"").lstrip()
            _check_text(path, text)
            is_lines = is_lines and not _ARRAY.match(text)
            first_line, _, more = text.partition(b"\n")
            # Bulk exports are often named .json too.
            if not is_lines and (more.strip() or (more := next(rest, b"")).strip()):
                text = b"\n".join([first_line, more])
                is_lines = is_json(first_line)
            if not is_lines:
                return _document(path, b"".join([text, *rest]))
            is_fhir = b'"resourceType"' in text or any(b'"resourceType"' in b for b in rest)
            return Lines(text) if is_fhir or not (is_json(first_line) or is_json(text)) else None
        except CutOff as error:
            if not is_lines:
                raise BrokenDocument(path, str(error)) from None
            return Lines(text)


def _check_text(path: Path, start: bytes) -> None:
    if start.startswith(b"<"):
        raise BadInput(f"{path}: XML is not supported; export the chart as FHIR JSON")
    if b"\0" in start[:100]:
        raise BadInput(f"{path}: not UTF-8 text; save it as UTF-8, or end a gzip's name in .gz")


def _document(path: Path, text: bytes) -> Document | None:
    if b'"resourceType"' not in text and is_json(text):
        return None
    try:
        return Document(decode_array(text) if text.startswith(b"[") else decode(text), text)
    except NotFhir as error:
        raise BrokenDocument(path, f"not a FHIR resource in JSON: {error}") from None


def blocks(
    path: Path, start: int = 0, end: int = ENDLESS, longest: int = LONGEST_LINE
) -> Generator[bytes, None, None]:
    """The lines that begin from `start` and before `end`, a few hundred at a time."""
    try:
        file = gzip.GzipFile(path) if is_packed(path) else path.open("rb")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    with file:
        try:
            if is_packed(path) and not path.stat().st_size:
                raise CutOff("the gzip is empty")
            yield from _blocks(file, start, end, longest)
        except (OSError, EOFError, zlib.error) as error:
            raise CutOff(getattr(error, "strerror", None) or str(error)) from None


def _blocks(file: io.BufferedIOBase, start: int, end: int, longest: int) -> Iterator[bytes]:
    if start:
        file.seek(start - 1)
        while (part := file.readline(_BLOCK)) and not part.endswith(b"\n"):
            pass
    elif file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        file.seek(0)
    position, begun = file.tell(), bytearray()
    # One read at a time, so that all is kept of a gzip up to where it breaks.
    while (position < end or begun) and (data := file.read1(_BLOCK)):
        last = data.find(b"\n", max(end - 1 - position, 0)) + 1
        cut = last or data.rfind(b"\n") + 1
        if cut:
            yield b"".join([begun, memoryview(data)[:cut]])
            begun.clear()
        if last:
            return
        begun += memoryview(data)[cut:]
        position += len(data)
        if len(begun) > longest:
            raise CutOff(f"a line is longer than {longest // 2**20} MB")
    if begun:
        yield bytes(begun)
