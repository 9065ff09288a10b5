"""Saves answers, writes them back if asked, and says what came of it."""

from typing import NamedTuple

from cds_service.advice.text import listed
from cds_service.store.answers import add_answers, writes_of
from cds_service.store.sessions import turn
from cds_service.web.app.screen import Screen
from cds_service.web.app.session import digest_of
from cds_service.web.app.sheet import Sheet
from cds_service.web.app.snapshot import take_snapshot
from cds_service.web.app.write_back import WriteBack
from cds_service.web.pages import Problem
from cds_service.web.signin import patience_of

_KEPT = "Your answers are saved here, and cards use them."


class Message(NamedTuple):
    # good, warn or bad.
    tone: str
    text: str


def save(sheet: Sheet, is_writing: bool) -> list[Message]:
    database, key = sheet.session.service.keeper.database, sheet.session.access.key
    changed = bool(sheet.unsaved)
    if changed:
        add_answers(database, key, list(sheet.unsaved.values()))
        sheet.mark_saved()
    said = []
    if changed:
        said.append(Message("good", "Saved. The next card will use these answers."))
    elif not (is_writing or sheet.errors):
        said.append(Message("good", "There was nothing new to save."))
    if sheet.errors:
        labels = listed(sheet.questions[name].label for name in sheet.errors)
        said.append(Message("bad", f"Not saved: {labels}. See the message beside the field."))
    if changed and not is_writing and writes_of(database, key):
        said.append(Message("warn", "What was written to the chart earlier is now out of date."))
    return said


def write_back(shown: Screen) -> tuple[Screen, Message]:
    """What is written is dated now, so it must hold of the chart as it is now."""
    sheet = shown.sheet
    if sheet.errors:
        return shown, Message("bad", "Not written: the result would leave the marked value out.")
    try:
        snapshot = take_snapshot(sheet.session, sheet.saved)
    except Problem as problem:
        return shown, Message("bad", f"Not written. {problem.title}. {problem.advice} {_KEPT}")
    screen = shown.of(Sheet(sheet.session, snapshot, sheet.questions, sheet.saved, sheet.typed))
    if screen.note != shown.note:
        changed = "Not written: the chart has changed, and the result with it. Check it first."
        return screen, Message("warn", changed)
    return screen, _write(screen)


def _write(screen: Screen) -> Message:
    service, key = screen.sheet.session.service, screen.sheet.session.access.key
    name = f"writing {digest_of(key)}"
    with turn(service.keeper.database, name, 2 * patience_of(service)) as free:
        if not free:
            return Message("warn", "This chart is being written to just now. Try again shortly.")
        (writer := WriteBack(screen)).run()
    if writer.failures:
        failed = "; ".join(f"{listed(what)} ({why})" for why, what in writer.failures.items())
        return Message("bad", f"Not written to the chart: {failed}. {_KEPT} You can try again.")
    return Message("good", "Written to the chart." if writer.done else "The chart is up to date.")
