"""Access without a user: https://hl7.org/fhir/smart-app-launch/backend-services.html"""

import math
import os
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import jwt
import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from cds_service.errors import BadInput
from cds_service.fhir.resources import RECORD_TYPES
from cds_service.sources.patience import Patience
from cds_service.sources.remote import Remote
from cds_service.sources.smart import AuthServer, BackendEndpoints, Tokens, allows
from cds_service.sources.transfer import Unreadable
from cds_service.terminology.tables import read_text

_ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
# Five minutes is the most allowed, and our clock may be ahead.
_ASSERTION_SECONDS = 240
_USUAL_TOKEN_SECONDS = 300
_SHORTEST_RSA_BITS = 2048


class _Key(NamedTuple):
    private: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey
    algorithm: str
    id: str


class Access:
    """The token for a server, which threads share. It is renewed halfway through its life."""

    def __init__(
        self,
        remote: Remote,
        plain_http_hosts: Collection[str],
        types: Sequence[str] = (),
        patience: Patience | None = None,
    ) -> None:
        self._remote, self._plain_http_hosts = remote, plain_http_hosts
        self._types = types or remote.type_names(RECORD_TYPES)
        self._patience = patience
        self._key = _read_key(remote) if remote.client_id else None
        self._endpoints = BackendEndpoints(remote.token_url) if remote.token_url else None
        self._tokens: Tokens | None = None
        self._renew_at = -math.inf
        self._lock = threading.Lock()

    def token(self) -> str | None:
        if not (key := self._key):
            return os.environ.get("DELIRIUM_CDS_TOKEN", "").strip() or None
        with self._lock:
            if self._tokens is None or time.monotonic() >= self._renew_at:
                try:
                    self._tokens = self._granted(key)
                except Unreadable as error:
                    raise BadInput(f"{self._remote.server}: no access token: {error}") from None
            return self._tokens.access_token

    def under(self, patience: Patience) -> "Access":
        """For a last request, after the run's own time is up."""
        other = copy(self)
        other._patience, other._lock = patience, threading.Lock()
        return other

    def refused(self, token: str | None) -> bool:
        """The server answered 401 to it. Gives whether another can be had."""
        with self._lock:
            if self._tokens and self._tokens.access_token == token:
                self._renew_at = -math.inf
        return self._key is not None

    def withholds(self, name: str) -> bool:
        """Whether the grant leaves out a type, or part of it. Epic's is not in SMART's syntax."""
        scope = (self._tokens and self._tokens.scope) or ""
        is_smart = allows(scope, "Patient", "r")
        return is_smart and not allows(scope, name, "r", filtered=False)

    def _granted(self, key: _Key) -> Tokens:
        patience = self._patience or Patience(minutes=1)

        def attempt() -> Tokens:
            server = AuthServer(self._remote.base, self._plain_http_hosts, patience.deadline(30))
            self._endpoints = self._endpoints or server.discover_backend()
            asked = time.monotonic()
            tokens = server.grant(self._endpoints.token_endpoint, self._form(key, self._endpoints))
            self._renew_at = asked + _lifetime(tokens) / 2
            return tokens

        return patience.retried(attempt) if self._patience else attempt()

    def _form(self, key: _Key, endpoints: BackendEndpoints) -> dict[str, str]:
        client, now = self._remote.client_id, int(time.time())
        claims = {"iss": client, "sub": client, "aud": endpoints.token_endpoint}
        once = {"jti": uuid4().hex, "exp": now + _ASSERTION_SECONDS}
        read = "rs" if "permission-v2" in endpoints.capabilities else "read"
        scope = " ".join(f"system/{name}.{read}" for name in self._types)
        return {
            "grant_type": "client_credentials",
            "scope": self._remote.scope or scope,
            "client_assertion_type": _ASSERTION_TYPE,
            "client_assertion": jwt.encode(
                claims | once, key.private, key.algorithm, {"kid": key.id}
            ),
        }


def _lifetime(tokens: Tokens) -> float:
    with suppress(ValueError):
        return float(tokens.expires_in or _USUAL_TOKEN_SECONDS)
    return _USUAL_TOKEN_SECONDS


def _read_key(remote: Remote) -> _Key:
    place = remote.key_file or f"key_env {remote.key_env}"
    text = read_text(Path(place)) if remote.key_file else os.environ.get(remote.key_env or "", "")
    if not text.strip():
        raise BadInput(f"{place}: holds no key")
    try:
        private, own_id = _parsed(text.strip())
    except (ValueError, TypeError, KeyError, UnsupportedAlgorithm, jwt.PyJWTError):
        raise BadInput(f"{place}: not one private key, unencrypted, as PEM or JWK") from None
    if not (key_id := remote.key_id or own_id):
        raise BadInput(f"{place}: set key_id to the kid that the key is registered under")
    if isinstance(private, rsa.RSAPrivateKey) and private.key_size >= _SHORTEST_RSA_BITS:
        return _Key(private, "RS384", key_id)
    if isinstance(private, ec.EllipticCurvePrivateKey) and private.curve.name == "secp384r1":
        return _Key(private, "ES384", key_id)
    raise BadInput(f"{place}: SMART needs a private key: RSA of 2048 bits or more, or P-384")


def _parsed(text: str) -> tuple[object, str | None]:
    if not text.startswith("{"):
        return load_pem_private_key(text.encode(), None), None
    found = msgspec.json.decode(text, type=dict[str, Any])
    (private,) = (key for key in found.get("keys", [found]) if "d" in key)
    key = jwt.PyJWK(private)
    return key.key, key.key_id
