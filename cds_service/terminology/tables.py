"""Reads CSV tables, as we ship them and as spreadsheets save them."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from cds_service.errors import BadInput
from cds_service.shipped import MAPPINGS

_HEADER_WITHIN = 20


@dataclass(frozen=True)
class Tables:
    """The shipped tables. A file of the same name in the site's folder replaces one."""

    folder: Path | None = None

    def path(self, name: str) -> Path:
        if self.folder and (own := self.folder / f"{name}.csv").is_file():
            return own
        return MAPPINGS / f"{name}.csv"

    def rows(self, name: str, *columns: str) -> Iterator[list[str]]:
        return (cells for _, cells in read_table(self.path(name), columns))

    def checked(self, name: str, *columns: str) -> Iterator["Row"]:
        return checked_rows(self.path(name), columns)


@dataclass(frozen=True)
class Row:
    """A row that people edit, and so can say where it is wrong."""

    place: str
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells[column]

    def error(self, cause: str) -> BadInput:
        return BadInput(f"{self.place}: {cause}")

    def one_of(self, column: str, allowed: Iterable[str]) -> str:
        return self._known(column, self[column].lower(), set(allowed))

    def some_of(self, column: str, allowed: Iterable[str]) -> frozenset[str]:
        known = set(allowed)
        return frozenset(self._known(column, word, known) for word in self[column].lower().split())

    def number(self, column: str) -> float:
        try:
            return float(self[column].replace(",", "."))
        except ValueError:
            raise self.error(f"{column} must be a number, not {self[column]!r}") from None

    def yes(self, column: str) -> bool:
        return self.one_of(column, ("yes", "no")) == "yes"

    def _known(self, column: str, word: str, allowed: set[str]) -> str:
        if word not in allowed:
            raise self.error(f"unknown {column} {word!r}{suggestion(word, allowed)}")
        return word


def suggestion(word: str, allowed: Iterable[str]) -> str:
    nearest = get_close_matches(word, sorted(allowed), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def checked_rows(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    for number, cells in read_table(path, columns, optional):
        yield Row(f"{path}, row {number}", dict(zip([*columns, *optional], cells, strict=True)))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        kind = "UTF-8" if path.suffix.lower() in (".toml", ".json") else "CSV UTF-8"
        raise BadInput(f"{path}: not UTF-8 text; save it as {kind}") from None


def read_table(
    path: Path, columns: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[int, list[str]]]:
    """Each row's number and its cells in those columns. Titles and empty rows are passed over."""
    lines = read_text(path).splitlines(keepends=True)
    above, delimiter, header = _find_header(path, lines, columns)
    places = [header.index(name) if name in header else -1 for name in (*columns, *optional)]
    padding = [""] * (len(header) + 1)
    rows = csv.reader(lines[above + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for number, row in enumerate(rows, start=above + 2):
            row += padding
            cells = [*map(str.strip, map(row.__getitem__, places))]
            if any(cells):
                yield number, cells
    except csv.Error as error:
        raise BadInput(f"{path}, line {above + 1 + rows.line_num}: {error}") from None


def headings(path: Path, columns: Sequence[str]) -> list[str]:
    """The whole of the header row that has those columns, in lower case."""
    return _find_header(path, read_text(path).splitlines(keepends=True), columns)[2]


def _find_header(
    path: Path, lines: list[str], columns: Sequence[str]
) -> tuple[int, str, list[str]]:
    for above, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in ",;\t":
            start = line[: csv.field_size_limit()]
            cells = next(csv.reader([start], delimiter=delimiter, skipinitialspace=True))
            header = [cell.strip().lower() for cell in cells]
            if set(columns) <= set(header):
                return above, delimiter, header
    raise BadInput(f"{path}: no header row with the columns {', '.join(columns)}")
