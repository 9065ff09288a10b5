"""One attempt at one request: a body within the limits, or the reason why there is none."""

import io
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from ssl import SSLCertVerificationError
from types import MappingProxyType
from typing import NamedTuple
from urllib.parse import urlsplit

from urllib3 import BaseHTTPResponse, HTTPResponse, Retry, exceptions

from cds_service.sources.connections import DEADLINE, REUSE, BadSetting, pool_for, time_left

LARGEST_REPLY = 64 * 2**20
MOST_BYTES_PER_CALL = 256 * 2**20
TOO_SLOW = "the server did not answer in time"
# How an attempt can end. "invalid" is a reply that is not FHIR; "refused" is one past our limits.
OUTCOMES = (
    "ok",
    "redirect",
    "timeout",
    "connection",
    "401",
    "403",
    "429",
    "4xx",
    "5xx",
    "invalid",
    "refused",
)

# Without no-cache, HAPI repeats a search's result for a minute and misses what was just charted.
_HEADERS = {
    "Accept": "application/fhir+json",
    "Accept-Encoding": "gzip, deflate",
    "Cache-Control": "no-cache",
    "User-Agent": "delirium-cds",
}
_PACKED = {"gzip", "x-gzip", "deflate"}
_PASSING = {408, 429, 500, 502, 503, 504}
_CHUNK = 2**16
_DRAIN_SECONDS = 0.02


class Unreadable(Exception):
    """The message is fit for a card: it holds no address, token or patient data."""

    def __init__(
        self, why: str, status: int = 0, outcome: str = "invalid", retry_after: float | None = None
    ) -> None:
        super().__init__(why)
        self.status, self.outcome = status, outcome
        # The least wait before another attempt; None if none can help.
        self.retry_after = retry_after
        # Where a redirect points.
        self.location = ""


@dataclass
class Allowance:
    """The bytes that the replies of one call may still bring."""

    left: float = MOST_BYTES_PER_CALL

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise Unreadable("the chart is too large", outcome="refused")


class Request(NamedTuple):
    method: str = "GET"
    headers: Mapping[str, str] = MappingProxyType({})
    body: bytes | None = None


class Answer(NamedTuple):
    body: bytes
    # Of a resource that was created.
    location: str


def bearer(token: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


def get(url: str, deadline: float, token: str | None, allowance: Allowance, reuse: bool) -> bytes:
    return exchange(url, deadline, Request(headers=bearer(token)), allowance, reuse).body


def exchange(
    url: str, deadline: float, request: Request, allowance: Allowance, reuse: bool
) -> Answer:
    with opened(url, deadline, request, reuse) as reply:
        return Answer(body_of(reply, allowance), reply.headers.get("Location", ""))


@contextmanager
def opened(
    url: str, deadline: float, request: Request, reuse: bool, statuses: Collection[int] = ()
) -> Iterator[BaseHTTPResponse]:
    """A reply with one of the statuses; by default, with those of success."""
    DEADLINE.set(deadline)
    REUSE.set(reuse)
    try:
        reply = _send(url, request)
        try:
            usual = (200,) if request.method == "GET" else (200, 201, 204)
            if reply.status not in (statuses or usual):
                _drain(reply, deadline)
                raise _failure(reply)
            yield reply
        finally:
            # A reply that was read to its end has already given its connection back.
            reply.close()
            reply.release_conn()
    except BadSetting as error:
        raise Unreadable(str(error), outcome="connection") from None
    except (exceptions.HTTPError, OSError, ValueError) as error:
        # Their messages hold the URL or a header.
        raise _broken(error, DEADLINE.get()) from None


def _send(url: str, request: Request) -> BaseHTTPResponse:
    parts = urlsplit(url)
    return pool_for(url).urlopen(
        request.method,
        (parts.path or "/") + (f"?{parts.query}" if parts.query else ""),
        body=request.body,
        headers={**_HEADERS, **request.headers},
        timeout=time_left(),
        retries=False,
        redirect=False,
        preload_content=False,
        decode_content=False,
    )


def body_of(reply: BaseHTTPResponse, allowance: Allowance) -> bytes:
    _check_size(reply.length_remaining or 0)
    body = b"".join(_chunks(reply, allowance))
    encoding = reply.headers.get("Content-Encoding", "").lower()
    if encoding not in _PACKED:
        return body

    def unpacked() -> HTTPResponse:
        return HTTPResponse(io.BytesIO(body), {"Content-Encoding": encoding}, preload_content=False)

    # First it is only measured, so that a bomb never fills memory.
    allowance.spend(-len(body))
    for _ in _chunks(unpacked(), allowance):
        time_left()
    return unpacked().read()


def _chunks(reply: BaseHTTPResponse, allowance: Allowance) -> Iterator[bytes]:
    size = 0
    while chunk := reply.read1(_CHUNK):
        size += len(chunk)
        _check_size(size)
        allowance.spend(len(chunk))
        yield chunk


def _check_size(size: int) -> None:
    if size > LARGEST_REPLY:
        raise Unreadable("the server's reply is too large", outcome="refused")


def _drain(reply: BaseHTTPResponse, deadline: float) -> None:
    """Reading an error's body keeps the connection, which is worth a moment and no more."""
    DEADLINE.set(min(deadline, time.monotonic() + _DRAIN_SECONDS))
    with suppress(exceptions.HTTPError, Unreadable):
        for _ in _chunks(reply, Allowance(_CHUNK)):
            pass


def _failure(reply: BaseHTTPResponse) -> Unreadable:
    status = reply.status
    error = Unreadable(f"the server answered {status}", status)
    if location := reply.get_redirect_location():
        error.outcome, error.location = "redirect", location
    elif 400 <= status < 600:
        error.outcome = str(status) if str(status) in OUTCOMES else f"{status // 100}xx"
    if status in _PASSING:
        error.retry_after = retry_after(reply)
    return error


def retry_after(reply: BaseHTTPResponse) -> float:
    """The seconds that the server asks for, as a number or a date; 0 if it does not."""
    with suppress(exceptions.InvalidHeader, ValueError, OverflowError):
        return Retry().get_retry_after(reply) or 0
    return 0


def _broken(error: Exception, deadline: float) -> Unreadable:
    if time.monotonic() >= deadline or isinstance(error, exceptions.TimeoutError):
        return Unreadable(TOO_SLOW, outcome="timeout")
    if isinstance(error, exceptions.DecodeError):
        return Unreadable("the server's reply cannot be decompressed")
    if any(isinstance(cause, SSLCertVerificationError) for cause in error.args):
        return Unreadable("the server's certificate is not trusted", outcome="connection")
    if isinstance(error, ValueError):
        return Unreadable("the address, the token or the reply's length is malformed")
    return Unreadable("the connection to the server failed", outcome="connection", retry_after=0)
