"""Each input as the page shows it."""

from dataclasses import dataclass

from cds_service.advice.questions import CANNOT_ASSESS, Question, value_of
from cds_service.advice.text import sentence
from cds_service.features.inputs import Input
from cds_service.store.answers import TAKEN_BACK
from cds_service.web.app.sheet import Sheet


@dataclass(slots=True)
class Row:
    name: str
    question: Question
    given: Input
    # The value in words; empty if it is unknown.
    value: str
    # The records that it rests on: each one's name, date and reference.
    sources: list[tuple[str, str, str]]
    remark: str
    # The answer as its control shows it, and in words.
    entered: str = ""
    answer: str = ""
    # Who gave it and when, or that it is not saved.
    state: str = ""
    warning: str = ""
    error: str = ""
    # What "Take back" sends; None if there is nothing to take back.
    take_back: str | None = None
    is_taken_back: bool = False


def row_of(name: str, sheet: Sheet) -> Row:
    question, snapshot = sheet.questions[name], sheet.snapshot
    given = sheet.assessment.moment.model_input(name)
    value = "" if given.value is None else question.show(given.value)
    sources = [
        (*snapshot.sources.get(source, ("", "")), source)
        for source in given.evidence
        if source in snapshot.sources or not source.startswith("Observation/answer-")
    ]
    row = Row(name, question, given, value, sources, sentence(_remark(given)))
    _add_answer(row, sheet)
    if name in sheet.errors:
        row.entered, row.error, row.take_back = sheet.typed[name], sheet.errors[name], ""
    return row


def _remark(given: Input) -> str:
    if given.value is None:
        least = f"; at least {given.at_least}" if given.at_least else ""
        return "" if given.declined else given.why + least
    return given.note if given.evidence else given.note or "nothing in the chart shows it"


def _add_answer(row: Row, sheet: Sheet) -> None:
    name, question = row.name, row.question
    unsaved = sheet.unsaved.get(name)
    if unsaved and unsaved.value == TAKEN_BACK:
        row.state, row.is_taken_back = "Taken back, not saved yet", True
    elif answer := sheet.current.get(name):
        value = value_of(question.measure, answer.value)
        row.answer = question.show(value)
        row.entered = CANNOT_ASSESS if value is None else question.number(value)
        if unsaved:
            row.state, row.take_back = "Your answer, not saved yet", ""
        else:
            when = sheet.session.service.assessor.calendar.show(answer.at)
            row.state = f"Answered by {answer.user_name}, {when}"
            row.take_back = f"{TAKEN_BACK} {answer.id}"
        charted = sheet.snapshot.charted[name].value
        if not sheet.is_used(answer):
            row.warning = f"“{row.answer}” is not used: the chart’s evidence is newer or firmer."
        elif charted is not None and question.show(charted) != row.answer:
            row.remark = f"The chart has: {question.show(charted)}"
    elif unsaved:
        row.warning, row.take_back = "Your answer cannot be tied to this operation.", ""
