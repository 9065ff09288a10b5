"""The controls that answer one question."""

from functools import lru_cache
from typing import NamedTuple

from flask import render_template
from markupsafe import Markup

from cds_service.advice.questions import Question
from cds_service.web.app.rows import Row


class _Control(NamedTuple):
    question: Question
    entered: str
    error: str
    warning: str
    take_back: str | None
    is_taken_back: bool


def control(row: Row) -> Markup:
    return _drawn(
        _Control(
            row.question, row.entered, row.error, row.warning, row.take_back, row.is_taken_back
        )
    )


# Few states recur for all patients, and drawing them is much of what an answer costs.
@lru_cache(maxsize=512)
def _drawn(state: _Control) -> Markup:
    return Markup(render_template("app/control.html", row=state))
