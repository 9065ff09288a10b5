"""Finds the FHIR files in folders, and signs of those that should have been there."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from cds_service.errors import BadInput
from cds_service.sources.names import type_called

_DATA = r"\.(?:json|ndjson|jsonl|xml)(?:\.gz)?"
_WHOLE = re.compile(rf"(?i){_DATA}$")
_UNFINISHED = re.compile(rf"(?i){_DATA}\.(?:part|partial|filepart|crdownload|download|aria2|tmp)$")
_ARCHIVE = re.compile(rf"(?i){_DATA}\.(?:zip|zst|bz2|xz|7z|gzip)$")
_OBJECT = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"')
# Download clients keep their log beside the files, and its lines name resource types.
_NOT_DATA = "lost+found", "log.ndjson"
_GZIP = b"\x1f\x8b"
_HEAD = 2**12


def look_in(paths: Iterable[Path]) -> tuple[list[Path], dict[Path, str]]:
    """The files, and why each of some others cannot be read."""
    found: list[Path] = []
    absent: dict[Path, str] = {}
    for path in paths:
        if not path.exists():
            raise BadInput(f"{path}: no such file or folder")
        inside = [*_walk(path, {*path.resolve().parents}, absent)] if path.is_dir() else [path]
        if not inside:
            raise BadInput(f"{path}: the folder holds no .json or .ndjson file")
        found += inside
    return list(dict.fromkeys(found)), absent


def _walk(folder: Path, seen: set[Path], absent: dict[Path, str]) -> Iterator[Path]:
    """Links are followed, but to no folder twice, and not upwards."""
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    try:
        for path in sorted(folder.iterdir()):
            if path.name.startswith(".") or path.name in _NOT_DATA:
                continue
            is_data = _WHOLE.search(path.name)
            if is_data and path.is_file():
                yield path
            elif path.is_dir():
                yield from _walk(path, seen, absent)
            elif _UNFINISHED.search(path.name):
                absent[path] = "an unfinished download"
            elif _ARCHIVE.search(path.name):
                absent[path] = "an archive that is no gzip; unpack it, and remove it"
            elif path.is_file() and _is_data(path, absent):
                yield path
            elif not path.exists() and (is_data or not path.suffix[1:].isalpha()):
                absent[path] = "a link that leads nowhere"
    except OSError as error:
        absent[folder] = f"a folder that cannot be read: {error.strerror}"


def _is_data(path: Path, absent: dict[Path, str]) -> bool:
    """Many servers name a file only by its type or an id. With an ending, it may be an old copy."""
    if path.suffix in ("", ".gz") and type_called(path.stem):
        return True
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
    except OSError:
        # Reading it will give the cause.
        return not path.suffix
    if not path.suffix:
        return bool(_OBJECT.match(head)) or head.startswith(_GZIP)
    if _OBJECT.match(head) and b'"resourceType"' in head:
        absent[path] = "FHIR that is not read; give it the ending .ndjson, or remove it"
    return False
