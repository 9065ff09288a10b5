"""Requests to one FHIR server, with one token, under one deadline."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote, urljoin

from cds_service.fhir.decode import NotFhir, Page, decode, is_too_fine
from cds_service.sources.addresses import is_within
from cds_service.sources.queries import Query
from cds_service.sources.transfer import (
    LARGEST_REPLY,
    OUTCOMES,
    TOO_SLOW,
    Allowance,
    Answer,
    Request,
    Unreadable,
    bearer,
    exchange,
    get,
)

__all__ = ["OUTCOMES", "TOO_SLOW", "Server", "Unreadable", "download"]

MOST_ATTEMPTS = 3
MOST_REDIRECTS = 3
_FIRST_PAUSE_SECONDS = 0.1


def download(url: str, deadline: float, token: str | None = None) -> bytes:
    """One attempt, on a new connection, that follows no redirect."""
    return get(url, deadline, token, Allowance(LARGEST_REPLY), reuse=False)


@dataclass(frozen=True)
class Server:
    """As one hook call sees it."""

    base: str
    # On the monotonic clock.
    deadline: float
    token: str | None = field(default=None, repr=False)
    # Told how each attempt ended, as one of OUTCOMES, on the thread that made it.
    observe: Callable[[str], None] | None = None
    # If set, no request is made, and every read fails with this as its reason.
    why_not: str = ""
    allowance: Allowance = field(default_factory=Allowance)

    def read(self, type_name: str, key: str) -> Page:
        return self._get(f"{self.base}/{type_name}/{quote(key, safe='')}")

    def send(self, path: str, request: Request) -> Answer:
        """One attempt, on a new connection, that follows no redirect: a write is never repeated."""
        url = self._own(f"{self.base}/", path, "the address is on another server")
        request = request._replace(headers={**request.headers, **bearer(self.token)})
        outcome = "ok"
        try:
            return exchange(url, self.deadline, request, self.allowance, reuse=False)
        except Unreadable as error:
            outcome = error.outcome
            raise
        finally:
            if self.observe:
                self.observe(outcome)

    def first_page(self, query: Query, patient: str) -> Page:
        patient = quote(patient, safe="")
        try:
            return self._bundle(f"{self.base}/{query.efficient(patient)}")
        except Unreadable as error:
            if error.status != 400:
                raise
        return self._bundle(f"{self.base}/{query.plain(patient)}")

    def next_page(self, link: str) -> Page:
        return self._bundle(self._own(f"{self.base}/", link, "the next page is on another server"))

    def _own(self, start: str, link: str, otherwise: str) -> str:
        with suppress(ValueError):
            if is_within(url := urljoin(start, link), self.base):
                return url
        raise Unreadable(otherwise)

    def _bundle(self, url: str) -> Page:
        page = self._get(url)
        if not page.is_bundle:
            raise Unreadable("the server's reply is not a search result")
        return page

    def _get(self, url: str) -> Page:
        for _ in range(1 + MOST_REDIRECTS):
            try:
                return self._retried(url)
            except Unreadable as error:
                if not error.location:
                    raise
                url = self._own(url, error.location, "the server redirects to another address")
        raise Unreadable("the server's redirects do not end")

    def _retried(self, url: str) -> Page:
        reuse = True
        for attempt in range(MOST_ATTEMPTS - 1):
            start = time.monotonic()
            try:
                return self._attempt(url, reuse)
            except Unreadable as error:
                if error.retry_after is None:
                    raise
                jitter = random.uniform(0.5, 1) * _FIRST_PAUSE_SECONDS * 2**attempt
                pause, now = error.retry_after + jitter, time.monotonic()
                # The next attempt is taken to last as long as this one did.
                if now + pause + (now - start) >= self.deadline:
                    raise
                # Where one pooled connection was stale, the others are too.
                reuse = error.outcome != "connection"
            time.sleep(pause)
        return self._attempt(url, reuse)

    def _attempt(self, url: str, reuse: bool) -> Page:
        if self.why_not:
            raise Unreadable(self.why_not)
        if time.monotonic() >= self.deadline:
            raise Unreadable(TOO_SLOW)
        self.allowance.spend(0)
        outcome = "invalid"
        try:
            text = get(url, self.deadline, self.token, self.allowance, reuse)
            if is_too_fine(text):
                raise Unreadable("the server's reply is too large")
            page = decode(text)
            outcome = "ok"
            return page
        except NotFhir:
            raise Unreadable("the server's reply is not FHIR JSON") from None
        except Unreadable as error:
            outcome = error.outcome
            raise
        finally:
            if self.observe:
                self.observe(outcome)
