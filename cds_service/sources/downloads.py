"""The requests of an export: where they may go, and files that resume where they broke off."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar
from urllib.parse import urljoin

from urllib3 import BaseHTTPResponse

from cds_service.sources.addresses import is_same_origin, is_within
from cds_service.sources.backend import Access
from cds_service.sources.connections import DEADLINE
from cds_service.sources.patience import Patience
from cds_service.sources.remote import Remote
from cds_service.sources.server import MOST_REDIRECTS
from cds_service.sources.transfer import Request, Unreadable, bearer, opened

T = TypeVar("T")

_CHUNK = 2**18
_GZIP = "gzip", "x-gzip"


class DiskError(Exception):
    """Carries an OSError past the code that would blame the connection."""


@dataclass(frozen=True)
class Channel:
    remote: Remote
    access: Access
    patience: Patience

    def allowed(self, start: str, link: str) -> str:
        with suppress(ValueError):
            url = urljoin(start, link)
            if self._is_own(url) or any(is_within(url, s) for s in self.remote.download_servers):
                return url
        raise Unreadable("it is at an address that download_servers does not list")

    def ask(
        self,
        url: str,
        request: Request,
        statuses: Collection[int],
        take: Callable[[BaseHTTPResponse], T],
        with_token: bool = True,
    ) -> T:
        """One attempt, with its redirects, and with a new token if the old one is refused."""
        renewed = False
        for _ in range(2 + MOST_REDIRECTS):
            token = self.access.token() if with_token and self._is_own(url) else None
            sent = request._replace(headers={**request.headers, **bearer(token)})
            try:
                with opened(url, self.patience.deadline(), sent, False, statuses) as reply:
                    return take(reply)
            except Unreadable as error:
                if error.location:
                    url = self.allowed(url, error.location)
                elif error.status == 401 and token and not renewed and self.access.refused(token):
                    renewed = True
                else:
                    raise
        raise Unreadable("the server's redirects do not end")

    def _is_own(self, url: str) -> bool:
        # Epic's files are beside its FHIR base, not under it.
        return is_same_origin(url, self.remote.server)


def download(channel: Channel, link: str, with_token: bool, path: Path) -> Path:
    """Gives where it was saved: a gzip stays one, under a name that says so."""
    url = channel.allowed(f"{channel.remote.base}/", link)
    path.touch(0o600)
    try:
        with path.open("wb") as file:
            saving = _Saving(file, channel.patience)

            def attempt() -> None:
                request = Request(headers=saving.headers())
                channel.ask(url, request, (200, 206, 416), saving.take, with_token)

            channel.patience.retried(attempt, file.tell)
    except DiskError as error:
        raise error.args[0] from None
    except Unreadable:
        path.unlink()
        raise
    # Storage services hand out a .gz file as it is, with no Content-Encoding.
    with path.open("rb") as saved:
        is_packed = saving.is_packed or saved.read(2) == b"\x1f\x8b"
    return path.rename(f"{path}.gz") if is_packed else path


class _Saving:
    def __init__(self, file: BinaryIO, patience: Patience) -> None:
        self._file, self._patience = file, patience
        self.is_packed = False
        self._validator = ""
        self._may_pack = True

    def headers(self) -> Mapping[str, str]:
        """A gzip made on the fly differs each time, so after one broke, plain text is asked for."""
        self._may_pack &= not self._file.tell()
        headers = {"Accept": "application/fhir+ndjson, application/json;q=0.5, */*;q=0.1"}
        headers["Accept-Encoding"] = "gzip" if self._may_pack else "identity"
        if self._file.tell() and (self._validator or not self.is_packed):
            headers["Range"] = f"bytes={self._file.tell()}-"
            headers |= {"If-Range": self._validator} if self._validator else {}
        return headers

    def take(self, reply: BaseHTTPResponse) -> None:
        encoding = reply.headers.get("Content-Encoding", "identity").lower()
        if encoding not in (*_GZIP, "identity"):
            raise Unreadable("the server's reply cannot be decompressed")
        if reply.status == 200:
            self._begin_again()
            tag = reply.headers.get("ETag", "")
            self.is_packed, self._validator = encoding in _GZIP, "" if tag[:2] == "W/" else tag
            size = None
        else:
            size = self._size_if_it_follows(reply, encoding in _GZIP)
        while chunk := reply.read1(_CHUNK):
            self._on_disk(self._file.write, chunk)
            DEADLINE.set(self._patience.deadline())
        if size and self._file.tell() < size:
            raise Unreadable("the server sent only part of it", retry_after=0)

    def _size_if_it_follows(self, reply: BaseHTTPResponse, is_packed: bool) -> int | None:
        part = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", reply.headers.get("Content-Range", ""))
        if not part or int(part[1]) != self._file.tell() or is_packed != self.is_packed:
            self._begin_again()
            raise Unreadable("the server sent another part than was asked for", retry_after=0)
        return None if part[2] == "*" else int(part[2])

    def _begin_again(self) -> None:
        self._on_disk(self._file.seek, 0)
        self._on_disk(self._file.truncate, 0)

    def _on_disk(self, action: Callable[[T], object], value: T) -> None:
        try:
            action(value)
        except OSError as error:
            raise DiskError(error) from None
