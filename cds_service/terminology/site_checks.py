"""Checks a site's tables at start-up, so that no row silently does nothing."""

from cds_service.terminology.observations import Observations
from cds_service.terminology.site import IGNORE, SiteCodes
from cds_service.terminology.tables import Row
from cds_service.terminology.values import CANNOT_ASSESS


def check_site(
    site: SiteCodes, concepts: set[str], operations: set[str], observations: Observations
) -> None:
    for row in site.rows:
        if row["concept"] not in concepts and row["concept"] != IGNORE:
            row.one_of("concept", concepts)
        if row["minutes"]:
            _check_minutes(row, operations)
        if row["value"] or row["unit"]:
            _check_measure(row, observations)
    for rows in site.groups():
        _check_agreement(rows, observations)


def _check_minutes(row: Row, operations: set[str]) -> None:
    if row["concept"] not in operations:
        raise row.error("minutes are for an operation, and this concept is not one")
    if not 1 <= row.number("minutes") <= 960:
        raise row.error(f"minutes must be from 1 to 960, not {row['minutes']!r}")


def _check_measure(row: Row, observations: Observations) -> None:
    measure = observations.measures.get(row["concept"])
    if measure is None:
        raise row.error("a value or unit is for an Observation's concept, and this is not one")
    values = observations.values
    if row["unit"] and values.factor(measure.concept, row["unit"]) is None:
        raise row.error(f"{row['unit']!r} is not a unit of {measure.name}")
    if row["value"] and values.word(row["value"]) != CANNOT_ASSESS:
        number = values.of_text(measure, row["value"], measure.unit)
        if number is None:
            allowed = f"{measure.lowest:g} to {measure.highest:g}"
            allowed = "yes, no" if measure.scale == "yes_no" else allowed
            raise row.error(f"the value must be {allowed} or 'cannot assess', not {row['value']!r}")


def _check_agreement(rows: list[Row], observations: Observations) -> None:
    """A diagnosis may be two things at once; a measurement or an answer may not."""
    first: dict[str, Row] = {}
    for row in rows:
        measure = observations.measures.get(row["concept"])
        if row["value"]:
            other, column = first.setdefault(row["concept"], row), "value"
        elif measure and measure.scale != "yes_no":
            other, column = first.setdefault("", row), "concept"
        else:
            continue
        if other[column].lower() != row[column].lower():
            raise row.error(f"the same code has the {column} {other[column]!r} in {other.place}")
