"""Finds the FHIR files in folders, and signs of those that should have been there."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from cds_service.errors import BadInput

_DATA = r"\.(?:json|ndjson|jsonl|xml)(?:\.gz)?"
_WHOLE = re.compile(rf"(?i){_DATA}$")
_UNFINISHED = re.compile(rf"(?i){_DATA}\.(?:part|partial|filepart|crdownload|download|aria2|tmp)$")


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
            if path.name.startswith(".") or path.name == "lost+found":
                continue
            is_data = _WHOLE.search(path.name)
            if is_data and path.is_file():
                yield path
            elif path.is_dir():
                yield from _walk(path, seen, absent)
            elif _UNFINISHED.search(path.name):
                absent[path] = "an unfinished download"
            elif not path.exists() and (is_data or not path.suffix[1:].isalpha()):
                absent[path] = "a link that leads nowhere"
    except OSError as error:
        absent[folder] = f"a folder that cannot be read: {error.strerror}"
