"""One user's look at one day's list."""

import time
from contextlib import AbstractContextManager
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection

from cds_service.config import Census
from cds_service.fhir.dates import DAY, NEVER, day_of, morning_on
from cds_service.hooks.service import Service
from cds_service.store import lists
from cds_service.store.census import Entry, Ward
from cds_service.store.engines import transaction
from cds_service.store.lists import Heading, Selection
from cds_service.store.rounds import Tick, ticks_of
from cds_service.store.runs import standing_of
from cds_service.web.worklist.access import Session

TREND_DAYS = 5
_OFFERED_DAYS = 7


class Past(NamedTuple):
    day: date
    has_list: bool
    entry: Entry | None


class Row(NamedTuple):
    entry: Entry
    ticks: list[Tick]
    # The oldest first.
    trend: list[Past]


class Page(NamedTuple):
    selection: Selection
    rows: list[Row]
    total: int = 0
    number: int = 0
    skipped: int = 0


class Board:
    def __init__(self, service: Service, session: Session, day: date | None) -> None:
        self._service, self._owner = service, session.user.owner
        self.user, self.calendar, self.now = session.user, service.assessor.calendar, time.time()
        self.settings = session.client.census or Census()
        self.standing = standing_of(
            service.keeper.database, self._owner, self.calendar, self.settings.due_minutes, self.now
        )
        self.run = newest = self.standing.list
        self._lists: dict[date, Heading] = {}
        self.days: list[date] = []
        if newest:
            with self._reading() as connection:
                since = newest.at - (_OFFERED_DAYS + TREND_DAYS + 1) * DAY
                found = lists.lists_since(connection, self._owner, since)
                self._lists = {day_of(one.at, self.calendar): one for one in reversed(found)}
                self.days = sorted(self._lists, reverse=True)[:_OFFERED_DAYS]
                if day in self.days[1:]:
                    self.run = lists.read_run(connection, self._lists[day].id)
        self.is_newest = self.run is newest
        self.day = day_of(self.run.at if self.run else self.now, self.calendar)

    @property
    def wards(self) -> list[Ward]:
        return self.run.summary.wards if self.run else []

    @cached_property
    def hospitals(self) -> list[str]:
        return list(dict.fromkeys(ward.hospital for ward in self.wards))

    def is_withdrawn(self, model: str) -> bool:
        return model not in ("", self._service.daily.model)

    def page(self, selection: Selection, number: int, most: int, trend: bool) -> Page:
        if self.run is None:
            return Page(Selection(), [])
        selection = self._possible(selection)
        days = [self.day - timedelta(days=n) for n in range(TREND_DAYS, 0, -1) if trend]
        with self._reading() as connection:
            total = lists.count_of(connection, self.run.id, selection)
            number = min(number, max(total - 1, 0) // most)
            found = lists.ranked(connection, self.run.id, selection, number * most, most)
            patients = [entry.patient for entry in found]
            earlier = {
                day: lists.entries_of(connection, self._lists[day].id, patients)
                for day in days
                if day in self._lists
            }

        def past(day: date, patient: str) -> Past:
            entry = earlier.get(day, {}).get(patient)
            return Past(day, day in earlier, entry and self._shown(entry, self._lists[day].model))

        ticks = self.ticks()
        rows = [
            Row(
                self._shown(entry, self.run.model),
                ticks.get(entry.patient, []),
                [past(day, entry.patient) for day in days],
            )
            for entry in found
        ]
        return Page(selection, rows, total, number, number * most)

    def entry_of(self, patient: str) -> Entry | None:
        with self._reading() as connection:
            return self.run and lists.entries_of(connection, self.run.id, [patient]).get(patient)

    def ticks(self) -> dict[str, list[Tick]]:
        """The newest list has today's, even if it is old: it is the one that today's round uses."""
        zone = self.calendar.zone
        day = day_of(self.now, self.calendar) if self.is_newest else self.day
        until = NEVER if self.is_newest else morning_on(day + timedelta(days=1), zone)
        with self._reading() as connection:
            return ticks_of(connection, self._owner, morning_on(day, zone), until)

    def _possible(self, selection: Selection) -> Selection:
        """A ward that the page remembers may have no patient today."""
        if selection.hospital not in self.hospitals or len(self.hospitals) == 1:
            selection = selection._replace(hospital=None)
        names = [ward.name for ward in self.wards_of(selection)]
        return selection if selection.ward in names else selection._replace(ward=None)

    def wards_of(self, selection: Selection) -> list[Ward]:
        """With several hospitals, none until one is chosen."""
        is_one = len(self.hospitals) == 1
        return [ward for ward in self.wards if is_one or ward.hospital == selection.hospital]

    def _shown(self, entry: Entry, model: str) -> Entry:
        return replace(entry, daily=None) if self.is_withdrawn(model) else entry

    def _reading(self) -> AbstractContextManager[Connection]:
        # Not through the service's own connections: a long read there makes the hooks do without.
        return transaction(self._service.keeper.database.engine, writing=False)
