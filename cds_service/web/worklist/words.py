"""What the page, its print and its CSV say."""

from collections.abc import Iterator
from datetime import date, datetime
from functools import cached_property
from typing import NamedTuple

from cds_service.advice.text import percent, sentence
from cds_service.store.census import GROUPS, Entry, counts_of, is_aged
from cds_service.store.lists import Selection
from cds_service.web.worklist.board import Board, Page, Past

# One character for each group, so that colour is never the only sign.
MARKS = {"not-assessed": "?", "delirium": "D", "high": "H", "unread": "!", "raised": "R"}
MARKS |= dict.fromkeys(["below", "ranked", "other"], "–")
_MOST_DETAILS = 20


class Notice(NamedTuple):
    tone: str
    title: str
    text: str
    # For the IT team.
    details: list[str]


class Words:
    groups, marks = GROUPS, MARKS
    sentence = staticmethod(sentence)

    def __init__(self, board: Board) -> None:
        self._board = board

    def day(self, day: date) -> str:
        return f"{day:%a} {day.day} {day:%b}"

    def when(self, instant: float) -> str:
        local = datetime.fromtimestamp(instant, self._board.calendar.zone)
        return f"{self.day(local.date())}, {local:%H:%M}"

    def clock(self, instant: float) -> str:
        return self.when(instant).rpartition(" ")[2]

    @cached_property
    def as_of(self) -> str:
        calendar, run = self._board.calendar, self._board.run
        return f"{calendar.day(run.at):%A} {calendar.show(run.at)}" if run else ""

    def counts(self, chosen: Selection) -> str:
        wards = self._board.wards
        return counts_of(
            [
                w
                for w in wards
                if chosen.hospital in (None, w.hospital) and chosen.ward in (None, w.name)
            ]
        )

    def unplaced(self, chosen: Selection) -> int:
        """How many more may belong to the chosen ward or hospital."""
        return sum(
            ward.patients
            for ward in self._board.wards
            if (chosen.hospital and not ward.hospital)
            or (chosen.ward and not ward.name and chosen.hospital in (None, ward.hospital))
        )

    def risk(self, entry: Entry) -> str:
        return entry.daily.words if entry.daily else ""

    def screened(self, instant: float) -> str:
        """Midnight is how a date without a time is kept."""
        return self.when(instant).removesuffix(", 00:00")

    def screen(self, entry: Entry) -> str:
        if entry.screened is not None:
            return f"{sentence(entry.screen)}, {self.screened(entry.screened)}"
        return "None in this stay" if entry.screen == "none" else "Not known"

    def mark(self, past: Past) -> str:
        entry = past.entry
        if entry is None:
            return "·"
        if entry.group != "delirium" and entry.daily and entry.daily.probability is not None:
            return percent(entry.daily.probability).removesuffix("%")
        return MARKS[entry.group]

    def has_figures(self, page: Page) -> bool:
        return any(self.mark(past).isdigit() for row in page.rows for past in row.trend)

    def past(self, past: Past) -> str:
        said = "not on the list" if past.has_list else "no list"
        if past.entry:
            said = ", ".join(
                filter(None, [GROUPS[past.entry.group].lower(), self.risk(past.entry)])
            )
        return f"{self.day(past.day)}: {said}"

    def trend(self, trend: list[Past]) -> str:
        return "; ".join(map(self.past, trend))

    def notices(self) -> Iterator[Notice]:
        board, run = self._board, self._board.run
        if board.is_newest:
            yield from self._on_standing()
        else:
            yield Notice("warn", "This is an earlier list.", "Do not use it for today's round.", [])
        if run is None:
            return
        damage = [f"{what} ({count:,})" for what, count in run.summary.damage.items()]
        if len(damage) > _MOST_DETAILS:
            damage[_MOST_DETAILS:] = [f"and {len(damage) - _MOST_DETAILS} more"]
        if run.summary.partial:
            text = "Not all admissions could be found or read. Compare it with the ward's own list."
            yield Notice("bad", "Patients may be missing from this list.", text, damage)
        elif damage:
            text = (
                "A row may lack a screen, diagnosis or drug without saying so. Tell your IT team."
            )
            yield Notice("warn", "Some of the data could not be used.", text, damage)
        if run.summary.exported and is_aged(run.summary.exported, run.at):
            title = f"The data were exported on {self.when(run.summary.exported)}."
            yield Notice("warn", title, "The admissions and screens since are missing.", [])
        if run.summary.unscored:
            title = f"The daily model was not used, as {run.summary.unscored}."
            yield Notice("warn", title, "The order is by the rules, with no percentage.", [])
        if board.is_withdrawn(run.model):
            title = "This list was ranked by a model or threshold that is no longer in use."
            yield Notice("warn", title, "Its figures are hidden. Do not rely on its order.", [])
        if notes := run.summary.notes:
            text = "Their charts show no sign of a stay now."
            yield Notice("", " ".join(notes), text, [])

    def _on_standing(self) -> Iterator[Notice]:
        standing = self._board.standing
        attempt, details, cause = standing.attempt, [], ""
        if attempt:
            ended = "failed" if standing.has_failed else "has not finished"
            cause = f"The run that began on {self.when(attempt.began)} {ended}. "
            details = [attempt.summary.error] if attempt.summary.error else []
        if standing.is_current:
            if standing.has_failed:
                yield Notice("warn", "This list could not be renewed.", cause.strip(), details)
            return
        is_wrong = standing.is_missing or standing.has_failed
        title = "Today's list is missing." if is_wrong else "Today's list is not ready yet."
        old = ""
        if standing.list:
            old = f"This is an old list, of {self.when(standing.list.at)}: "
            old += "it lacks the admissions, discharges and screens since. "
        then = "Tell your IT team." if is_wrong else "Refresh in a few minutes."
        yield Notice("bad" if is_wrong else "warn", title, old + cause + then, details)
