"""The secrets that the mock EHR hands out: launches, codes and access tokens."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

from cds_service.web.demo.records import Json, Unavailable
from cds_service.web.demo.scopes import permits

_Meaning = TypeVar("_Meaning")


class Tickets(Generic[_Meaning]):
    """Opaque strings that each stand for something, for a while."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[_Meaning, float]] = {}

    def issue(self, meaning: _Meaning, seconds: float) -> str:
        ticket = secrets.token_urlsafe()
        self._held[ticket] = meaning, time.monotonic() + seconds
        return ticket

    def show(self, ticket: str) -> _Meaning | None:
        return self._unexpired(self._held.get(ticket))

    def spend(self, ticket: str) -> _Meaning | None:
        return self._unexpired(self._held.pop(ticket, None))

    def _unexpired(self, entry: tuple[_Meaning, float] | None) -> _Meaning | None:
        return entry[0] if entry and time.monotonic() < entry[1] else None


class Grant(NamedTuple):
    patient: str
    scopes: tuple[str, ...]

    def check(self, kind: str, action: str, patient: str) -> None:
        if not permits(self.scopes, kind, action):
            raise Unavailable("The access token's scopes do not allow this.", 403)
        if patient != self.patient:
            raise Unavailable("The access token is for another patient.", 403)


class Grants(Tickets[Grant]):
    """Access tokens. Each opens one patient's chart."""

    def give(self, grant: Grant, seconds: int) -> Json:
        """What an OAuth token response and a hook's `fhirAuthorization` have in common."""
        return {
            "access_token": self.issue(grant, seconds),
            "token_type": "Bearer",
            "expires_in": seconds,
            "scope": " ".join(grant.scopes),
            "patient": grant.patient,
        }

    @contextmanager
    def lend(self, patient: str) -> Iterator[Json]:
        """Yields a hook request's `fhirAuthorization`, which lasts as long as the call."""
        given = self.give(Grant(patient, ("patient/*.read",)), 60)
        try:
            yield given | {"subject": "delirium-cds"}
        finally:
            self.spend(given["access_token"])

    def of(self, authorization: str) -> Grant:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or (grant := self.show(token)) is None:
            raise Unavailable("A valid access token is required.", 401)
        return grant
