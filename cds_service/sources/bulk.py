"""Bulk Data export: https://hl7.org/fhir/uv/bulkdata/export.html"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from urllib3 import BaseHTTPResponse

from cds_service.errors import BadInput
from cds_service.fhir.dates import ALWAYS, HOUR, iso
from cds_service.fhir.parts import NOT_JSON
from cds_service.sources.downloads import Channel, download
from cds_service.sources.losses import Lost, reported_in
from cds_service.sources.manifests import Manifest, manifest_of
from cds_service.sources.patience import Patience
from cds_service.sources.transfer import Allowance, Request, Unreadable, body_of, retry_after

# How much older than the instant an export's data may be.
_STALE = HOUR
_CLEAN_UP_MINUTES = 0.25


class Part(NamedTuple):
    """A file that came."""

    name: str
    path: Path
    type: str
    # How many resources the manifest says it holds.
    entries: int | None


@dataclass
class Export:
    parts: list[Part] = field(default_factory=list)
    lost: list[Lost] = field(default_factory=list)


def export(
    channel: Channel,
    types: Sequence[str],
    at: float,
    folder: Path,
    progress: Callable[[str, int, int], None],
) -> Export:
    """The server's copy is deleted however this ends."""
    found = Export()
    with _stage(channel, "did not start"):
        status_url = channel.patience.retried(lambda: _kick_off(channel, types))
    try:
        with _stage(channel, "failed"):
            manifest = _wait_for(channel, status_url)
            _check_age(manifest, at)
        _download_all(channel, manifest, folder, found, progress)
    finally:
        found.lost += _delete(channel, status_url)
    if manifest.has_more:
        found.lost.append(Lost("the export's manifest", "", "only its first part was sent"))
    for name in filter(channel.access.withholds, types):
        found.lost.append(Lost("the export", name, f"the token does not cover every {name}"))
    return found


@contextmanager
def _stage(channel: Channel, what: str) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        hint = (
            "; if it cannot export a type, list that in missing_types"
            if error.status == 400
            else ""
        )
        raise BadInput(f"{channel.remote.server}: the export {what}: {error}{hint}") from None


def _kick_off(channel: Channel, types: Sequence[str]) -> str:
    """Without handling=lenient, by which a type might be left out unsaid."""
    remote = channel.remote
    level = f"{remote.base}/Group/{remote.group}" if remote.group else remote.base
    url = f"{level}/$export?_type={','.join(types)}"
    request = Request(headers={"Prefer": "respond-async"})
    link = channel.ask(url, request, [202], lambda reply: reply.headers.get("Content-Location"))
    if not link:
        raise Unreadable("the server does not say where to ask for it")
    return channel.allowed(url, link)


def _wait_for(channel: Channel, url: str) -> Manifest:
    request = Request(headers={"Accept": "application/json"})
    pauses = 0
    while True:
        status = channel.patience.retried(lambda: channel.ask(url, request, [200, 202], _status))
        if isinstance(status, Manifest):
            return status
        channel.patience.pause(status, pauses)
        pauses += 1


def _status(reply: BaseHTTPResponse) -> Manifest | float:
    """Or else, the seconds to wait."""
    if reply.status == 202:
        return retry_after(reply)
    try:
        return manifest_of(body_of(reply, Allowance()))
    except NOT_JSON:
        raise Unreadable("the server's reply is not a manifest") from None


def _check_age(manifest: Manifest, at: float) -> None:
    """A server may hand out an earlier export again, and yesterday must not pass for today."""
    made = manifest.made
    if made == ALWAYS:
        raise Unreadable("its transactionTime is not an instant, so its age is unknown")
    if made < min(at, time.time()) - _STALE:
        raise Unreadable(f"its data is of {iso(made)}, more than an hour before {iso(at)}")


def _download_all(
    channel: Channel,
    manifest: Manifest,
    folder: Path,
    found: Export,
    progress: Callable[[str, int, int], None],
) -> None:
    items = [*manifest.files, *manifest.reports]
    first_report = len(items) - len(manifest.reports)

    def fetch(number: int) -> Path | Unreadable:
        path = folder / f"{number}.ndjson"
        try:
            return download(channel, items[number].url, manifest.requires_access_token, path)
        except Unreadable as error:
            return error

    pool = ThreadPoolExecutor(channel.remote.parallel, "download")
    try:
        for number, saved in enumerate(pool.map(fetch, range(len(items)))):
            is_report, item = number >= first_report, items[number]
            kind = "" if is_report or not item.type.isalpha() else item.type[:64]
            name = f"export file {number + 1} ({'errors' if is_report else kind})"
            if isinstance(saved, Unreadable):
                found.lost.append(Lost(name, kind, f"not downloaded: {saved}", item.count or 1))
            elif is_report:
                found.lost += reported_in(saved, name)
            else:
                found.parts.append(Part(name, saved, kind, item.count))
            progress("Downloading", number + 1, len(items))
    except BaseException:
        channel.patience.end()
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown()


def _delete(channel: Channel, url: str) -> list[Lost]:
    patience = Patience(_CLEAN_UP_MINUTES)
    channel = replace(channel, patience=patience, access=channel.access.under(patience))
    try:
        channel.ask(url, Request("DELETE"), [200, 202, 204, 404, 410], lambda _: None)
    except (Unreadable, BadInput) as error:
        return [Lost("the export", None, f"the server's copy was not deleted: {error}")]
    return []
