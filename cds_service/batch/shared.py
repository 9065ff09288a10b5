"""Medications and Locations, which belong to no patient. They stay on disk until referred to."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from cds_service.batch.heads import line_of, page_of_line
from cds_service.batch.scratch import database
from cds_service.fhir.datatypes import key_of
from cds_service.fhir.decode import R
from cds_service.fhir.parts import NOT_JSON
from cds_service.fhir.resources import Location, Medication, Resource

SHARED_TYPES = Medication, Location

# The line of the resource of a type and key, as one patient means it.
Find = Callable[[str, str], bytes | None]

_SCHEMA = """
CREATE TABLE shared (type TEXT, key TEXT, file INTEGER, place INTEGER, line BLOB);
CREATE INDEX shared_by_key ON shared (type, key, file, place);
"""
_FIND = (
    "SELECT line FROM shared WHERE type = ? AND key = ? {} ORDER BY file DESC, place DESC LIMIT 2"
)
_REFERENCE = re.compile(rb'"reference"\s*:\s*("(?:[^"\\]|\\.)*")')
_MOST_REMEMBERED = 2**12

# From one parcel to the next: patients share most of their drugs and wards.
_remembered: dict[tuple[str, str, str], list[bytes]] = {}


class Shared:
    def __init__(self, folder: Path, writing: bool = False) -> None:
        self._db = database(folder / "shared.db", writing)
        self._folder = str(folder)

    def close(self) -> None:
        self._db.close()

    def create(self) -> None:
        self._db.executescript(_SCHEMA)

    def add(self, file: int, first: int, resources: Iterable[Resource]) -> None:
        """`first` rises through a file."""
        rows = [
            (type(resource).__name__, key, file, place, line_of(resource))
            for place, resource in enumerate(resources, first)
            for key in resource.keys
        ]
        with self._db:
            self._db.executemany("INSERT INTO shared VALUES (?, ?, ?, ?, ?)", rows)

    def find(self, files: list[np.ndarray], name: str, key: str) -> bytes | None:
        """Unrelated documents reuse ids, so one in the patient's own files comes first."""
        asked = self._folder, name, key
        if not (last := _remembered.get(asked, [])) and (last := self._last_two(name, key)):
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[asked] = last
        for file in np.unique(np.concatenate(files))[::-1].tolist() if last[1:] and files else ():
            if own := self._db.execute(_FIND.format("AND file = ?"), (name, key, file)).fetchall():
                return bytes(own[0][0])
        return last[0] if last else None

    def _last_two(self, name: str, key: str) -> list[bytes]:
        return [line for (line,) in self._db.execute(_FIND.format(""), (name, key))]


class OnDemand(Mapping[str, R]):
    """One patient's Medications or Locations. It lists only those that were asked for."""

    def __init__(self, kind: type[R], find: Find) -> None:
        self._kind, self._find = kind, find
        self._asked: dict[str, R | None] = {}

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self._asked:
            line = self._find(self._kind.__name__, key)
            self._asked[key] = _decoded(line).of(self._kind)[0] if line else None
        return self._asked[key] or default

    def __getitem__(self, key: str) -> R:
        found: R | None = self.get(key)
        if found is None:
            raise KeyError(key)
        return found

    def __contains__(self, key: object) -> bool:
        return self.get(str(key)) is not None

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[str]:
        return (key for key, found in self._asked.items() if found)

    def __len__(self) -> int:
        return len(list(iter(self)))


_decoded = lru_cache(_MOST_REMEMBERED)(page_of_line)


def referred_to(text: bytes, find: Find) -> dict[tuple[str, str], bytes]:
    """All that these lines could refer to, also through one another, to send along with them."""
    found: dict[tuple[str, str], bytes] = {}
    seen: set[str] = set()
    waiting = [text]
    while waiting:
        keys = set(_keys_in(waiting.pop())) - seen
        seen |= keys
        for asked in [(kind.__name__, key) for kind in SHARED_TYPES for key in keys]:
            if line := find(*asked):
                found[asked] = line
                waiting.append(line)
    return found


def _keys_in(text: bytes) -> Iterator[str]:
    if b"\\u00" in text:
        # A name may be written with escapes.
        with suppress(*NOT_JSON):
            text = msgspec.json.encode(msgspec.json.Decoder().decode_lines(text))
    for quoted in set(_REFERENCE.findall(text)):
        with suppress(*NOT_JSON):
            yield key_of(msgspec.json.decode(quoted))
