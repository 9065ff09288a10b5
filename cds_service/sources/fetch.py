"""Fills in from the server what prefetch lacks. Each read starts once its address is known."""

import math
import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

from cds_service.chart.records import Records, by_key
from cds_service.fhir.decode import Page
from cds_service.fhir.resources import (
    DrugRecord,
    Medication,
    MedicationRequest,
    MedicationStatement,
)
from cds_service.sources.search import OPTIONAL_TYPES, Search
from cds_service.sources.server import TOO_SLOW, Server, Unreadable
from cds_service.sources.transfer import Allowance

# Longer than FHIR allows, because Epic's are. Dots alone would climb the URL's path.
FHIR_ID = re.compile(r"(?!\.+$)[A-Za-z0-9._\-]{1,256}")
MOST_PAGES = 10_000
# Servers that filter after paging send some pages with nothing on them.
MOST_IDLE_PAGES = 100
MOST_MEDICATION_READS = 500

Reply = Page | Unreadable


class Limits(NamedTuple):
    """For one chart. By default, those of a hook call, where a clinician waits."""

    parallel_searches: int = 16
    parallel_medications: int = 50
    medication_reads: int = MOST_MEDICATION_READS
    # The records whose Medications are read.
    drugs: tuple[type[DrugRecord], ...] = (MedicationRequest, MedicationStatement)


FOR_HOOKS = Limits()


def missing_medications(
    source: Page | Records, known: Records, limits: Limits = FOR_HOOKS
) -> list[str]:
    """Servers may ignore _include, and it never brings a mixture's ingredients."""
    references = [
        drug.medication_reference
        for kind in limits.drugs
        for drug in source.of(kind)
        if drug.medication_reference and known.owns(drug)
    ]
    references += [
        part.item_reference
        for medication in source.of(Medication)
        for part in medication.ingredient
        if part.item_reference
    ]
    if not references:
        return []
    keys = {r.key: None for r in references if "Medication/" in (r.reference or "")}
    return [key for key in keys if key not in known.medications and FHIR_ID.fullmatch(key)]


@dataclass
class _Paging:
    search: Search
    links: set[str] = field(default_factory=set)
    seen: set[str | int] = field(default_factory=set)
    # Pages in a row that brought nothing new.
    idle: int = 0


class Fetcher:
    """Each call has threads of its own, so that a slow server holds up nobody else.

    They only read. Their replies are taken in by `run`, on the caller's thread.
    """

    def __init__(self, server: Server, known: Records, limits: Limits = FOR_HOOKS) -> None:
        self._limits = limits
        self._server, self._known = replace(server, allowance=Allowance()), known
        self._searches = ThreadPoolExecutor(limits.parallel_searches, "fetch")
        self._medications = ThreadPoolExecutor(limits.parallel_medications, "fetch")
        self._waiting: dict[Future[Page], Callable[[Reply], None]] = {}
        self._done: SimpleQueue[Future[Page]] = SimpleQueue()
        self._asked: set[str] = set()
        # Those of the searches. Medications go straight to `known`.
        self.pages: list[Page] = []

    def close(self) -> None:
        # The token is only good during the call, so no retry may follow it.
        self._server.allowance.left = -math.inf
        for pool in (self._searches, self._medications):
            pool.shutdown(wait=False, cancel_futures=True)

    def run(self) -> None:
        while self._waiting:
            try:
                read = self._done.get(timeout=max(self._server.deadline - time.monotonic(), 0))
            except Empty:
                break
            take = self._waiting.pop(read)
            error = read.exception()
            take(error if isinstance(error, Unreadable) else read.result())
        for take in self._waiting.values():
            take(Unreadable(TOO_SLOW))

    def read(self, type_name: str, key: str, take: Callable[[Reply], None]) -> None:
        self._start(self._searches, partial(self._server.read, type_name, key), take)

    def read_medications(self, keys: Iterable[str]) -> None:
        """One that cannot be read stays unknown, and the chart's reader says so."""
        for key in keys:
            if key not in self._asked and len(self._asked) < self._limits.medication_reads:
                self._asked.add(key)
                read = partial(self._server.read, "Medication", key)
                self._start(self._medications, read, self._take_medications)

    def complete(self, search: Search, patient: str) -> None:
        """Run the search, or go on from its last page. What was read stays if the rest fails."""
        paging = _Paging(search)
        if search.pages:
            self._go_on(paging)
        else:
            read = partial(self._server.first_page, search.query, patient)
            self._start(self._searches, read, partial(self._take_page, paging))

    def _go_on(self, paging: _Paging) -> None:
        search = paging.search
        if not (link := search.next_url):
            return
        too_many = len(search.pages) >= MOST_PAGES or paging.idle >= MOST_IDLE_PAGES
        if too_many or link in paging.links:
            search.failure = "the server's pages do not end"
            return
        paging.links.add(link)
        read = partial(self._server.next_page, link)
        self._start(self._searches, read, partial(self._take_page, paging))

    def _take_page(self, paging: _Paging, reply: Reply) -> None:
        search = paging.search
        if isinstance(reply, Unreadable):
            absent = reply.status == 404 and search.query.type in OPTIONAL_TYPES
            search.failure = "" if absent and not search.pages else str(reply)
            return
        search.pages.append(reply)
        self.pages.append(reply)
        had = len(paging.seen)
        paging.seen.update(record.key or id(record) for record in reply.of(search.query.kind))
        paging.idle = 0 if len(paging.seen) > had else paging.idle + 1
        self._go_on(paging)
        self._take_medications(reply)

    def _take_medications(self, reply: Reply) -> None:
        if isinstance(reply, Page):
            self._known.medications |= by_key(reply.of(Medication))
            self.read_medications(missing_medications(reply, self._known, self._limits))

    def _start(
        self, pool: ThreadPoolExecutor, read: Callable[[], Page], take: Callable[[Reply], None]
    ) -> None:
        if self._server.why_not:
            take(Unreadable(self._server.why_not))
            return
        future = pool.submit(read)
        self._waiting[future] = take
        future.add_done_callback(self._done.put)
