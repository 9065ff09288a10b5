"""All that the cards are written from."""

from collections.abc import Container

from msgspec import Struct

from cds_service.advice.bundles import BundleTable
from cds_service.advice.factors import Factors
from cds_service.advice.text import listed
from cds_service.features.moment import PARTS, Moment
from cds_service.models.result import RISING, Ranking, Result
from cds_service.models.spec import Model
from cds_service.terminology.drugs import Drugs, Product
from cds_service.terminology.tables import Tables

_WITH_DECIMAL = "albumin", "bmi", "crp"


class Prediction(Struct, frozen=True):
    model: Model
    result: Result | Ranking
    cautions: list[str]

    @property
    def level(self) -> str:
        """The band whose bundle it calls for."""
        band = self.result.band or "medium"
        return "medium" if band == "low" and self.result.above_threshold else band


class DrugRule(Struct, frozen=True):
    drug_class: str
    name: str
    triggers_card: bool
    # A draft may be removed only if the patient has had none of these classes.
    removable_if_new_to: frozenset[str]
    if_new: str
    if_regular: str


class Wording:
    """The tables that say what to advise, and in which words."""

    def __init__(self, tables: Tables, bundles: BundleTable, drugs: Drugs) -> None:
        self.bundles = bundles
        self.drugs = drugs
        columns = "class", "name", "triggers_card", "removable_if_new_to", "if_new", "if_regular"
        self.drug_rules = [
            DrugRule(
                row.one_of("class", drugs.classes),
                row["name"],
                row.yes("triggers_card"),
                row.some_of("removable_if_new_to", drugs.classes),
                row["if_new"],
                row["if_regular"],
            )
            for row in tables.checked("drug-advice", *columns)
        ]
        labels = tables.rows("input-labels", "input", "as_reason", "as_question")
        self._labels = {name: (reason, question) for name, reason, question in labels}

    def question(self, name: str) -> str:
        return self._labels[name][1] if name in self._labels else name.replace("_", " ")

    def reason(self, name: str, value: float = 0) -> str:
        template = self._labels[name][0] if name in self._labels else f"{self.question(name)} {{}}"
        value = value // 12 if name == "age_months" else value
        return template.replace("{}", f"{round(value, 1 if name in _WITH_DECIMAL else 0):g}")

    def rule_for(self, classes: Container[str]) -> DrugRule | None:
        return next((rule for rule in self.drug_rules if rule.drug_class in classes), None)

    def rules_of_parts(self, product: Product) -> dict[str, DrugRule | None]:
        return {name: self.rule_for(self.drugs.classes_of(name)) for name in product.ingredients}


class Situation(Struct, frozen=True):
    moment: Moment
    factors: Factors
    # The first leads.
    predictions: list[Prediction]
    # Why each of the other models gave no result.
    not_applied: dict[str, str]
    signing: bool
    wording: Wording

    @property
    def estimates(self) -> list[Result]:
        """Of the models that give a percentage."""
        return [p.result for p in self.predictions if isinstance(p.result, Result)]

    @property
    def highest(self) -> Prediction | None:
        """The first of those that call for the most."""
        return max(self.predictions, key=lambda p: RISING.index(p.level), default=None)

    @property
    def unseen(self) -> list[str]:
        """The grave factors that the leading model has no input for."""
        if not self.predictions:
            return []
        inputs = {*self.predictions[0].result.contributions}
        inputs |= {"dementia"} if "cognitive_impairment" in inputs else set()
        seen = {name for factor, name in self.factors.items() if factor in inputs}
        return [reason for reason in self.factors.leading_to("high_bundle") if reason not in seen]

    @property
    def unread(self) -> list[str]:
        gaps = self.moment.chart.gaps
        by_cause: dict[str, list[str]] = {}
        for name in filter(gaps.__contains__, PARTS):
            by_cause.setdefault(gaps[name], []).append(PARTS[name])
        return [f"{listed(parts)} ({cause})" for cause, parts in by_cause.items()]

    @property
    def denied(self) -> list[str]:
        """What the chart shows, and a clinician has answered with no."""
        inputs = self.moment.before_operation.used | self.moment.used
        measures = self.moment.rules.measures
        return [measures[name].name for name, given in inputs.items() if given.against]

    @property
    def risky_drugs(self) -> list[str]:
        """The deliriogenic drugs that the patient is on now."""
        return sorted(
            drug.product.identity
            for drug in self.moment.possible_drugs
            if drug.product.classes
            and (rule := self.wording.rule_for(drug.product.classes))
            and rule.triggers_card
            and self.moment.is_current(drug)
        )
