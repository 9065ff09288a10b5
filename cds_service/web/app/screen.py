"""All that the one screen shows."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from cds_service.advice.interview import Interview
from cds_service.advice.present import CAUSES
from cds_service.advice.risk import DENIED
from cds_service.advice.scores import ONLY_RANKS, other_results, rank_of, thresholds_passed
from cds_service.advice.text import listed, percent, sentence
from cds_service.advice.verdict import Verdict
from cds_service.advice.what_if import Outcome
from cds_service.features.registry import FEATURES
from cds_service.models import population
from cds_service.models.result import BAND_EDGES, BANDS, DECISION, UNDETERMINED, Ranking
from cds_service.models.spec import Model
from cds_service.sources.smart import allows
from cds_service.web.app.rows import Row, row_of
from cds_service.web.app.sheet import Sheet
from cds_service.web.app.snapshot import day_of

_EDGES = [0, *(round(100 * edge) for edge in BAND_EDGES), 100]
# Each band's name, and its ends in per cent.
SCALE = [(sentence(b.replace("-", " ")), *_EDGES[n : n + 2]) for n, b in enumerate(BANDS)]
_LINE = percent(DECISION)
# A smaller share would be a bar too thin to see.
_VISIBLE = 0.02
_ORDER = re.compile(r"(.*?\.) \((.*)\)", re.S)


class Bar(NamedTuple):
    row: Row
    raises: bool
    # Of the longest, in per cent.
    length: int


class Order(NamedTuple):
    name: str
    text: str
    source: str


class Screen:
    causes = CAUSES

    def __init__(self, sheet: Sheet, interview: Interview, shown: Sequence[str] = ()) -> None:
        """`shown` are the questions that the page holds now, in their order."""
        self.sheet, self._interview, self._shown = sheet, interview, shown
        self.situation = sheet.assessment.situation
        self.moment = self.situation.moment
        self.verdict = Verdict.of(self.situation, sheet.assessment.cards)
        self.lead = next(iter(self.situation.predictions), None)
        self.calendar = self.moment.rules.calendar

    def of(self, sheet: Sheet) -> "Screen":
        return Screen(sheet, self._interview, self._shown)

    @cached_property
    def _used(self) -> set[str]:
        """The models' inputs, with a CRP that would bring in another variant."""
        used = {variable.name for p in self.situation.predictions for variable in p.model.inputs}
        # The years follow from the months.
        return used - {"age_years"} if "age_months" in used else used

    @cached_property
    def rows(self) -> dict[str, Row]:
        """The model's inputs, those that shape the plan, and any other that has an answer."""
        sheet = self.sheet
        used = self._used
        touched = {*sheet.current, *sheet.typed}
        names = {q.label: name for name, q in sheet.questions.items() if q.always or name in used}
        return {
            name: row_of(name, sheet)
            for name, question in sheet.questions.items()
            if name in used
            or name in touched
            or (
                names.get(question.label) == name
                and (self.moment.operation or not FEATURES[name].per_operation)
            )
        }

    @property
    def groups(self) -> list[tuple[str, list[Row]]]:
        if self.lead is None:
            return [("Risk factors", list(self.rows.values()))]
        used, whose = self._used, "models’" if self.situation.predictions[1:] else "model’s"
        return [
            (f"The {whose} inputs", [row for name, row in self.rows.items() if name in used]),
            ("Also used for the plan", [r for name, r in self.rows.items() if name not in used]),
        ]

    @cached_property
    def to_ask(self) -> list[str]:
        """The leading model's questions, then the others'."""
        return [*dict.fromkeys(name for p in self.situation.predictions for name in p.result.ask)]

    @cached_property
    def asked(self) -> list[str]:
        """The most useful first. One that has been answered keeps its place on the page."""
        touched = {*self.sheet.current, *self.sheet.typed}
        kept = {place: name for place, name in enumerate(self._shown) if name in touched}
        names = [name for name in self.to_ask if name not in kept.values()]
        for place, name in kept.items():
            names.insert(place, name)
        return names

    @property
    def is_open(self) -> bool:
        """Whether answers can still change what is shown or advised."""
        if self.ranking:
            return bool(self.to_ask)
        estimates = self.situation.estimates if self.verdict.result else []
        return any(result.figure is None for result in estimates)

    @property
    def is_settled(self) -> bool:
        """Whether the leading model's result is surely on one side of the line."""
        result = self.verdict.result
        if result is None or result.band == UNDETERMINED:
            return False
        return result.range[0] >= DECISION or not self.situation.unread

    @property
    def ranking(self) -> Ranking | None:
        return self.lead.result if self.lead and isinstance(self.lead.result, Ranking) else None

    @property
    def model(self) -> Model | None:
        """The leading one, if its result is shown."""
        return self.lead.model if self.lead and (self.verdict.result or self.ranking) else None

    @property
    def others(self) -> list[str]:
        """What the models that do not lead say, where the card shows the lead's result."""
        return other_results(self.situation) if self.model else []

    @cached_property
    def status(self) -> str:
        verdict, result = self.verdict, self.verdict.result
        if verdict.is_delirious:
            return "No risk is predicted for a patient who may be delirious already."
        if ranking := self.ranking:
            return f"No percentage is given: {ONLY_RANKS}. The patient ranks {rank_of(ranking)}."
        if result is None:
            if verdict.grave and self.lead:
                return f"No percentage is given: it would understate the risk with {self._grave}."
            whys = "; ".join(dict.fromkeys(self.situation.not_applied.values()))
            whys = whys or ("the model gives none" if self.lead else "no model is active")
            return f"No percentage is given: {whys}. That does not mean that there is no risk."
        if other := verdict.outranked:
            return f"The plan follows the {other.model.name} model, which gives the higher risk."
        if result.band == UNDETERMINED:
            mend = "Each answer narrows it." if result.ask else "The rest cannot be assessed."
            steps = "" if verdict.grave else ", where prevention steps up"
            return f"Not settled: the range spans {_LINE}{steps}. {mend}"
        if not self.is_settled:
            return "Not settled: part of the chart could not be read."
        side = f"{'at or above' if result.range[0] >= DECISION else 'below'} {_LINE}"
        if not result.ask:
            return f"Settled: the risk is {side}, and no question is left."
        return (
            f"Settled: the whole range is {side}. The remaining questions can narrow it, "
            f"but should no longer move the result across {_LINE}."
        )

    @cached_property
    def warnings(self) -> list[str]:
        found, verdict = [], self.verdict
        if unread := self.situation.unread:
            found.append(
                f"Could not be read: {'; '.join(unread)}. The risk may be higher than shown."
            )
        if verdict.result and verdict.unseen:
            found.append(
                f"The model does not allow for {listed(verdict.unseen)}, so the true risk is "
                "likely to be higher. The plan is for high risk whatever the answers."
            )
        if verdict.result and verdict.result.divided:
            found.append("One unknown input weighs so much that no single figure can be given.")
        found += thresholds_passed(self.situation) if verdict.result else []
        return found + (self.lead.cautions if self.lead and self.model else [])

    @property
    def bars(self) -> list[Bar]:
        """Known inputs only: an unknown one's share is that of a default."""
        if (result := self.verdict.result or self.ranking) is None:
            return []
        shares = [
            (share, row)
            for name, share in result.contributions.items()
            if abs(share) >= _VISIBLE
            and (row := self.rows.get(name) or row_of(name, self.sheet)).value
        ]
        longest = max([0.5, *(abs(share) for share, _ in shares)])
        shares.sort(key=lambda pair: -pair[0])
        return [Bar(row, share > 0, math.ceil(100 * abs(share) / longest)) for share, row in shares]

    @property
    def factors(self) -> list[str]:
        effects = "at_risk", "card_for_operation", "high_bundle", "named_beside_model"
        return self.situation.factors.leading_to(*effects)

    @property
    def what_ifs(self) -> list[Outcome]:
        if self.lead is None:
            return []
        model = self.sheet.session.service.assessor.models[self.lead.result.id]
        circumstances = population.circumstances(self.moment)
        return list(
            self._interview.what_ifs.of(self.verdict, lambda it: model.score(it, circumstances))
        )

    @cached_property
    def orders(self) -> list[Order]:
        """The card's, taken apart into instructions and guideline."""
        found = []
        for suggestion in self.verdict.card.suggestions if self.verdict.card else ():
            text = suggestion.actions[0].description.removeprefix(f"{suggestion.label}: ")
            parts = match.groups() if (match := _ORDER.fullmatch(text)) else (text, "")
            found.append(Order(suggestion.label, sentence(parts[0]), parts[1]))
        return found

    @cached_property
    def already_ordered(self) -> list[str]:
        bundles, factors = self.situation.wording.bundles, self.situation.factors
        return bundles.bundle((*BANDS, UNDETERMINED), factors, self.moment).already_ordered

    @cached_property
    def operation(self) -> str:
        if (operation := self.moment.operation) is None:
            return ""
        name = operation.records[0].name[:200] or (operation.kind and operation.kind.name)
        drafts = self.moment.chart.signed_services
        facts = [sentence(name or "operation")]
        if math.isfinite(operation.start):
            verb = "begun" if operation.begun else "planned for"
            facts.append(f"{verb} {day_of(self.calendar, operation.start)}")
        if all(any(record is draft for draft in drafts) for record in operation.records):
            facts.append("order not yet signed")
        return ", ".join(facts)

    @property
    def details(self) -> list[str]:
        """What tells this patient from another."""
        chart, person = self.moment.chart, self.sheet.snapshot.person
        born = self.sheet.snapshot.born
        age = self.moment["age_years"].value
        facts = [
            "" if age is None else f"{age:g} years",
            chart.sex or "",
            born and f"born {born}",
            f"MRN {person.number}" if person.number else f"id {chart.patient}",
        ]
        return list(filter(None, facts))

    @property
    def can_write(self) -> bool:
        session = self.sheet.session
        return session.app.write and allows(session.access.scope, "Observation", "c")

    @cached_property
    def note(self) -> str:
        """For the chart. It has no date of its own: the chart gives it one."""
        verdict, rows = self.verdict, self.rows.values()

        def line(heading: str, items: Sequence[str]) -> str:
            return f"{heading}: {'; '.join(items)}." if items else ""

        def value(row: Row) -> str:
            return f"{row.question.label} {row.value.replace('Yes', 'yes').replace('No', 'no')}"

        answered = [row for row in rows if row.answer and row.value and not row.warning]
        unknown = [row for row in self.groups[0][1] if self.lead and not row.value]
        model = self.model
        lines = [
            f"{verdict.headline}.",
            *self.warnings,
            "" if verdict.result else self.status,
            line("Other models", self.others),
            line("Operation", [self.operation] if self.operation else []),
            line("Risk factors", self.factors),
            line("Answered", [value(row) for row in answered]),
            line(DENIED, self.situation.denied),
            line("Not known", [row.question.label for row in unknown]),
            line("Drugs to review", self.situation.risky_drugs),
            line("Suggested plan", [order.name for order in self.orders]),
            line("Already ordered", self.already_ordered),
            f"Estimated with the {model.name} model ({model.version})." if model else "",
        ]
        return "\n".join(filter(None, lines))

    @property
    def _grave(self) -> str:
        return listed(self.verdict.grave)
