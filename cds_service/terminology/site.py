"""A site's own codes, from its tables of system, code and concept."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from cds_service.terminology.systems import Code, Systems
from cds_service.terminology.tables import Row, checked_rows


class SiteCodes:
    def __init__(self, paths: Iterable[Path], systems: Systems) -> None:
        self._rows: list[Row] = []
        self._concepts: dict[Code, set[str]] = defaultdict(set)
        self.minutes: dict[Code, float] = {}
        for path in paths:
            for row in checked_rows(path, ("system", "code", "concept"), ("minutes",)):
                if not row["system"] or not row["code"]:
                    raise row.error("a row needs both a system and a code")
                code = systems.code(row["system"], row["code"])
                self._rows.append(row)
                self._concepts[code].add(row["concept"].lower())
                if row["minutes"]:
                    self.minutes[code] = _minutes(row)

    def check(self, concepts: set[str]) -> None:
        for row in self._rows:
            if row["concept"].lower() not in concepts:
                row.one_of("concept", concepts)

    def concepts(self, codes: Iterable[Code]) -> set[str]:
        return {concept for code in codes for concept in self._concepts.get(code, ())}

    def written(self, concepts: Iterable[str]) -> list[Code]:
        """The codes of those concepts, spelled as the site's server knows them."""
        wanted = set(concepts)
        return [(r["system"], r["code"]) for r in self._rows if r["concept"].lower() in wanted]


def _minutes(row: Row) -> float:
    if not (row["minutes"].isdecimal() and 1 <= int(row["minutes"]) <= 960):
        raise row.error(f"minutes must be a whole number from 1 to 960, not {row['minutes']!r}")
    return float(row["minutes"])
