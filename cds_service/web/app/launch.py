"""The EHR launch, by authorisation code with PKCE.

Until the EHR has vouched for a user, nothing is stored. The browser keeps a random seed, from
which the state, the PKCE verifier and the nonce derive, so only that browser can finish.
"""

import base64
import hashlib
import hmac
import re
import secrets
import time
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlencode

from cds_service.config import App, Client, Config
from cds_service.fhir.resources import RECORD_TYPES
from cds_service.hooks.keys import ALGORITHMS
from cds_service.hooks.links import clients_with_app
from cds_service.hooks.service import Service
from cds_service.sources.addresses import is_same
from cds_service.sources.ehr import FHIR_ID
from cds_service.sources.server import Unreadable
from cds_service.sources.smart import AuthServer, Endpoints, Tokens, scopes_for
from cds_service.sources.transfer import Request
from cds_service.store import drafts
from cds_service.store.schema import PatientKey
from cds_service.web.app.people import person_in
from cds_service.web.app.session import OPEN_AGAIN, Access, Session, patience_of, server_of
from cds_service.web.pages import Problem

WRITTEN_TYPES = "Observation", "RiskAssessment"
_ENDPOINTS_KEPT_SECONDS = 300
_USER = re.compile(rf"(?:(https?://[!-~]{{1,400}})/)?(Practitioner(?:Role)?/{FHIR_ID.pattern})")
_UUID = re.compile(r"[0-9a-f-]{36}")
_TELL_IT = "If it happens again, tell your IT team."


class Ticket(NamedTuple):
    """What the browser holds between the launch and the callback."""

    iss: str
    client: str
    seed: str

    def derive(self, purpose: str) -> str:
        message = f"{purpose} {self.iss} {self.client}".encode()
        return _base64(hmac.digest(self.seed.encode(), message, "sha256"))


def redirect_uri(config: Config) -> str:
    return f"{(config.public_url or '').rstrip('/')}/app/callback"


def scope_of(app: App, endpoints: Endpoints) -> str:
    version = app.scopes or ("v2" if "permission-v2" in endpoints.capabilities else "v1")
    read = ["Patient", *(kind.__name__ for kind in RECORD_TYPES), "Medication"]
    return scopes_for(read, WRITTEN_TYPES if app.write else (), version)


class Launcher:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._redirect_uri = redirect_uri(service.config)
        self._endpoints: dict[str, tuple[float, Endpoints]] = {}

    def registration(self, iss: str, client_id: str) -> tuple[Client, App, str]:
        """The client, its app, and the server as the configuration writes it."""
        found = [
            (client, client.app, next(s for s in client.fhir_servers if is_same(s, iss)))
            for client in clients_with_app(self._service.config, iss)
            if client.app and client_id in ("", client.app.client_id)
        ]
        if len(found) != 1:
            raise Problem(
                403,
                "The app is not set up for this EHR",
                "The launch names no single configured server and client. Tell your IT team.",
            )
        return found[0]

    def begin(self, iss: str, client_id: str, launch: str) -> tuple[Ticket, str]:
        """The ticket, and where the browser goes next."""
        _, app, base = self.registration(iss, client_id)
        ticket = Ticket(base, app.client_id, secrets.token_urlsafe(32))
        endpoints = self._discover(self._auth_server(base))
        challenge = hashlib.sha256(ticket.derive("verifier").encode()).digest()
        query = {
            "response_type": "code",
            "client_id": app.client_id,
            "redirect_uri": self._redirect_uri,
            "launch": launch,
            "scope": scope_of(app, endpoints),
            "aud": iss,
            "state": ticket.derive("state"),
            "nonce": ticket.derive("nonce"),
            "code_challenge": _base64(challenge),
            "code_challenge_method": "S256",
        }
        url = endpoints.authorization_endpoint
        return ticket, f"{url}{'&' if '?' in url else '?'}{urlencode(query)}"

    def finish(self, ticket: Ticket, state: str, code: str) -> Session:
        if not hmac.compare_digest(state.encode(), ticket.derive("state").encode()):
            raise Problem(403, "This sign-in was not started here", OPEN_AGAIN)
        client, app, base = self.registration(ticket.iss, ticket.client)
        server = self._auth_server(base)
        endpoints = self._discover(server)
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": self._redirect_uri,
            "code_verifier": ticket.derive("verifier"),
        }
        try:
            tokens = server.redeem(endpoints, form, app.client_id, app.secret())
            if not tokens.id_token:
                raise Unreadable("it sent no id_token, so the user is not known")
            claims = server.verify(endpoints, tokens.id_token, app.client_id, ALGORITHMS)
            # Not every server returns the nonce.
            if claims.get("nonce") not in (None, ticket.derive("nonce")):
                raise Unreadable("the id_token belongs to another sign-in")
        except Unreadable as error:
            advice = f"The cause: {error}. {OPEN_AGAIN} {_TELL_IT}"
            raise Problem(403, "The EHR did not confirm the sign-in", advice) from None
        if not FHIR_ID.fullmatch(tokens.patient or ""):
            raise Problem(403, "The EHR named no patient", "Open a patient's chart first.")
        key = PatientKey(client.name, server.base, tokens.patient or "")
        user = _practitioner(claims, server.base)
        scope = scope_of(app, endpoints) if tokens.scope is None else tokens.scope
        orders = self._drafts(key, user, tokens)
        name = self._name(key, user, tokens, claims)
        return Session.begin(
            self._service, Access(key, user, name, tokens.access_token, scope, orders), app
        )

    def _auth_server(self, base: str) -> AuthServer:
        deadline = time.monotonic() + patience_of(self._service)
        return AuthServer(base.rstrip("/"), self._service.config.plain_http_hosts, deadline)

    def _discover(self, server: AuthServer) -> Endpoints:
        if (kept := self._endpoints.get(server.base)) and time.monotonic() < kept[0]:
            return kept[1]
        try:
            found = server.discover()
        except Unreadable as error:
            advice = f"The cause: {error}. {OPEN_AGAIN} {_TELL_IT}"
            raise Problem(502, "The EHR's sign-in could not be reached", advice) from None
        self._endpoints[server.base] = time.monotonic() + _ENDPOINTS_KEPT_SECONDS, found
        return found

    def _drafts(self, key: PatientKey, user: str, tokens: Tokens) -> str:
        context = tokens.app_context
        card = context if isinstance(context, str) and _UUID.fullmatch(context) else ""
        database = self._service.keeper.database
        of = drafts.patient_of_card(database, card) if card else None
        # A hook call may name no server.
        if of and of._replace(server=of.server or key.server) != key:
            advice = "The EHR launched the app for one patient from another's card. "
            raise Problem(403, "The card is for another patient", advice + OPEN_AGAIN)
        return drafts.behind(database, key, user, card, time.time())

    def _name(self, key: PatientKey, user: str, tokens: Tokens, claims: dict[str, Any]) -> str:
        name = claims.get("name")
        if not (isinstance(name, str) and name):
            name = ""
            with suppress(Unreadable):
                server = server_of(self._service, key, tokens.access_token)
                name = person_in(server.send(user, Request()).body).name
        return "".join(filter(str.isprintable, name[:200])) or user


def _practitioner(claims: dict[str, Any], base: str) -> str:
    """Relative, if it is on this server. SMART 1 calls the claim `profile`."""
    if not (match := _USER.fullmatch(str(claims.get("fhirUser") or claims.get("profile")))):
        raise Problem(403, "The app is only for clinicians", "The user is not a practitioner.")
    return match[2] if not match[1] or is_same(match[1], base) else match[0]


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
