"""Fills in from the server what prefetch lacks, in parallel."""

import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from cds_service.fhir.decode import Page
from cds_service.sources.search import Search
from cds_service.sources.server import TOO_SLOW, Server, Unreadable

_PARALLEL = 16


class Fetcher:
    """Each call has threads of its own, so that a slow server holds up nobody else."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._pool = ThreadPoolExecutor(_PARALLEL, thread_name_prefix="fetch")

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def start_read(self, type_name: str, key: str) -> Future[Page]:
        return self._pool.submit(self._server.read, type_name, key)

    def finish_read(self, read: Future[Page]) -> Page:
        if not wait([read], self._left()).done:
            raise Unreadable(TOO_SLOW)
        return read.result()

    def start_search(self, search: Search, patient: str) -> Future[None]:
        return self._pool.submit(self._server.complete, search, patient)

    def finish_search(self, search: Search, running: Future[None]) -> Search:
        if not wait([running], self._left()).done:
            return replace(search, pages=list(search.pages), failure=TOO_SLOW)
        running.result()
        return search

    def read_all(self, type_name: str, keys: Iterable[str]) -> list[Page]:
        """Those that can be read; the caller sees which are missing."""
        pages = []
        for read in [self.start_read(type_name, key) for key in keys]:
            try:
                pages.append(self.finish_read(read))
            except Unreadable:
                continue
        return pages

    def _left(self) -> float:
        return max(self._server.deadline - time.monotonic(), 0)
