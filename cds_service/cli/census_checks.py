"""`doctor`'s checks of one client's census."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from zoneinfo import ZoneInfo

from cds_service.batch.scratch import scratch_folder
from cds_service.census.plan import owner_of
from cds_service.cli.findings import Finding
from cds_service.config import Census, Client, Config
from cds_service.errors import BadInput
from cds_service.fhir.dates import Calendar
from cds_service.sources.backend import Access
from cds_service.sources.files import find_files
from cds_service.sources.server import Unreadable
from cds_service.store.census import counts_of
from cds_service.store.database import Database
from cds_service.store.migrate import is_current
from cds_service.store.runs import Standing, standing_of


def census_findings(client: Client, settings: Config) -> Iterator[Finding]:
    census, has_model = client.census or Census(), "daily" in settings.models
    if not (client.census or client.worklist or has_model):
        return
    yield _source(census, settings)
    yield _room()
    if has_model and not client.census_server:
        text = "no server is named for the census, so a call that names one gets no daily card"
        yield Finding("warn", text, "set `server` in [clients.census]")
    if client.worklist and not client.worklist.users:
        yield Finding("warn", "nobody may open the worklist", "list its `users`")
    calendar = Calendar(ZoneInfo(settings.timezone) if settings.timezone else None)
    standing = Standing(None, None, is_current=False, is_missing=True)
    try:
        if is_current(settings.store):
            database, owner = Database(settings.store, patience=5), owner_of(client)
            standing = standing_of(database, owner, calendar, census.due_minutes, time.time())
    except BadInput:
        yield Finding("warn", "the last census is not known, as the store cannot be read")
    else:
        yield from _last_run(standing, calendar)


def _room() -> Finding:
    try:
        with scratch_folder() as folder:
            free = shutil.disk_usage(folder).free / 1e9
    except BadInput as error:
        return Finding("FAIL", str(error))
    return Finding("ok", f"the census groups charts in {folder.parent}, with {free:,.1f} GB free")


def _source(census: Census, settings: Config) -> Finding:
    try:
        if remote := census.remote:
            token = Access(remote, settings.plain_http_hosts).token()
            how = "with a token" if token else "without a token"
            return Finding("ok", f"the census reads {remote.base} by {remote.read}, {how}")
        if census.paths:
            files = find_files([*map(Path, census.paths)])
            return Finding("ok", f"files that the census reads: {len(files):,}")
    except (BadInput, Unreadable) as error:
        return Finding("FAIL", f"the census's source: {error}", "mend it, or [clients.census]")
    text = "the census has no source, so it must be given its files each time"
    return Finding("warn", text, "set `paths` in [clients.census], or add [clients.census.remote]")


def _last_run(standing: Standing, calendar: Calendar) -> Iterator[Finding]:
    if attempt := standing.attempt:
        began = f"the census that began on {calendar.show(attempt.began)}"
        if standing.has_failed:
            yield Finding("FAIL", f"{began} failed: {attempt.summary.error}", "mend that; run it")
        else:
            yield Finding("warn", f"{began} is still running, or was killed")
    if (last := standing.list) is None:
        yield Finding("warn", "no census has been kept yet", "run `census`, and start its timer")
        return
    text = f"the last list is of {calendar.show(last.at)}"
    if standing.is_missing:
        fix = "run `census`, and check that its timer fires at 05:00 in `timezone`"
        yield Finding("FAIL", f"today's census is missing; {text}", fix)
    else:
        yield Finding("ok", f"{text}: {counts_of(last.summary.wards)}")
    if damage := last.summary.damage:
        text = f"it could not use {sum(damage.values()):,} items, as in: {next(iter(damage))}"
        yield Finding("warn", text, "mend the export; the worklist names more")
