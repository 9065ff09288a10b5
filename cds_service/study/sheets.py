"""The cells of a site's own spreadsheets."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, tzinfo
from pathlib import Path
from typing import cast, get_args

from cds_service.errors import BadInput
from cds_service.models.spec import LabelMethod
from cds_service.outputs import from_text
from cds_service.terminology.tables import Row, checked_rows, headings

YES_OR_NO = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n"), False),
}
# As spreadsheets, R, pandas and databases write a missing value.
_BLANK = frozenset({"na", "n/a", "#n/a", "nan", "null"})
_YEAR_FIRST = re.compile(r"(?P<year>(?:19|2\d)\d\d)[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)([ T].*)?")
_DOTTED = re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>(?:19|2\d)\d\d)( .*)?")
_CLOCKS = "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p"


def rows_of(path: Path, columns: Sequence[str], optional: Sequence[str]) -> list[Row]:
    """A header that is repeated further down, as pasting two exports leaves it, is passed over."""
    found = headings(path, columns)
    for name in (*columns, *optional):
        if found.count(name) > 1:
            raise BadInput(f"{path}: two columns are headed {name!r}")
    return [
        Row(row.place, {n: "" if cell.lower() in _BLANK else cell for n, cell in row.cells.items()})
        for row in checked_rows(path, columns, optional)
        if row[columns[0]].lower() != columns[0]
    ]


def outcome(row: Row, column: str) -> bool | None:
    cell = row[column].lower()
    if cell and cell not in YES_OR_NO:
        raise row.error(f"{column} must be 1, 0 or empty")
    return YES_OR_NO.get(cell)


def day(row: Row, column: str) -> date | None:
    """Never 01/02/2027, which is January in one country and February in the next."""
    if not (cell := from_text(row[column])):
        return None
    found = _YEAR_FIRST.fullmatch(cell) or _DOTTED.fullmatch(cell)
    try:
        return date(**{part: int(n) for part, n in (found.groupdict() if found else {}).items()})
    except (TypeError, ValueError):
        raise row.error(f"{column} must be a date written like 2027-01-31") from None


def clock(row: Row, zone: tzinfo | None) -> time | None:
    """From the column time, or after the date. Midnight is how exports write a date alone."""
    cell = from_text(row["time"]) or "".join(re.split("[ T]", row["date"], maxsplit=1)[1:])
    # Databases write an offset as +01, and R writes UTC.
    if not (text := re.sub(r"([+-]\d\d)$", r"\1:00", cell.replace(" ", "").replace("UTC", "Z"))):
        return None
    for form in (*_CLOCKS, *(f"{form}%z" for form in _CLOCKS)):
        with suppress(ValueError):
            found = datetime.strptime(text, form).timetz()  # noqa: DTZ007
            is_midnight = found.replace(tzinfo=None) == time(0)
            return None if is_midnight else found.replace(tzinfo=found.tzinfo or zone)
    raise row.error("the time must be written like 14:30")


def method_of(rows: Iterable[Row], column: str) -> LabelMethod:
    """How the outcomes were found. Among several ways, one that is no assessment decides."""
    named = {row.one_of(column, get_args(LabelMethod)) if row[column] else "site" for row in rows}
    weak = sorted(named - {"screen", "site"})
    return cast(LabelMethod, weak[0] if weak else "screen" if named == {"screen"} else "site")
