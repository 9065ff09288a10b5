"""The clinician actions that suggest delirium: words in notes, tests, and drugs."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from cds_service.fhir.datatypes import Concept
from cds_service.fhir.resources import read_concept
from cds_service.terminology.observations import Observations
from cds_service.terminology.reader import Vocabulary, remembered
from cds_service.terminology.site import IGNORE
from cds_service.terminology.tables import Tables

_SHIPPED = Tables()


class Action(NamedTuple):
    # Of the model's input.
    name: str
    concept: str
    label: str
    # keyword, order or drug
    kind: str
    # The measures whose results show that a test was ordered.
    results: frozenset[str]
    # The ingredients of a class that do not count: those given for nausea, say.
    unless: frozenset[str]
    # "paper" if the paper names it; "project" if it completes the paper's list.
    source: str


@cache
def action_inputs(tables: Tables = _SHIPPED) -> Mapping[str, Action]:
    rows = tables.checked("actions", "concept", "name", "kind", "results", "unless", "source")
    actions = (
        Action(
            f"actions.{row['concept']}",
            row["concept"],
            row["name"],
            row.one_of("kind", ("keyword", "order", "drug")),
            frozenset(row["results"].split()),
            frozenset(row["unless"].split()),
            row["source"],
        )
        for row in rows
    )
    return {action.name: action for action in actions}


def tests_in(tables: Tables) -> list[Action]:
    return [action for action in action_inputs(tables).values() if action.kind == "order"]


class WorkUp:
    """Which of the tests an order, a procedure or a result is."""

    def __init__(self, vocabulary: Vocabulary, observations: Observations) -> None:
        self._vocabulary, self._observations = vocabulary, observations
        self._tests = tests_in(vocabulary.tables)
        self._codes = vocabulary.codes("action-codes")
        self._names = vocabulary.names("action-names")
        self.tests = remembered(self._of_concept)

    def of_result(self, code_json: bytes) -> frozenset[str]:
        concept = read_concept(code_json)
        return self.tests(concept) if concept else frozenset()

    def _of_concept(self, concept: Concept) -> frozenset[str]:
        codes = self._vocabulary.systems.codes(concept)
        if IGNORE in (own := self._vocabulary.site.concepts(codes)):
            return frozenset()
        found = own.union(*(self._codes.get(code, ()) for code in codes))
        if meaning := self._observations.meaning_of(concept):
            found.add(meaning.measure.concept)
        coded = {t.concept for t in self._tests if t.concept in found or t.results & found}
        return frozenset(coded or (name for t in concept.names for name in self._names.find(t)))
