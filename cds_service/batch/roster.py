"""The patients of a run, numbered in order, on disk since there may be millions."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from cds_service.batch.heads import line_of
from cds_service.batch.scratch import database
from cds_service.fhir.resources import Patient

_SCHEMA = """
CREATE TABLE found (place INTEGER PRIMARY KEY, identity TEXT, id TEXT, line BLOB);
CREATE TABLE keys_found (key TEXT, file INTEGER, identity TEXT);
"""
# The same id and birth date is the same person, who comes where they were first found.
_NUMBERING = """
CREATE TABLE people (number INTEGER PRIMARY KEY, place INTEGER, identity TEXT UNIQUE, id TEXT);
INSERT INTO people (place, identity, id)
    SELECT min(place), identity, id FROM found GROUP BY identity ORDER BY 1;
CREATE TABLE keys (key TEXT, file INTEGER, number INTEGER, PRIMARY KEY (key, file, number))
    WITHOUT ROWID;
INSERT OR IGNORE INTO keys SELECT key, file, number FROM keys_found JOIN people USING (identity);
CREATE INDEX keys_by_number ON keys (number, key);
CREATE INDEX keys_alone ON keys (key, number);
"""
_PLACES_IN_FILE = 2**32


class Roster:
    """Numbers begin at 1. The key of a record that names nobody is "", which all patients have."""

    def __init__(self, folder: Path, writing: bool = False) -> None:
        self._db = database(folder / "roster.db", writing)
        self.owners = lru_cache(2**12)(self._owners)

    def close(self) -> None:
        self._db.close()

    def create(self) -> None:
        self._db.executescript(_SCHEMA)

    def add(self, file: int, first: int, patients: list[Patient]) -> None:
        """Those of a file, from its `first` Patient on."""
        with self._db:
            for place, patient in enumerate(patients, file * _PLACES_IN_FILE + first):
                identity = repr((patient.key or file, patient.birth_date))
                row = place, identity, patient.key, line_of(patient)
                self._db.execute("INSERT INTO found VALUES (?, ?, ?, ?)", row)
                keys = [(key, file, identity) for key in patient.keys | {""}]
                self._db.executemany("INSERT INTO keys_found VALUES (?, ?, ?)", keys)

    def number(self) -> int:
        """When all have been added. Gives how many there are."""
        self._db.executescript(_NUMBERING)
        return int(self._db.execute("SELECT count(*) FROM people").fetchone()[0])

    def anywhere(self, key: str, most: int = 2) -> list[int]:
        """Two are enough to show that a key is ambiguous."""
        return self._numbers("SELECT DISTINCT number FROM keys WHERE key = ? LIMIT ?", key, most)

    def in_file(self, file: int, key: str = "", most: int = -1) -> list[int]:
        query = "SELECT number FROM keys WHERE key = ? AND file = ? LIMIT ?"
        return self._numbers(query, key, file, most)

    def _owners(self, key: str, file: int, most: int = 2) -> list[int]:
        """Unrelated documents reuse ids, so a reference is looked up in its own file first."""
        return self.in_file(file, key, most) or self.anywhere(key, most)

    def with_ids(self, ids: Iterable[str]) -> Iterator[tuple[str, list[int]]]:
        query = (
            "SELECT DISTINCT number FROM keys JOIN people USING (number) WHERE key = ?1 AND id = ?1"
        )
        return ((key, self._numbers(query, key)) for key in ids)

    def person(self, number: int) -> tuple[bytes, list[str]]:
        """Their Patient, and every key that a reference to them may use."""
        query = "SELECT line FROM people JOIN found USING (place) WHERE number = ?"
        keys = self._db.execute("SELECT DISTINCT key FROM keys WHERE number = ?", [number])
        return self._db.execute(query, [number]).fetchone()[0], [key for (key,) in keys]

    def _numbers(self, query: str, *values: object) -> list[int]:
        return [number for (number,) in self._db.execute(query, values)]
