"""The mock EHR's authorisation server: https://hl7.org/fhir/smart-app-launch/app-launch.html

Nobody logs in. Holding a launch stands for the clinician's session, and so, for the worklist's
standalone launch, does reaching the demo at all.
"""

import base64
import hashlib
import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote_plus, urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from flask import Blueprint, redirect, request
from jwt.algorithms import RSAAlgorithm
from werkzeug.datastructures import Authorization
from werkzeug.wrappers import Response

from cds_service.web.demo import scopes
from cds_service.web.demo.grants import Grant, Grants, Tickets
from cds_service.web.demo.records import USER, Json

CLIENT_ID = "delirium-app"
_KEY_ID = "demo-openid"
_LAUNCH_SECONDS = 300
_CODE_SECONDS = 60
_CHALLENGE = re.compile(r"[\w-]{43}", re.ASCII)
_VERIFIER = re.compile(r"[\w.~-]{43,128}", re.ASCII)


@dataclass
class Registration:
    """The one app that the EHR knows, and what it may have."""

    redirect_uri: str
    client_id: str = CLIENT_ID
    secret: str | None = None  # makes it a confidential client
    writes: bool = True
    scope_versions: tuple[int, ...] = (1, 2)
    token_seconds: int = 3600

    @property
    def worklist_uri(self) -> str:
        return self.redirect_uri.replace("/app/callback", "/app/worklist/callback")


class _Launch(NamedTuple):
    patient: str
    user: str
    app_context: str | None


class _Code(NamedTuple):
    launch: _Launch
    scopes: tuple[str, ...]
    challenge: str
    nonce: str | None
    redirect_uri: str


class Refusal(Exception):
    """An OAuth error response (RFC 6749, sections 4.1.2.1 and 5.2)."""

    def __init__(self, error: str, description: str) -> None:
        super().__init__(description)
        self.body = {"error": error, "error_description": description}
        self.status = 401 if error == "invalid_client" else 400


class AuthServer:
    def __init__(self, url: str, app: Registration) -> None:
        self.fhir_base = f"{url}/fhir"
        self.issuer = f"{url}/oauth"
        self.app = app
        self.grants = Grants()
        # Whom a standalone launch signs in.
        self.user = USER
        self._launches: Tickets[_Launch] = Tickets()
        self._codes: Tickets[_Code] = Tickets()

    def launch(self, patient: str, app_context: str | None = None, user: str = USER) -> str:
        """The query for the app's launch URL. `app_context` comes from the card's link."""
        launch = self._launches.issue(_Launch(patient, user, app_context), _LAUNCH_SECONDS)
        return urlencode({"iss": self.fhir_base, "launch": launch})

    def configuration(self) -> Json:
        """Serves as the SMART configuration and as OpenID's."""
        confidential = self.app.secret is not None
        return {
            "issuer": self.issuer,
            "jwks_uri": f"{self.issuer}/jwks",
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "token_endpoint_auth_methods_supported": [
                "client_secret_basic" if confidential else "none"
            ],
            "grant_types_supported": ["authorization_code"],
            "response_types_supported": ["code"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
            "code_challenge_methods_supported": ["S256"],
            "capabilities": [
                "launch-ehr",
                "launch-standalone",
                "authorize-post",
                "client-confidential-symmetric" if confidential else "client-public",
                "context-ehr-patient",
                "context-banner",
                "sso-openid-connect",
                "permission-patient",
                *(f"permission-v{version}" for version in self.app.scope_versions),
            ],
        }

    def jwks(self) -> Json:
        key = RSAAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        return {"keys": [{**key, "kid": _KEY_ID, "alg": "RS256"}]}

    def authorize(self, asked: Mapping[str, str]) -> str:
        """Where the browser goes next. It is never sent to an address that is not registered."""
        if asked.get("client_id") != self.app.client_id:
            raise Refusal("invalid_request", "No app has this client_id.")
        if asked.get("redirect_uri") not in (self.app.redirect_uri, self.app.worklist_uri):
            raise Refusal("invalid_request", "This redirect_uri is not the app's.")
        try:
            answer = {"code": self._codes.issue(self._approved(asked), _CODE_SECONDS)}
        except Refusal as refusal:
            answer = refusal.body
        state = {"state": asked["state"]} if asked.get("state") else {}
        return f"{asked['redirect_uri']}?{urlencode(answer | state)}"

    def token(self, form: Mapping[str, str], authorization: Authorization | None) -> Json:
        if not self._is_the_app(form, authorization):
            raise Refusal("invalid_client", "The client's id or secret is wrong or missing.")
        if form.get("grant_type") != "authorization_code":
            raise Refusal("unsupported_grant_type", "grant_type must be authorization_code.")
        if (code := self._codes.spend(form.get("code", ""))) is None:
            raise Refusal("invalid_grant", "The code is unknown, used or expired.")
        if form.get("redirect_uri") != code.redirect_uri:
            raise Refusal("invalid_grant", "redirect_uri differs from the one authorised.")
        verifier = form.get("code_verifier", "")
        if not _VERIFIER.fullmatch(verifier) or _s256(verifier) != code.challenge:
            raise Refusal("invalid_grant", "code_verifier does not match the challenge.")
        answer = self.grants.give(Grant(code.launch.patient, code.scopes), self.app.token_seconds)
        if "openid" in code.scopes:
            answer["id_token"] = self._id_token(code)
        if code.launch.app_context:
            answer["appContext"] = code.launch.app_context
        if not code.launch.patient:
            del answer["patient"]
        return answer | {"need_patient_banner": True}

    def _approved(self, asked: Mapping[str, str]) -> _Code:
        challenge = asked.get("code_challenge", "")
        granted = scopes.narrowed(asked.get("scope", ""), self.app.scope_versions, self.app.writes)
        if asked.get("response_type") != "code":
            raise Refusal("unsupported_response_type", "response_type must be code.")
        if not asked.get("state"):
            raise Refusal("invalid_request", "state is required.")
        if asked.get("aud") != self.fhir_base:
            raise Refusal("invalid_request", "aud is not this EHR's FHIR base.")
        if asked.get("code_challenge_method") != "S256" or not _CHALLENGE.fullmatch(challenge):
            raise Refusal("invalid_request", "PKCE with S256 is required.")
        launch = self._launch_of(asked, granted)
        return _Code(launch, granted, challenge, asked.get("nonce"), asked["redirect_uri"])

    def _launch_of(self, asked: Mapping[str, str], granted: tuple[str, ...]) -> _Launch:
        if "launch" not in asked and asked["redirect_uri"] == self.app.worklist_uri:
            return _Launch("", self.user, None)
        if "launch" not in granted:
            raise Refusal("invalid_scope", "The scope launch is required.")
        if (launch := self._launches.spend(asked.get("launch", ""))) is None:
            raise Refusal("invalid_request", "The launch is unknown, used or expired.")
        return launch

    def _is_the_app(self, form: Mapping[str, str], authorization: Authorization | None) -> bool:
        if self.app.secret is None:
            return form.get("client_id") == self.app.client_id
        if authorization is None or authorization.type != "basic":
            return False
        # RFC 6749, section 2.3.1: both are form-encoded before they are joined.
        name, secret = (unquote_plus(authorization[key] or "") for key in ("username", "password"))
        is_right = secrets.compare_digest(secret.encode(), self.app.secret.encode())
        return is_right and name == self.app.client_id

    def _id_token(self, code: _Code) -> str:
        now = int(time.time())
        claims = {
            "iss": self.issuer,
            "sub": _s256(code.launch.user),
            "aud": self.app.client_id,
            "iat": now,
            "exp": now + 300,
        }
        if "fhirUser" in code.scopes:
            claims["fhirUser"] = f"{self.fhir_base}/{code.launch.user}"
        if code.nonce:
            claims["nonce"] = code.nonce
        return jwt.encode(claims, self._key, "RS256", headers={"kid": _KEY_ID})

    @cached_property
    def _key(self) -> rsa.RSAPrivateKey:
        """SMART asks for RSA here. Making the key is slow, so it waits for the first launch."""
        return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def _s256(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


def blueprint(server: AuthServer) -> Blueprint:
    oauth = Blueprint("oauth", __name__)

    @oauth.get("/fhir/.well-known/smart-configuration")
    @oauth.get("/oauth/.well-known/openid-configuration")
    def configuration() -> Json:
        return server.configuration()

    @oauth.get("/oauth/jwks")
    def keys() -> Json:
        return server.jwks()

    @oauth.route("/oauth/authorize", methods=["GET", "POST"])
    def authorize() -> Response:
        return redirect(server.authorize(request.values))

    @oauth.post("/oauth/token")
    def token() -> tuple[Json, dict[str, str]]:
        answer = server.token(request.form, request.authorization)
        return answer, {"Cache-Control": "no-store", "Pragma": "no-cache"}

    @oauth.errorhandler(Refusal)
    def refuse(refusal: Refusal) -> tuple[Json, int, dict[str, str]]:
        challenge = {"WWW-Authenticate": 'Basic realm="Demo EHR"'} if refusal.status == 401 else {}
        return refusal.body, refusal.status, challenge

    return oauth
