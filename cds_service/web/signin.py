"""Signing in through the EHR: SMART App Launch, by authorisation code with PKCE.

Until the EHR has vouched for a user, nothing is stored. The browser keeps a random seed, from
which the state, the PKCE verifier and the nonce derive, so only that browser can finish.
"""

import base64
import hashlib
import hmac
import re
import secrets
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec

from cds_service.chart.person import name_in
from cds_service.config import Client, Config, Registration
from cds_service.fhir.datatypes import Reference
from cds_service.fhir.parts import ABSENT, NOT_JSON
from cds_service.hooks.keys import ALGORITHMS
from cds_service.hooks.service import Service
from cds_service.sources.addresses import is_same
from cds_service.sources.ehr import FHIR_ID
from cds_service.sources.server import Server, Unreadable
from cds_service.sources.smart import AuthServer, Endpoints, Tokens
from cds_service.sources.transfer import Request
from cds_service.web.pages import Problem

R = TypeVar("R", bound=Registration)

_ENDPOINTS_KEPT_SECONDS = 300
# A clinician who has opened a page waits longer than a card may.
_LEAST_PATIENCE_SECONDS = 15
_USER = re.compile(rf"(?:(https?://[!-~]{{1,400}})/)?(Practitioner(?:Role)?/{FHIR_ID.pattern})")
_TELL_IT = "If it happens again, tell your IT team."


class Ticket(NamedTuple):
    """What the browser holds between the launch and the callback."""

    iss: str
    client: str
    seed: str

    def derive(self, purpose: str) -> str:
        message = f"{purpose} {self.iss} {self.client}".encode()
        return _base64(hmac.digest(self.seed.encode(), message, "sha256"))


class Identity(NamedTuple):
    """A practitioner whom the EHR has vouched for."""

    client: Client
    server: str
    user: str
    name: str
    tokens: Tokens
    scope: str


class _Named(msgspec.Struct):
    name: msgspec.Raw = ABSENT
    # Of a PractitionerRole.
    practitioner: Reference = Reference()


class SignIn(ABC, Generic[R]):
    # Where the pages are, what they are called, and how to come back to them.
    home: str
    name: str
    again: str

    def __init__(self, service: Service) -> None:
        self.service = service
        self._endpoints: dict[str, tuple[float, Endpoints]] = {}

    @abstractmethod
    def registered(self, client: Client) -> tuple[R, tuple[str, ...]] | None:
        """That client's settings for these pages, and the servers to sign in at."""

    @staticmethod
    @abstractmethod
    def scope(settings: R, endpoints: Endpoints, launched: bool) -> str: ...

    @abstractmethod
    def admit(self, who: Identity, settings: R) -> dict[str, object]:
        """Begins a session, and returns what the page needs to know of it."""

    @classmethod
    def redirect_uri(cls, config: Config) -> str:
        return f"{(config.public_url or '').rstrip('/')}{cls.home}/callback"

    def registration(self, iss: str, client_id: str) -> tuple[Client, R, str]:
        """With the server as the configuration writes it. What is empty matches any."""
        found = []
        for client in self.service.config.clients:
            if (it := self.registered(client)) and client_id in ("", it[0].client_id):
                found += [(client, it[0], s) for s in it[1] if not iss or is_same(s, iss)][:1]
        if len(found) != 1:
            raise Problem(
                403,
                f"The {self.name} is not set up for this EHR",
                "The launch names no single configured server and client. Tell your IT team.",
            )
        return found[0]

    def begin(self, iss: str, client_id: str, launch: str) -> tuple[Ticket, str]:
        """The ticket, and where the browser goes next. Without a launch it is a standalone one."""
        _, settings, base = self.registration(iss, client_id)
        ticket = Ticket(base, settings.client_id, secrets.token_urlsafe(32))
        endpoints = self._discover(self._auth_server(base))
        challenge = hashlib.sha256(ticket.derive("verifier").encode()).digest()
        query = {
            "response_type": "code",
            "client_id": settings.client_id,
            "redirect_uri": self.redirect_uri(self.service.config),
            **({"launch": launch} if launch else {}),
            "scope": self.scope(settings, endpoints, bool(launch)),
            "aud": iss or base,
            "state": ticket.derive("state"),
            "nonce": ticket.derive("nonce"),
            "code_challenge": _base64(challenge),
            "code_challenge_method": "S256",
        }
        url = endpoints.authorization_endpoint
        return ticket, f"{url}{'&' if '?' in url else '?'}{urlencode(query)}"

    def identify(self, ticket: Ticket, state: str, code: str) -> tuple[Identity, R]:
        if not hmac.compare_digest(state.encode(), ticket.derive("state").encode()):
            raise Problem(403, "This sign-in was not started here", self.again)
        client, settings, base = self.registration(ticket.iss, ticket.client)
        server = self._auth_server(base)
        endpoints = self._discover(server)
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": self.redirect_uri(self.service.config),
            "code_verifier": ticket.derive("verifier"),
        }
        try:
            tokens = server.redeem(endpoints, form, settings.client_id, settings.secret())
            if not tokens.id_token:
                raise Unreadable("it sent no id_token, so the user is not known")
            claims = server.verify(endpoints, tokens.id_token, settings.client_id, ALGORITHMS)
            # Not every server returns the nonce.
            if claims.get("nonce") not in (None, ticket.derive("nonce")):
                raise Unreadable("the id_token belongs to another sign-in")
        except Unreadable as error:
            advice = f"The cause: {error}. {self.again} {_TELL_IT}"
            raise Problem(403, "The EHR did not confirm the sign-in", advice) from None
        # SMART 1 calls the claim `profile`.
        user = practitioner_in(str(claims.get("fhirUser") or claims.get("profile")), server.base)
        if not user:
            title = f"The {self.name} is only for clinicians"
            raise Problem(403, title, "The user is not a practitioner.")
        fhir = server_of(self.service, client.name, server.base, tokens.access_token)
        scope = self.scope(settings, endpoints, True) if tokens.scope is None else tokens.scope
        name = _name_of(user, claims, fhir)
        return Identity(client, server.base, user, name, tokens, scope), settings

    def _auth_server(self, base: str) -> AuthServer:
        hosts = self.service.config.plain_http_hosts
        return AuthServer(base.rstrip("/"), hosts, time.monotonic() + patience_of(self.service))

    def _discover(self, server: AuthServer) -> Endpoints:
        if (kept := self._endpoints.get(server.base)) and time.monotonic() < kept[0]:
            return kept[1]
        try:
            found = server.discover()
        except Unreadable as error:
            advice = f"The cause: {error}. {self.again} {_TELL_IT}"
            raise Problem(502, "The EHR's sign-in could not be reached", advice) from None
        self._endpoints[server.base] = time.monotonic() + _ENDPOINTS_KEPT_SECONDS, found
        return found


def scope_version(settings: Registration, endpoints: Endpoints) -> str:
    return settings.scopes or ("v2" if "permission-v2" in endpoints.capabilities else "v1")


def practitioner_in(reference: str, base: str) -> str:
    """Relative, if it is on this server; empty if it is no practitioner."""
    if not (match := _USER.fullmatch(reference)):
        return ""
    return match[2] if not match[1] or is_same(match[1], base) else match[0]


def server_of(service: Service, client: str, base: str, token: str) -> Server:
    def observe(outcome: str) -> None:
        service.metrics.fhir.labels(client, outcome).inc()

    return Server(base, time.monotonic() + patience_of(service), token, observe)


def patience_of(service: Service) -> float:
    return max(service.config.deadline_seconds, _LEAST_PATIENCE_SECONDS)


def _name_of(user: str, claims: dict[str, Any], server: Server) -> str:
    name = claims.get("name")
    if not (isinstance(name, str) and name):
        name = ""
        with suppress(Unreadable, *NOT_JSON):
            found = msgspec.json.decode(server.send(user, Request()).body, type=_Named)
            name = name_in(found.name) or found.practitioner.display or ""
    return "".join(filter(str.isprintable, name[:200])) or user


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
