"""A site's own codes, from tables that an analyst keeps in a spreadsheet."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from cds_service.terminology.systems import Code, Systems
from cds_service.terminology.tables import Row, checked_rows

COLUMNS = ("system", "code", "concept")
OPTIONAL_COLUMNS = ("value", "unit", "minutes")
# The concept for a code that means nothing to us, whatever its name suggests.
IGNORE = "ignore"

_MONTH = "jan|feb|mar|mär|mrz|apr|may|mai|jun|jul|aug|sep|oct|okt|nov|dec|dez"
_MANGLED = re.compile(
    rf"\d[.,]\d+e\+\d+|\d+,\d+|(?:{_MONTH})[- ]\d+|\d+[-. ]+(?:{_MONTH})|\d\d?[/.]\d\d?[/.]\d{{4}}",
    re.IGNORECASE,
)


class SiteCodes:
    def __init__(self, paths: Iterable[Path], systems: Systems) -> None:
        self.rows: list[Row] = []
        self._by_code: dict[Code, list[Row]] = defaultdict(list)
        for row in _filled_rows(paths):
            self.rows.append(row)
            self._by_code[systems.code(row["system"], row["code"])].append(row)

    def groups(self) -> Iterable[list[Row]]:
        """The rows of each code."""
        return self._by_code.values()

    def concepts(self, codes: Iterable[Code]) -> set[str]:
        return {row["concept"] for row in self._find(codes) if not row["value"]}

    def cell(self, column: str, codes: Iterable[Code], concept: str | None = None) -> str:
        """What the site gives those codes in that column, if anything."""
        rows = (row for row in self._find(codes) if concept in (None, row["concept"]))
        return next((row[column] for row in rows if row[column]), "")

    def written(self, concepts: Iterable[str]) -> list[Code]:
        """The codes of those concepts, spelled as the site's server knows them."""
        wanted = set(concepts)
        rows = (row for row in self.rows if row["concept"] in wanted and not row["value"])
        return [(row["system"], row["code"]) for row in rows if row["system"]]

    def _find(self, codes: Iterable[Code]) -> Iterator[Row]:
        for system, code in codes:
            # A spreadsheet drops a number's leading zeros.
            shorn = code.lstrip("0") if code.isdecimal() else code
            yield from self._by_code.get(
                (system, code if (system, code) in self._by_code else shorn), []
            )


def _filled_rows(paths: Iterable[Path]) -> Iterator[Row]:
    for path in paths:
        for row in checked_rows(path, COLUMNS, (*OPTIONAL_COLUMNS, "kind")):
            cells = row.cells
            # A leading apostrophe is how a spreadsheet is told that a cell is text.
            cells["system"], cells["code"] = (cells[c].removeprefix("'") for c in COLUMNS[:2])
            cells["concept"] = cells["concept"].lower()
            if not row["concept"] and not any(row[column] for column in OPTIONAL_COLUMNS):
                continue
            for column in ("code", "concept"):
                if not row[column]:
                    raise row.error(f"the {column} is empty")
            if row["kind"] == "answer" and not row["value"] and row["concept"] != IGNORE:
                raise row.error("an answer needs a value, such as yes, no or a number")
            if _MANGLED.fullmatch(row["code"]):
                raise row.error(
                    f"a spreadsheet has turned the code into {row['code']!r}; "
                    "type it again with an apostrophe in front"
                )
            yield row
