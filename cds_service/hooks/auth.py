"""Checks the caller's JWT: https://cds-hooks.hl7.org/2.0/#trusting-cds-clients"""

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


class _Claims(msgspec.Struct):
    iss: str
    exp: float
    iat: float
    jti: Name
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
        try:
            return self._verify(token.strip(), url)
        except jwt.InvalidKeyError:
            raise Refused("the client has no such key") from None
        except jwt.InvalidAudienceError:
            raise Refused(f"the audience is not {url}") from None
        except jwt.PyJWTError as error:
            raise Refused(type(error).__name__) from None

    def _verify(self, token: str, url: str) -> Caller:
        header, claims = _unverified(token)
        clients = self._clients
        found = clients.get((claims.iss, claims.tenant)) or clients.get((claims.iss, None))
        if found is None:
            raise Refused("the issuer, or its tenant, is not a configured client")
        if header.alg not in ALGORITHMS:
            raise Refused("the algorithm is not allowed")
        if header.typ.lower().removeprefix("application/") != "jwt":
            raise Refused("the type is not JWT")
        client, keys = found
        # A jku in the header is never followed: keys come only from the configuration.
        jwt.decode(
            token,
            keys.get(header.kid, header.alg),
            algorithms=[header.alg],
            audience=[url, *client.audiences],
            leeway=LEEWAY_SECONDS,
            options={"verify_sub": False},
        )
        if claims.exp > time.time() + LONGEST_LIFE_SECONDS + LEEWAY_SECONDS:
            raise Refused("the token lives for over an hour")
        # Kept for longer than it is valid, in case another machine's clock is behind ours.
        kept_until = claims.exp + 10 * LEEWAY_SECONDS
        if why := self._replay.why_not(claims.iss, claims.jti, claims.iat, kept_until):
            raise Refused(why)
        return Caller(client, f"{claims.iss} {claims.tenant}" if claims.tenant else claims.iss)


def _unverified(token: str) -> tuple[_Header, _Claims]:
    try:
        header, claims, _ = token.split(".")
        return _header(base64url_decode(header)), _claims(base64url_decode(claims))
    except msgspec.ValidationError as error:
        raise Refused(f"the token is incomplete: {error}") from None
    except (ValueError, *NOT_JSON):
        raise Refused("the token is not a JWT") from None
