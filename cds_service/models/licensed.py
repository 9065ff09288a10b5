"""Logistic weights that a site holds a licence for, typed into a spreadsheet."""

import math
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cds_service.models.build import digest
from cds_service.models.catalogue import described
from cds_service.models.checks import check
from cds_service.models.predictor import Predictor
from cds_service.models.recipes import RECIPES
from cds_service.models.spec import Linear, Model, Term, Variable
from cds_service.terminology.tables import Row, checked_rows, headings, suggestion

_RECIPE = "preop-logistic"
_INTERCEPT = "intercept"
_NEEDED = "input", "weight"
_OPTIONAL = "weight_with_crp", "transform", "mean", "sd", "default"
_NOTE = "note"
_MOST_ROWS = 100
# A smaller value has no log worth having. What can really be 0 takes log1p.
_LEAST = {"age_years": 1, "bmi": 8, "asa_class": 1, "surgical_risk": 1, "crp": 0.01}
# Odds ratios typed as weights, or a wrong unit, put a typical patient outside this.
_PLAUSIBLE = 0.002, 0.8


def licensed_model(name: str, path: Path) -> Model:
    """Raises ValueError for a fault of the whole table, and BadInput for one of a row."""
    rows = _rows(path)
    scorer = _scorer(rows, "weight")
    with_crp = _scorer(rows, "weight_with_crp") if any(r["weight_with_crp"] for r in rows) else None
    if with_crp and "crp" in scorer.inputs:
        raise ValueError("crp has a weight in the variant that is for an unknown CRP")
    model = replace(described(_RECIPE, scorer), id=name, with_crp=with_crp)
    used = {it for variant in model.scorers for it in variant.inputs}
    used |= {"crp"} if with_crp else set()
    inputs = tuple(_variable(v, rows) for v in model.inputs if v.name in used)
    model = replace(model, inputs=inputs, version=digest(inputs, scorer, with_crp))
    check(model)
    _check_plausible(model)
    return model


def _rows(path: Path) -> list[Row]:
    known = *_NEEDED, *_OPTIONAL
    others = [heading for heading in headings(path, _NEEDED) if heading not in (*known, _NOTE, "")]
    rows = []
    for row in checked_rows(path, _NEEDED, (*_OPTIONAL, *others)):
        for other in others:
            # A misnamed column would silently leave its numbers out.
            if (hint := suggestion(other[:80], known)) or row[other].lstrip("-−")[:1].isdigit():
                advice = hint or f"; the columns are {', '.join(known)} and {_NOTE}"
                raise ValueError(f"unknown column {other[:80]!r}{advice}")
        row.cells["input"] = row.one_of("input", (_INTERCEPT, *RECIPES[_RECIPE].inputs))
        if not (row["weight"] or row["weight_with_crp"]):
            raise row.error("the weight is empty")
        rows.append(row)
        if len(rows) > _MOST_ROWS:
            raise ValueError(f"it has more than {_MOST_ROWS} rows")
    return rows


def _scorer(rows: list[Row], column: str) -> Linear:
    rows = [row for row in rows if row[column]]
    intercepts = [_number(row, column) for row in rows if row["input"] == _INTERCEPT]
    if len(intercepts) != 1:
        raise ValueError(f"the column {column} needs one row whose input is {_INTERCEPT}")
    terms = (_term(row, column) for row in rows if row["input"] != _INTERCEPT)
    return Linear(intercepts[0], tuple(terms))


def _term(row: Row, column: str) -> Term:
    name, sd = row["input"], _number(row, "sd", 1)
    if sd <= 0:
        raise row.error("sd must be above 0")
    term = Term(name, _number(row, column), _number(row, "mean"), sd)
    match row.one_of("transform", ("", "none", "square", "log", "log1p")):
        case "square":
            return replace(term, transform="square")
        case "log1p":
            return replace(term, transform="log", shift=1)
        case "log" if name not in _LEAST:
            raise row.error(f"{name} can be 0, which has no log; log1p is the log of 1 more")
        case "log":
            return replace(term, transform="log")
    return term


def _variable(variable: Variable, rows: list[Row]) -> Variable:
    own = [row for row in rows if row["input"] == variable.name]
    defaults = {_number(row, "default") for row in own if row["default"]}
    if len(defaults) > 1:
        raise own[-1].error(f"{variable.name} has two different defaults")
    transforms = {row["transform"].lower() for row in own}
    lowest = _LEAST[variable.name] if "log" in transforms else 0
    return replace(variable, default=next(iter(defaults), variable.default), lowest=lowest)


def _number(row: Row, column: str, if_empty: float = 0) -> float:
    # A figure copied from a document has a typographer's minus.
    typed = Row(row.place, {column: row[column].replace("−", "-")})
    number = typed.number(column) if row[column] else if_empty
    if not (math.isfinite(number) and abs(number) < 1e9):
        raise row.error(f"{column} must be a number of ordinary size, not {row[column]!r}")
    return number


def _check_plausible(model: Model) -> None:
    for formula in Predictor(model).formulas:
        (risk,) = formula.probabilities(formula.scores(formula.defaults[np.newaxis]))
        if not _PLAUSIBLE[0] <= risk <= _PLAUSIBLE[1]:
            raise ValueError(
                f"these weights give a typical patient a risk of {risk:.1%}. Check that they are "
                "log odds and not odds ratios, and check the means, SDs and units"
            )
