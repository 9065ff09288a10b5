"""How the app asks for each input, and reads what a clinician types."""

import re
from dataclasses import dataclass

from cds_service.errors import BadInput
from cds_service.features.registry import FEATURES
from cds_service.terminology.tables import Row, Tables
from cds_service.terminology.values import Measure

CANNOT_ASSESS = "cannot-assess"
# A longer scale is typed, not picked.
_MOST_CHOICES = 9
_NUMBER = re.compile(r"\d{1,6}([.,]\d{1,2})?", re.ASCII)


class Impossible(ValueError):
    """The message goes beside the field."""


@dataclass(frozen=True)
class Question:
    input: str
    label: str
    text: str
    help: str
    # Shown even when the leading model does not use it.
    always: bool
    measure: Measure
    unit: str
    # How many of the input's own units make one of `unit`.
    per_unit: float
    # Values with their words; none if the answer is typed.
    choices: tuple[tuple[str, str], ...]

    def read(self, typed: str) -> str:
        """As it is stored."""
        if (typed := typed.strip()) == CANNOT_ASSESS:
            return typed
        measure = self.measure
        whole = measure.scale != "measured"
        if _NUMBER.fullmatch(typed):
            number = float(typed.replace(",", "."))
            possible = measure.lowest <= number * self.per_unit <= measure.highest
            if possible and not (whole and number % 1):
                return f"{number * self.per_unit:g}"
        lowest, highest = measure.lowest / self.per_unit, measure.highest / self.per_unit
        kind = "whole number" if whole else "number"
        raise Impossible(f"Enter a {kind} from {lowest:g} to {highest:g} {self.unit}".strip() + ".")

    def number(self, value: float) -> str:
        """In the unit that a clinician types."""
        if self.measure.scale == "measured":
            return f"{round(value / self.per_unit, 2 if value < 10 else 1):g}"
        return f"{value // self.per_unit:g}"

    def show(self, value: bool | float | None) -> str:
        if value is None:
            return "Cannot assess"
        if self.measure.scale == "yes_no":
            return "Yes" if value else "No"
        return f"{self.number(value)} {self.unit}".strip()


def value_of(measure: Measure, stored: str) -> bool | float | None:
    if stored == CANNOT_ASSESS:
        return None
    return bool(float(stored)) if measure.scale == "yes_no" else float(stored)


def read_questions(tables: Tables, measures: dict[str, Measure]) -> dict[str, Question]:
    columns = "input", "label", "question", "help", "unit", "per_unit", "always"
    rows = {row.one_of("input", FEATURES): row for row in tables.checked("questions", *columns)}
    if missing := sorted(FEATURES.keys() - rows.keys()):
        raise BadInput(f"{tables.path('questions')}: there is no row for {', '.join(missing)}")
    return {name: _question(row, measures[name]) for name, row in rows.items()}


def _question(row: Row, measure: Measure) -> Question:
    if not (row["label"] and row["question"]):
        raise row.error("label and question must not be empty")
    per_unit = row.number("per_unit") if row["per_unit"] else 1
    if not per_unit > 0:
        raise row.error("per_unit must be above 0")
    choices: tuple[tuple[str, str], ...] = ()
    scores = range(int(measure.lowest), int(measure.highest) + 1)
    if measure.scale == "yes_no":
        choices = ("1", "Yes"), ("0", "No")
    elif measure.scale == "score" and len(scores) <= _MOST_CHOICES:
        choices = tuple((str(score), str(score)) for score in scores)
    words = row["label"], row["question"], row["help"]
    return Question(
        measure.concept, *words, row.yes("always"), measure, row["unit"], per_unit, choices
    )
