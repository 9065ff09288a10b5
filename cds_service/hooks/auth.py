"""Checks the caller's JWT: https://cds-hooks.hl7.org/2.0/#trusting-cds-clients"""

import re
import time
from collections.abc import Iterable
from typing import NamedTuple

import jwt
import msgspec
from jwt.utils import base64url_decode

from cds_service.config import Client
from cds_service.fhir.parts import NOT_JSON
from cds_service.hooks.keys import ALGORITHMS, Keys
from cds_service.hooks.replay import ReplayGuard
from cds_service.hooks.request import Name

LEEWAY_SECONDS = 30
LONGEST_LIFE_SECONDS = 3600
LONGEST_TOKEN = 16384
_COMPACT = re.compile(r"([A-Za-z0-9_-]+=*)\.([A-Za-z0-9_-]+=*)\.([A-Za-z0-9_-]*=*)")


class Refused(Exception):
    """The message is for our log alone, and holds nothing of the token."""


class Caller(NamedTuple):
    client: Client
    # The issuer and the tenant, if any. Nothing stored under one name is seen under another.
    name: str


class _Header(msgspec.Struct):
    alg: str
    kid: str
    typ: str = "JWT"
    crit: object = None


class _Claims(msgspec.Struct):
    iss: str
    aud: str | list[str]
    exp: float
    iat: float
    jti: Name
    nbf: float = 0
    tenant: Name | None = None


_header = msgspec.json.Decoder(_Header).decode
_claims = msgspec.json.Decoder(_Claims).decode


class Authenticator:
    def __init__(self, clients: Iterable[Client], replay: ReplayGuard) -> None:
        self._clients = {(c.issuer, c.tenant): (c, Keys(c)) for c in clients}
        self._replay = replay

    def caller_of(self, authorization: str, url: str) -> Caller:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or len(token) > LONGEST_TOKEN:
            raise Refused("no bearer token")
        header, claims, signed, signature = _split(token.strip())
        clients = self._clients
        found = clients.get((claims.iss, claims.tenant)) or clients.get((claims.iss, None))
        if found is None:
            raise Refused("the issuer, or its tenant, is not a configured client")
        client, keys = found
        _check_signature(header, keys, signed, signature)
        audiences = {claims.aud} if isinstance(claims.aud, str) else set(claims.aud)
        if audiences.isdisjoint((url, *client.audiences)):
            raise Refused(f"the audience is not {url}")
        _check_times(claims, time.time())
        # Kept for longer than it is valid, in case another machine's clock is behind ours.
        kept_until = claims.exp + 10 * LEEWAY_SECONDS
        if why := self._replay.why_not(claims.iss, claims.jti, claims.iat, kept_until):
            raise Refused(why)
        return Caller(client, f"{claims.iss} {claims.tenant}" if claims.tenant else claims.iss)


def _split(token: str) -> tuple[_Header, _Claims, bytes, bytes]:
    """Once, since the issuer must be read before its key is known."""
    if not (parts := _COMPACT.fullmatch(token)):
        raise Refused("the token is not a JWT")
    try:
        header, claims, signature = map(base64url_decode, parts.groups())
        return _header(header), _claims(claims), token[: parts.end(2)].encode(), signature
    except msgspec.ValidationError as error:
        raise Refused(f"the token is incomplete: {error}") from None
    except (ValueError, *NOT_JSON):
        raise Refused("the token is not a JWT") from None


def _check_signature(header: _Header, keys: Keys, signed: bytes, signature: bytes) -> None:
    if header.alg not in ALGORITHMS:
        raise Refused("the algorithm is not allowed")
    if header.typ.lower().removeprefix("application/") != "jwt" or header.crit is not None:
        raise Refused("the type is not a plain JWT")
    try:
        # A jku in the header is never followed: keys come only from the configuration.
        key = keys.get(header.kid, header.alg)
    except jwt.PyJWTError:
        raise Refused("the client has no such key") from None
    if not key.Algorithm.verify(signed, key.key, signature):
        raise Refused("the signature is not valid")


def _check_times(claims: _Claims, now: float) -> None:
    if claims.exp <= now - LEEWAY_SECONDS:
        raise Refused("the token has expired")
    if max(claims.iat, claims.nbf) > now + LEEWAY_SECONDS:
        raise Refused("the token is not valid yet; check both clocks")
    if claims.exp > now + LONGEST_LIFE_SECONDS + LEEWAY_SECONDS:
        raise Refused("the token lives for over an hour")
