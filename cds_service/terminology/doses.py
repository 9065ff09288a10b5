"""What one administration gave."""

from typing import NamedTuple

from cds_service.fhir.parts import Json
from cds_service.fhir.resources import read_concept, read_quantity
from cds_service.terminology.drugs import Drugs, Product
from cds_service.terminology.reader import Vocabulary, remembered
from cds_service.terminology.tables import Tables
from cds_service.terminology.values import plain_unit
from cds_service.terminology.words import Names


class DailyDrug(NamedTuple):
    name: str
    # Empty for a class, whose doses can be counted but not added up.
    unit: str


def daily_drugs(tables: Tables) -> dict[str, DailyDrug]:
    rows = tables.rows("daily-drugs", "concept", "name", "unit")
    return {concept: DailyDrug(name, unit) for concept, name, unit in rows}


class Doses:
    def __init__(self, vocabulary: Vocabulary, drugs: Drugs) -> None:
        tables = vocabulary.tables
        self._drugs = drugs
        self._daily = daily_drugs(tables)
        self._factors = {
            (row["unit"], plain_unit(written)): row.number("multiply_by")
            for row in tables.checked("dose-units", "unit", "written", "multiply_by")
            for written in row["written"].split("|")
        }
        self._not_given = Names(("yes", w) for (w,) in tables.rows("doses-not-given", "words"))
        self.amount = remembered(self._amount)
        self.concepts = remembered(self._concepts)
        self.is_withheld = remembered(self._is_withheld)

    def _concepts(self, product: Product) -> frozenset[str]:
        """Its ingredients and classes. Eye drops and creams have lost their class, and get none."""
        local = not product.classes and any(map(self._drugs.classes_of, product.ingredients))
        return frozenset() if local else product.ingredients | product.classes

    def _amount(self, concept: str, dose_json: Json) -> float | None:
        """In the drug's own unit. None for tablets, millilitres or rates: that would be a guess."""
        dose = read_quantity(dose_json)
        if dose is None or dose.value is None or dose.comparator:
            return None
        try:
            number = float(dose.value)
        except ValueError:
            return None
        if number == 0:
            return 0
        unit = self._daily[concept].unit if concept in self._daily else ""
        factors = (self._factors.get((unit, plain_unit(u or ""))) for u in (dose.code, dose.unit))
        factor = next(filter(None, factors), None)
        return number * factor if factor and 0 < number < 1e9 else None

    def _is_withheld(self, method_json: Json) -> bool:
        """Some systems complete every dose, and say only in its method that it was not given."""
        method = read_concept(method_json)
        return method is not None and any(map(self._not_given.find, method.names + method.codes))
