"""RxNorm, NDC and ATC codes to ingredients and form."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from cds_service.terminology.systems import Code, with_parents
from cds_service.terminology.tables import Tables, read_table

RELEASE_COLUMNS = ("system", "code", "ingredients", "form", "name")
# Our tables hold every code in these systems for the classes that matter.
COMPLETE_SYSTEMS = {"rxnorm", "atc"}

_NDC = re.compile(r"(\d{4,5})-(\d{3,4})(?:-\d\d?)?|(\d{5})(\d{4})\d\d")

# The ingredients, joined by " + ", and the form.
Entry = tuple[str, str]


class DrugCodes:
    """Each table is read when a code of its system is first met."""

    def __init__(self, tables: Tables, release: Path | None) -> None:
        self._tables = tables
        self._release = release

    def find(self, code: Code) -> Entry | None:
        system, value = code
        if system == "atc":
            return next(
                filter(None, (self._atc.get(start) for _, start in with_parents(code))), None
            )
        if system == "rxnorm":
            return self._rxnorm.get(value) or self._imported.get(code)
        if system == "ndc" and (product := _ndc_product(value)):
            return self._ndc.get(product) or self._imported.get((system, product))
        return None

    @cached_property
    def usual_forms(self) -> dict[str, set[str]]:
        """The forms in which each drug is sold."""
        forms = defaultdict(set)
        for ingredients, form in set(self._rxnorm.values()):
            if form:
                forms[ingredients].add(form)
        return dict(forms)

    @cached_property
    def _rxnorm(self) -> dict[str, Entry]:
        return self._read("drug-codes", "rxcui")

    @cached_property
    def _ndc(self) -> dict[str, Entry]:
        return self._read("drug-ndc", "ndc")

    @cached_property
    def _atc(self) -> dict[str, Entry]:
        return self._read("drug-atc", "atc")

    @cached_property
    def _imported(self) -> dict[Code, Entry]:
        rows = read_table(self._release, RELEASE_COLUMNS[:4]) if self._release else ()
        return {
            (system, code): (ingredients, form) for _, (system, code, ingredients, form) in rows
        }

    def _read(self, table: str, column: str) -> dict[str, Entry]:
        rows = self._tables.rows(table, column, "ingredients", "form")
        return {code.lower(): (ingredients, form) for code, ingredients, form in rows}


def _ndc_product(code: str) -> str:
    """Labeler and product as 5-4. Ten digits without hyphens could be three different codes."""
    match = _NDC.fullmatch(code)
    return f"{match[1] or match[3]:0>5}-{match[2] or match[4]:0>4}" if match else ""
