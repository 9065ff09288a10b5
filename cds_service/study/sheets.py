"""The cells of a site's own spreadsheets."""

from cds_service.terminology.tables import Row

YES_OR_NO = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n"), False),
}
# As spreadsheets, R, pandas and databases write a missing value.
BLANK = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})


def outcome(row: Row, column: str) -> bool | None:
    cell = row[column].lower()
    if cell not in YES_OR_NO and cell not in BLANK:
        raise row.error(f"{column} must be 1, 0 or empty")
    return YES_OR_NO.get(cell)
