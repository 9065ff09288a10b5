"""Whose census it is, of which instant and source, and whether it becomes the list."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cds_service.assess import CLOCK_SKEW, Assessor
from cds_service.census.freshness import STALE, Age, age_of
from cds_service.config import Census, Client, Config
from cds_service.errors import BadInput
from cds_service.fhir.dates import last_morning
from cds_service.store.census import Owner
from cds_service.store.database import Database
from cds_service.store.runs import newest_list


@dataclass
class Plan:
    client: Client | None
    at: float
    # Empty if the source is the client's server.
    paths: tuple[Path, ...]
    # Why it is only a trial; empty if it is kept.
    why_not_kept: str
    # Whether it may displace a better list of its day.
    forced: bool = False

    @property
    def settings(self) -> Census:
        return (self.client and self.client.census) or Census()

    @property
    def owner(self) -> Owner:
        return owner_of(self.client) if self.client else Owner("", "")

    @cached_property
    def age(self) -> Age:
        """Read when first needed, so that a run can record that its files are gone."""
        return age_of(self.paths)

    @property
    def is_stale(self) -> bool:
        return self.age.written < self.at - STALE

    @property
    def source(self) -> str:
        remote = self.settings.remote
        return _named(self.paths) if self.paths or not remote else f"{remote.read} {remote.base}"


def owner_of(client: Client) -> Owner:
    return Owner(client.name, client.census_server or "")


def clients_for(config: Config, name: str | None, has_paths: bool) -> Sequence[Client | None]:
    """Files are one client's at most. Without them, each client that has a source takes a turn."""
    clients = [c for c in config.clients if name in (None, c.name, c.issuer)]
    if name and len(clients) != 1:
        names = ", ".join(repr(client.name) for client in config.clients) or "none"
        raise BadInput(f"--client {name!r}: give one client; the configuration has {names}")
    if has_paths:
        listed = [client for client in clients if client.census or client.worklist] or clients
        return listed if len(listed) == 1 else [None]
    if found := [c for c in clients if c.census and (c.census.paths or c.census.remote)]:
        return found
    raise BadInput("give a PATH, or a source under [clients.census] in the configuration")


def plan_of(
    assessor: Assessor, client: Client | None, paths: Sequence[Path], at: float | None, keep: bool
) -> Plan:
    # The timer's clock may be a little ahead of ours.
    soon = time.time() + CLOCK_SKEW
    morning = last_morning(soon, assessor.calendar)
    at = morning if at is None else at
    own = tuple(map(Path, client.census.paths if client and client.census else ()))
    plan = Plan(client, at, tuple(path.absolute() for path in paths or own), "", keep)
    if client is None:
        why = "it is of no one client" if assessor.config.clients else "no client is configured"
    elif client.census_server is None:
        why = "[clients.census] does not say which of the client's servers it is of"
    elif at > soon:
        why = "its instant is in the future"
    elif keep:
        why = ""
    elif at < morning:
        why = "its instant is before this morning's (--keep keeps it)"
    else:
        why = _why_foreign(assessor.config, plan, own) if paths else ""
    if keep and why:
        raise BadInput(f"--keep: this census cannot be kept, as {why}")
    plan.why_not_kept = why
    return plan


def _why_foreign(config: Config, plan: Plan, own: Sequence[Path]) -> str:
    """Trial files must not displace the list."""
    if own or plan.settings.remote:
        is_own = _named(own) == plan.source
        return "" if is_own else "the configuration names another source (--keep keeps it)"
    if plan.is_stale:
        return "its files are not today's"
    last = newest_list(Database(config.store, patience=30), plan.owner)
    is_same = last is None or last.summary.source == plan.source
    return "" if is_same else "the last list came from other files (--keep keeps it)"


def _named(paths: Sequence[Path]) -> str:
    return ", ".join(sorted(str(path.absolute()) for path in paths))
