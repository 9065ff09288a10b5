"""Requests to one FHIR server, with one token, under one deadline."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from http.cookiejar import DefaultCookiePolicy
from urllib.parse import quote, urljoin

import requests
import urllib3
from requests.adapters import HTTPAdapter

from cds_service.fhir.decode import NotFhir, Page, decode
from cds_service.sources.addresses import is_within
from cds_service.sources.search import OPTIONAL_TYPES, Search

MOST_PAGES = 500
LARGEST_REPLY = 64 * 2**20
TOO_SLOW = "the server did not answer in time"

# Without no-cache, HAPI repeats a search's result for a minute and misses what was just charted.
_HEADERS = {"Accept": "application/fhir+json", "Cache-Control": "no-cache"}


class Unreadable(Exception):
    """The message is fit for a card: it holds no address, token or patient data."""

    def __init__(self, why: str, status: int = 0) -> None:
        super().__init__(why)
        self.status = status


@cache
def _session() -> requests.Session:
    session = requests.Session()
    # Connections are shared between callers; cookies must not be.
    session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=64))
    return session


def download(url: str, deadline: float, token: str | None = None) -> bytes:
    def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
        if token:
            request.headers["Authorization"] = f"Bearer {token}"
        return request

    try:
        with _session().get(
            url,
            headers=_HEADERS,
            auth=authorise,
            timeout=_time_left(deadline),
            allow_redirects=False,
            stream=True,
        ) as reply:
            if reply.status_code != 200:
                raise Unreadable(f"the server answered {reply.status_code}", reply.status_code)
            body = bytearray()
            while chunk := reply.raw.read1(2**16, decode_content=True):
                body += chunk
                _time_left(deadline)
                if len(body) > LARGEST_REPLY:
                    raise Unreadable("the server's reply is too large")
            return bytes(body)
    except (requests.Timeout, urllib3.exceptions.TimeoutError):
        raise Unreadable(TOO_SLOW) from None
    except (requests.RequestException, urllib3.exceptions.HTTPError):
        raise Unreadable("the connection to the server failed") from None


def _time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise Unreadable(TOO_SLOW)
    return left


@dataclass(frozen=True)
class Server:
    base: str
    # On the monotonic clock.
    deadline: float
    token: str | None = field(default=None, repr=False)

    def read(self, type_name: str, key: str) -> Page:
        return self._get(f"{self.base}/{type_name}/{quote(key, safe='')}")

    def complete(self, search: Search, patient: str) -> None:
        """Run the search, or go on from its last page. What was read stays if the rest fails."""
        try:
            if not search.pages:
                search.pages.append(self._first_page(search, quote(patient, safe="")))
            seen: set[str] = set()
            while link := search.next_url:
                if link in seen or len(seen) >= MOST_PAGES:
                    raise Unreadable("the server's pages do not end")
                seen.add(link)
                search.pages.append(self._bundle(self._own(link)))
        except Unreadable as error:
            absent = error.status == 404 and search.query.type in OPTIONAL_TYPES
            search.failure = "" if absent and not search.pages else str(error)

    def _first_page(self, search: Search, patient: str) -> Page:
        try:
            return self._bundle(f"{self.base}/{search.query.efficient(patient)}")
        except Unreadable as error:
            if error.status != 400:
                raise
        return self._bundle(f"{self.base}/{search.query.plain(patient)}")

    def _own(self, link: str) -> str:
        with suppress(ValueError):
            if is_within(url := urljoin(f"{self.base}/", link), self.base):
                return url
        raise Unreadable("the next page is on another server")

    def _bundle(self, url: str) -> Page:
        page = self._get(url)
        if not page.is_bundle:
            raise Unreadable("the server's reply is not a search result")
        return page

    def _get(self, url: str) -> Page:
        try:
            return decode(download(url, self.deadline, self.token))
        except NotFhir:
            raise Unreadable("the server's reply is not FHIR JSON") from None
