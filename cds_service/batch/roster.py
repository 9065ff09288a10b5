"""The patients of a run, numbered in order, on disk since there may be millions."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from cds_service.batch.heads import page_of_line
from cds_service.batch.references import MERGE, merges_in, patient_key
from cds_service.batch.scratch import database
from cds_service.batch.versions import latest
from cds_service.fhir.resources import Patient

_SCHEMA = """
CREATE TABLE found (place INTEGER PRIMARY KEY, identity TEXT, id TEXT, line BLOB);
CREATE TABLE keys_found (key TEXT, file INTEGER, identity TEXT);
"""
_REPEATED = "SELECT group_concat(place) FROM found GROUP BY identity HAVING count(*) > 1"
_MERGED = "SELECT identity, id, line FROM found WHERE instr(line, ?) ORDER BY place"
_MERGING = """
CREATE INDEX found_by_identity ON found (identity);
CREATE INDEX keys_found_by_key ON keys_found (key);
CREATE INDEX keys_found_by_identity ON keys_found (identity);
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
        # The keys of merged Patients whose other half is not plain.
        self.unjoined: set[str] = set()
        self.owners = lru_cache(2**12)(self._owners)

    def close(self) -> None:
        self._db.close()

    def create(self) -> None:
        self._db.executescript(_SCHEMA)

    def add(self, file: int, first: int, patients: list[tuple[Patient, bytes]]) -> None:
        """Those of a file with their lines, from its `first` Patient on."""
        with self._db:
            for place, (patient, line) in enumerate(patients, file * _PLACES_IN_FILE + first):
                identity = repr((patient.key or file, patient.birth_date))
                row = place, identity, patient.key, line
                self._db.execute("INSERT INTO found VALUES (?, ?, ?, ?)", row)
                keys = [(key, file, identity) for key in patient.keys | {""}]
                self._db.executemany("INSERT INTO keys_found VALUES (?, ?, ?)", keys)

    def number(self) -> int:
        """When all have been added. Gives how many there are."""
        with self._db:
            self._keep_latest()
            self._merge()
        self._db.executescript(_NUMBERING)
        return int(self._db.execute("SELECT count(*) FROM people").fetchone()[0])

    def _keep_latest(self) -> None:
        """In the place of the first. Documents do not tell versions, so there the first stays."""
        for (joined,) in self._db.execute(_REPEATED).fetchall():
            first, *later = places = sorted(map(int, joined.split(",")))
            query = "SELECT line FROM found WHERE place = ?"
            lines = [self._db.execute(query, [place]).fetchone()[0] for place in places]
            if lines := [x for x in lines if page_of_line(x).of(Patient)[0].full_url is None]:
                kept = lines[latest(lines)], first
                self._db.execute("UPDATE found SET line = ? WHERE place = ?", kept)
            self._db.executemany("DELETE FROM found WHERE place = ?", zip(later))

    def _merge(self) -> None:
        """A Patient that was replaced becomes another key of the one that remains."""
        if linked := self._db.execute(_MERGED, [MERGE]).fetchall():
            self._db.executescript(_MERGING)
        now: dict[str, str] = {}
        for own, key, line in linked:
            for is_replaced, reference in merges_in(line):
                while own in now:
                    own = now[own]
                other = patient_key(reference) or ""
                query = "SELECT DISTINCT identity FROM keys_found WHERE key = ? LIMIT 2"
                others = [found for (found,) in self._db.execute(query, [other]) if other]
                is_plain = other and "://" not in reference and not others[1:]
                if not is_plain or (is_replaced and not others):
                    self.unjoined |= {key, other} - {""}
                elif not others:
                    self._db.execute("INSERT INTO keys_found VALUES (?, -1, ?)", (other, own))
                elif others != [own]:
                    old, new = (own, others[0]) if is_replaced else (others[0], own)
                    now[old] = new
                    query = "UPDATE keys_found SET identity = ? WHERE identity = ?"
                    self._db.execute(query, (new, old))
                    self._db.execute("DELETE FROM found WHERE identity = ?", [old])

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
