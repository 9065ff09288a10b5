"""The charts of those in hospital, from a FHIR server's searches."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TypeVar
from urllib.parse import quote

from cds_service.assess import Assessor
from cds_service.batch.heads import line_of
from cds_service.batch.results import Account, Failed
from cds_service.batch.shared import OnDemand
from cds_service.batch.workers import in_order
from cds_service.chart.admissions import unconfirmed
from cds_service.chart.records import Records
from cds_service.chart.stays import inpatient, stay_of
from cds_service.errors import BadInput
from cds_service.features.daily import search_codes
from cds_service.fhir.dates import DAY, iso
from cds_service.fhir.decode import Page
from cds_service.fhir.resources import (
    CHART_TYPES,
    Encounter,
    Location,
    MedicationAdministration,
    Observation,
    Patient,
    Record,
)
from cds_service.sources.downloads import Channel
from cds_service.sources.ehr import FHIR_ID, NoPatient, WrongPatient, gather
from cds_service.sources.fetch import FOR_HOOKS, Fetcher, Limits
from cds_service.sources.patience import OutOfTime
from cds_service.sources.queries import Query, chart_queries
from cds_service.sources.search import Search
from cds_service.sources.server import Server, Unreadable

T = TypeVar("T")

# Gentler than a hook call, since several charts are read at once and for a long time.
_LIMITS = Limits(4, 4, 5000, (*FOR_HOOKS.drugs, MedicationAdministration))
_CHART_SECONDS = 600
_ROLL_SECONDS = 1800
# The server may read a date without a time in another zone than we do.
_MARGIN = 2 * DAY
_UNDER_WAY = "arrived,triaged,in-progress,onleave"


class _Everybody(Query):
    def plain(self, patient: str) -> str:
        return f"{self.type}?{self.filters}"


@dataclass
class Searches:
    channel: Channel
    assessor: Assessor
    account: Account

    def candidates(self, at: float) -> list[str]:
        """The ids of all who may be in hospital. An Encounter may lack its period or its status."""
        classes = self.assessor.config.inpatient_classes
        wanted = ",".join(quote(name, safe="") for name in classes)
        dates = f"date=ge{iso(at - _MARGIN)}&date=le{iso(at + _MARGIN)}"
        found, unsure = set[str](), set[str]()
        for name, terms in (("date", dates), ("status", f"status={_UNDER_WAY}")):
            query = _Everybody(Encounter, f"class={wanted}&{terms}")
            search = self._renewing(partial(_search, query), _ROLL_SECONDS)
            if search.failure and not search.pages:
                server = self.channel.remote.server
                raise BadInput(f"{server}: cannot search Encounters by {name}: {search.failure}")
            if why := search.gap or (search.damaged and "an entry is malformed"):
                self._may_miss(f"the search for Encounters by {name}: {why}")
            for page in search.pages:
                for encounter in inpatient(page.of(Encounter), classes):
                    stay = stay_of(encounter, self.assessor.calendar)
                    if stay.under_way or stay.end >= at - _MARGIN:
                        found.add(encounter.owner)
                more = unconfirmed(page.of(Encounter), classes, self.assessor.calendar.zone, at)
                unsure.update(encounter.owner for encounter in more)
        ids = sorted(filter(FHIR_ID.fullmatch, found))
        if len(ids) < len(found):
            self._may_miss("the search for Encounters: one names no patient")
        # Last, in case time runs out.
        return ids + sorted(filter(FHIR_ID.fullmatch, unsure - found))

    def charts(
        self, ids: list[str], types: Sequence[type[Record]]
    ) -> Generator[Records | Failed, None, None]:
        remote = self.channel.remote
        read = partial(self._chart, self._queries(types))
        find = lru_cache(2**14)(self._location)
        pool = ThreadPoolExecutor(remote.parallel, "chart")
        try:
            for chart in in_order(
                lambda key: pool.submit(read, key).result, ids, 2 * remote.parallel
            ):
                if isinstance(chart, Records):
                    chart.locations = OnDemand(Location, find)
                    self.account.skipped.update(f"{n}: {why}" for n, why in chart.gaps.items())
                    chart.gaps |= self.account.incomplete
                yield chart
        finally:
            self.channel.patience.end()
            pool.shutdown(wait=False, cancel_futures=True)

    def _queries(self, types: Sequence[type[Record]]) -> list[Query]:
        terms, daily = self.assessor.terms, self.assessor.daily_model
        names = self.channel.remote.type_names(types)
        kinds = [kind for kind in CHART_TYPES if kind.__name__ in names]
        usual = {query.kind: query for query in self.assessor.queries}[Observation]
        codes = search_codes(terms, daily.names if daily else None)
        return [query.joined(usual) for query in chart_queries(kinds, codes)]

    def _chart(self, queries: list[Query], key: str) -> Records | Failed:
        def read(server: Server) -> Records:
            return gather(key, queries, {}, Page(), server, _LIMITS)

        try:
            records = self._renewing(read, _CHART_SECONDS)
        except (NoPatient, OutOfTime) as error:
            return Failed(key, f"the Patient cannot be read: {error}")
        except WrongPatient:
            return Failed(key, "the server answered with another patient")
        if why := records.gaps.get("Patient"):
            return Failed(key, f"the Patient cannot be read: {why}")
        return records

    def _location(self, name: str, key: str) -> bytes | None:
        """Without it, the ward is as the Encounter names it."""
        if name in self.channel.remote.missing_types or not FHIR_ID.fullmatch(key):
            return None
        try:
            found = self._server(None).read(name, key).of(Location)
        except Unreadable as error:
            self.account.skipped[f"{name}: {error}"] += 1
            return None
        return line_of(found[0]) if found else None

    def _renewing(self, read: Callable[[Server], T], seconds: float) -> T:
        """All is read again with a new token, if the old one ran out on the way."""
        outcomes: set[str] = set()
        server = replace(self._server(seconds), observe=outcomes.add)
        found = read(server)
        if "401" in outcomes and self.channel.access.refused(server.token):
            return read(self._server(seconds))
        return found

    def _server(self, seconds: float | None) -> Server:
        channel = self.channel
        deadline = channel.patience.deadline(seconds)
        return Server(channel.remote.base, deadline, channel.access.token())

    def _may_miss(self, why: str) -> None:
        self.account.skipped[why] += 1
        self.account.may_miss_patients.append(why)


def _search(query: Query, server: Server) -> Search:
    search = Search(query)
    with closing(Fetcher(server, Records(Patient()), _LIMITS)) as fetcher:
        fetcher.complete(search, "")
        fetcher.run()
    return search
