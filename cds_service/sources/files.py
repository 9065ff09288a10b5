"""Finds and decodes FHIR files."""

import codecs
import gzip
import zlib
from collections.abc import Iterable
from pathlib import Path

from cds_service.errors import BadInput
from cds_service.fhir.decode import NotFhir, Page, decode, decode_array, decode_lines, is_json

_ENDINGS = (".json", ".ndjson", ".jsonl", ".xml")


def find_files(paths: Iterable[Path]) -> list[Path]:
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise BadInput(f"{path}: no such file or folder")
        inside = (
            [p for p in sorted(path.rglob("*")) if _is_data(p, path)] if path.is_dir() else [path]
        )
        if not inside:
            raise BadInput(f"{path}: the folder holds no .json or .ndjson file")
        found += inside
    return list(dict.fromkeys(found))


def _is_data(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    return _name(path).endswith(_ENDINGS) and path.is_file() and not hidden


def _name(path: Path) -> str:
    return path.name.lower().removesuffix(".gz")


def read_file(path: Path) -> Page | None:
    """None for sound JSON that is not FHIR, such as an export's manifest or log."""
    try:
        text = path.read_bytes()
        text = gzip.decompress(text) if path.suffix.lower() == ".gz" else text
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    text = text.removeprefix(codecs.BOM_UTF8).strip()
    first_line = text[: text.find(b"\n") + 1]
    if text.startswith(b"<"):
        raise BadInput(f"{path}: XML is not supported; export the chart as FHIR JSON")
    if b"\0" in text[:100]:
        raise BadInput(f"{path}: not UTF-8 text; save it as UTF-8, or end a gzip's name in .gz")
    if b'"resourceType"' not in text and (is_json(text) or is_json(first_line)):
        return None
    if _name(path).endswith((".ndjson", ".jsonl")):
        return decode_lines(text.splitlines())
    try:
        return decode_array(text) if text.startswith(b"[") else decode(text)
    except NotFhir as error:
        # Bulk exports are often named .json too.
        if is_json(first_line):
            return decode_lines(text.splitlines())
        raise BadInput(f"{path}: not a FHIR resource in JSON: {error}") from None
