"""A patient's saved answers, with those that the user has given since laid over them."""

import math
import time
from collections.abc import Mapping
from functools import cached_property

import msgspec

from cds_service.advice.questions import Impossible, Question
from cds_service.answered import assess_answered
from cds_service.assess import Assessment
from cds_service.features.registry import FEATURES
from cds_service.features.stated import is_for_operation
from cds_service.fhir.dates import DAY, HOUR
from cds_service.store.answers import TAKEN_BACK, Answer, standing
from cds_service.web.app.session import Session, digest_of
from cds_service.web.app.snapshot import Snapshot


class Sheet:
    """`typed` holds, by input, what was entered, or TAKEN_BACK and the id of a saved answer."""

    def __init__(
        self,
        session: Session,
        snapshot: Snapshot,
        questions: Mapping[str, Question],
        saved: list[Answer],
        typed: Mapping[str, str],
    ) -> None:
        self.session, self.snapshot = session, snapshot
        self.questions, self.saved = questions, saved
        self.unsaved: dict[str, Answer] = {}
        self.errors: dict[str, str] = {}
        self._records = snapshot.records()
        for name, text in typed.items():
            try:
                if answer := self._answer(questions[name], text):
                    self.unsaved[name] = answer
            except Impossible as error:
                self.errors[name] = str(error)
        self.typed = {n: text for n, text in typed.items() if n in self.unsaved or n in self.errors}
        self.history = [*saved, *self.unsaved.values()]
        self.assessment = self._assess(self.history)

    def mark_saved(self) -> None:
        self.saved, self.unsaved = self.history, {}
        self.typed = {name: self.typed[name] for name in self.errors}

    @cached_property
    def current(self) -> dict[str, Answer]:
        """By input, the newest answer that has not lapsed. The chart may still outweigh it."""
        found, now = {}, self.assessment.moment
        for answer in standing(self.history):
            name, feature = answer.input, FEATURES[answer.input]
            moment = now if feature.live else now.before_operation
            if any(
                reading.source == answer.source
                and (not feature.per_operation or is_for_operation(moment, reading))
                for reading in moment.readings(name, within=moment.window(name))
            ):
                found[name] = answer
        return found

    def is_used(self, answer: Answer) -> bool:
        return answer.source in self.assessment.moment.model_input(answer.input).evidence

    def _assess(self, history: list[Answer]) -> Assessment:
        return assess_answered(self.session.service.assessor, self._records, history)

    @cached_property
    def _as_saved(self) -> Assessment:
        return self._assess(self.saved)

    def _answer(self, question: Question, text: str) -> Answer | None:
        """None if it changes nothing, so that sending it twice adds nothing."""
        name, snapshot, access = question.input, self.snapshot, self.session.access
        about = "", "", ""
        if FEATURES[name].per_operation:
            if not snapshot.operation:
                raise Impossible("There is no operation that this could be about.")
            about = snapshot.operation, snapshot.manner, snapshot.focus
        earlier = [answer for answer in self.saved if answer.input == name]
        open_to_change = [answer for answer in standing(earlier) if answer.operation == about[0]]
        now = time.time()
        if text.startswith(TAKEN_BACK):
            value, replaces = TAKEN_BACK, text.removeprefix(TAKEN_BACK).strip()
            if all(answer.id != replaces for answer in open_to_change):
                return None
        else:
            value, replaces = question.read(text), ""
            if open_to_change:
                last = open_to_change[-1]
                if last.value == value and last.source in self._as_saved.features[name].evidence:
                    return None
                replaces = last.id if _corrects(last, access.user, now) else ""
        at = max(math.ceil(now), earlier[-1].at + 1 if earlier else 0)
        # Two requests at once give the same id, and so one row.
        digest = digest_of(access.key, name, value, about, [a.id for a in earlier], now // DAY)
        who = access.user, access.user_name
        seen = msgspec.json.encode(snapshot.charted[name], order="sorted").decode()
        return Answer(f"answer-{digest}", at, *who, name, value, *about, replaces, seen)


def _corrects(last: Answer, user: str, now: float) -> bool:
    """Otherwise a new answer is a new finding, and the last was true in its time."""
    if last.input == "delirium_now" and last.value == "1":
        # Delirium comes and goes, so a lucid spell does not show that it was a mistake.
        return last.user_id == user and now - last.at < HOUR
    return now - last.at < DAY
