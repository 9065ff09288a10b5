"""What the leading model would say of a patient who differs in one input."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from cds_service.advice.questions import Question
from cds_service.advice.verdict import Verdict
from cds_service.features.inputs import Input
from cds_service.features.registry import FEATURES
from cds_service.models.result import Ranking, Result
from cds_service.terminology.tables import Tables


class Outcome(NamedTuple):
    label: str
    estimate: str
    caution: str


class WhatIfs:
    def __init__(self, tables: Tables, questions: Mapping[str, Question]) -> None:
        self._rows = []
        for row in tables.checked("what-ifs", "input", "times", "label", "caution"):
            if not 0 <= (times := row.number("times")) <= 10:
                raise row.error("times must be from 0 to 10")
            question = questions[row.one_of("input", FEATURES)]
            self._rows.append((question, times, row["label"], row["caution"]))

    def of(
        self, verdict: Verdict, score: Callable[[dict[str, Input]], Result | Ranking]
    ) -> Iterator[Outcome]:
        if verdict.result is None:
            return
        situation = verdict.situation
        lead, *others = situation.predictions
        inputs = {v.name: situation.moment.model_input(v.name) for v in lead.model.inputs}
        for question, times, label, caution in self._rows:
            given = inputs.get(question.input)
            # What has been done can no longer be otherwise.
            if given and given.value and not _has_begun(verdict):
                value = max(round(given.value * times), question.measure.lowest)
                changed = replace(lead, result=score(inputs | {question.input: Input(value)}))
                then = Verdict.of(replace(situation, predictions=[changed, *others]))
                yield Outcome(label.replace("{}", question.show(value)), then.estimate, caution)


def _has_begun(verdict: Verdict) -> bool:
    operation = verdict.situation.moment.operation
    return operation is not None and operation.begun
