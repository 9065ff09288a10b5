"""A cohort from a CSV of inputs and outcomes, as registries hold them."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, time
from pathlib import Path

import numpy as np

from cds_service.assess import Assessor
from cds_service.errors import BadInput
from cds_service.models.recipes import RECIPES
from cds_service.models.spec import RecipeId
from cds_service.outputs import from_text
from cds_service.study import sheets
from cds_service.study.cohort import Case, Cohort, Origin, digest_of
from cds_service.study.inputs import About, possible
from cds_service.terminology.tables import Row, headings, suggestion

_OTHER_COLUMNS = "delirium", "patient", "encounter", "date", "sex", "language", "method"
# Chiefly the headings that SURGE-Ahead's own library asks for.
_ALSO_HEADED = {
    "age_months": "age (months)",
    "asa_class": "asa class (score)",
    "benzodiazepine": "pre-op benzodiazepines (yes/no)",
    "bypass": "cardio-pulmonary bypass (yes/no)",
    "creatinine_clearance": "gfr (cockcroft-gault, ml/min)",
    "dementia": "dementia (yes/no)",
    "frailty": "clinical frailty scale (score)",
    "isolation": "post-op isolation (yes/no)",
    "medication_count": "number of medications (n)",
    "moca_fluency": "moca verbal fluency (subscore)",
    "moca_memory": "moca memory (subscore)",
    "moca_orientation": "moca orientation (subscore)",
    "multimorbidity": "multimorbidity (score)",
    "recent_fall": "recent fall (yes/no)",
    "sex": "gender",
    "surgery_minutes": "estimated cut-to-suture time (minutes)",
}
# Whom a row is of, as exports head it.
_OWNERS = {
    "patient": re.compile(
        r"(patient|pat|subject|person|participant)[ _.-]?(id|no\.?|nr\.?|number|mrn)?"
        r"|mrn|medical[ _]record[ _]number"
    ),
    "encounter": re.compile(
        r"encounter|csn|(encounter|enc|visit|admission|hadm|stay|case)[ _.-]?id"
    ),
}
_AGES = {"age_years", "age_months"}
_SEXES = {"f": "female", "m": "male"}
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5}
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def read_registry(
    path: Path,
    recipe: RecipeId,
    inputs: Mapping[str, About],
    named: Mapping[str, str],
    site: Assessor,
) -> Cohort:
    """`named` gives the heading of a column that goes by another name; empty if there is none."""
    known = possible(recipe, site.terms)
    columns, ignored = _columns(path, inputs, known, named)
    rows = [
        Row(row.place, dict.fromkeys(_OTHER_COLUMNS, "") | {n: row[h] for n, h in columns.items()})
        for row in sheets.rows_of(path, [columns["delirium"]], [*columns.values()])
    ]
    present = {name: about for name, about in known.items() if name in columns}
    commas = any(_has_decimal_comma(row[name]) for row in rows for name in present)
    patient_of = {row["encounter"]: row["patient"] for row in rows if row["patient"]} | {"": ""}
    owners = set()
    cases, lines, everything, left_out = [], [], [], Counter[str]()
    for row in rows:
        values = _with_ages({n: _value(row, n, about, commas) for n, about in present.items()})
        owners.add(owner := _owner(row, values, patient_of))
        if (delirium := sheets.outcome(row, "delirium")) is None:
            left_out["no outcome"] += 1
        elif values["age_years"] < RECIPES[recipe].min_age:
            left_out[f"the model is for ages {RECIPES[recipe].min_age} and over"] += 1
        else:
            cases.append(_case(row, owner, delirium, values, site, recipe))
            lines.append([values.get(name, math.nan) for name in inputs])
            everything.append(digest_of([delirium, *values.values()]))
    method, digest = sheets.method_of(rows, "method"), digest_of(sorted(everything))
    cautions = _cautions(rows, columns, inputs)
    origin = Origin("CSV rows", method, digest, left_out, len(owners), cautions, ignored=ignored)
    return Cohort(recipe, inputs, np.reshape(lines, (len(cases), len(inputs))), cases, origin)


def _owner(row: Row, values: Mapping[str, float], patient_of: Mapping[str, str]) -> str:
    """Rows with one owner stay in one fold, and count as one patient."""
    if patient := row["patient"] or patient_of.get(row["encounter"]):
        return from_text(patient)
    if row["encounter"]:
        return f"encounter {from_text(row['encounter'])}"
    return digest_of([sheets.outcome(row, "delirium"), row["sex"], *values.values()])


def _cautions(
    rows: Sequence[Row], columns: Mapping[str, str], inputs: Mapping[str, About]
) -> tuple[str, ...]:
    unnamed = sum(not row["patient"] for row in rows)
    holds = {
        "The inputs and outcomes are as the file gives them. Nothing could check that each input "
        "was known in time, or anything but age about whether the model applies.": True,
        f"{unnamed:,} rows name no patient. Those of one encounter, or else identical ones, count "
        "as one patient. If a patient has other rows too, the results are too good: name the "
        "column with --column patient=HEADING.": unnamed > 0,
        "The file gives age in years, so the months are taken as halfway through the year.": (
            "age_months" in inputs and _AGES & columns.keys() == {"age_years"}
        ),
    }
    return tuple(caution for caution, held in holds.items() if held)


def _columns(
    path: Path, inputs: Mapping[str, About], known: Mapping[str, About], named: Mapping[str, str]
) -> tuple[dict[str, str], tuple[str, ...]]:
    """The heading of each name that the file has, and the headings that are not read."""
    names = [*_OTHER_COLUMNS, *known]
    for name in named.keys() - names:
        raise BadInput(f"--column: unknown input {name!r}{suggestion(name, names)}")
    given = {name: heading.strip().lower() for name, heading in named.items()}
    if given.get("delirium") == "":
        raise BadInput("--column delirium=: the outcome is needed; give its heading")
    found = headings(path, [given.get("delirium", "delirium"), *filter(None, given.values())])
    owners = {h: name for h in found for name, usual in _OWNERS.items() if usual.fullmatch(h)}
    columns = {name: heading for heading, name in reversed(owners.items())}
    columns |= {n: h for n in names for h in (_ALSO_HEADED.get(n), n) if h and h in found} | given
    ignored = tuple(h for h in found if h and h not in columns.values())
    lacking = inputs.keys() - columns.keys() - (_AGES if _AGES & columns.keys() else set())
    strange = [h for h in ignored if h not in (*owners, *_ALSO_HEADED.values())]
    if lacking and strange:
        # One of them may be the lacking input, misspelt.
        suspect = max(strange, key=lambda heading: bool(suggestion(heading, lacking)))
        raise BadInput(
            f"{path}: unknown input {suspect!r}{suggestion(suspect, lacking)}\n"
            f"No column holds {', '.join(sorted(lacking)[:15])}. For each, give "
            "--column NAME=HEADING, or --column NAME= if it was not recorded."
        )
    if lacking == inputs.keys():
        raise BadInput(f"{path}: no column holds an input, such as {next(iter(inputs))}")
    return {name: heading for name, heading in columns.items() if heading}, ignored


def _has_decimal_comma(cell: str) -> bool:
    return "," in cell and not _THOUSANDS.fullmatch(cell)


def _value(row: Row, name: str, about: About, decimal_commas: bool) -> float:
    cell = from_text(row[name]).lower()
    if not cell:
        return math.nan
    if _THOUSANDS.fullmatch(cell) and not decimal_commas:
        raise row.error(f"the comma in {name} could mark decimals or thousands; leave it out")
    words: Mapping[str, float] = _ROMAN if name == "asa_class" else {}
    if about.highest == 1 or name == "male":
        words = sheets.YES_OR_NO
    try:
        value = float(words.get(cell, cell.replace(",", ".")))
    except ValueError:
        raise row.error(f"{name} must be a number, or empty") from None
    if not (about.lowest <= value <= about.highest and abs(value) < 1e9):
        limits = f": it lies from {about.lowest:g} to {about.highest:g} {about.unit}".rstrip()
        raise row.error(f"{name} is impossible{limits if about.highest < math.inf else ''}")
    if name in _AGES and value >= 18:
        return value // 1
    if about.scale != "measured" and value % 1:
        raise row.error(f"{name} must be a whole number")
    return value


def _with_ages(values: dict[str, float]) -> dict[str, float]:
    """Either age gives the other; years give the middle of the year."""
    years, months = values.get("age_years", math.nan), values.get("age_months", math.nan)
    return values | {
        "age_years": months // 12 if math.isnan(years) else years,
        "age_months": years * 12 + 6 if math.isnan(months) else months,
    }


def _case(
    row: Row, owner: str, delirium: bool, values: dict[str, float], site: Assessor, recipe: str
) -> Case:
    day, sex = sheets.day(row, "date"), row["sex"].lower()
    case = Case(
        patient=owner,
        delirium=delirium,
        at=datetime.combine(day, time(12), site.calendar.zone).timestamp() if day else math.nan,
        age=values["age_years"],
        sex=_SEXES.get(sex, sex),
        language=row["language"].lower(),
    )
    if recipe != "daily":
        return case
    if not (row["patient"] or row["encounter"]):
        raise row.error("it needs a patient or an encounter, so that its days stay together")
    return case.with_screens(values) if values.keys() >= {*Case.SCREENS} else case
