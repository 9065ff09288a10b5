"""Checks the caller's JWT: https://cds-hooks.hl7.org/2.0/#trusting-cds-clients"""

import heapq
import threading
import time
from collections.abc import Iterable

import jwt

from cds_service.config import Client
from cds_service.hooks.keys import Keys

ALGORITHMS = ("ES384", "RS384", "ES256", "RS256", "ES512", "RS512")
LEEWAY_SECONDS = 30
LONGEST_LIFE_SECONDS = 3600


class Refused(Exception):
    """The message is for our log alone, and holds nothing of the token."""


class Authenticator:
    def __init__(self, clients: Iterable[Client]) -> None:
        self._clients = {client.issuer: (client, Keys(client)) for client in clients}
        self._used = _UsedTokens()

    def client_of(self, authorization: str, url: str) -> Client:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Refused("no bearer token")
        try:
            return self._verify(token.strip(), url)
        except jwt.InvalidKeyError:
            raise Refused("the client has no such key") from None
        except jwt.InvalidAudienceError:
            raise Refused(f"the audience is not {url}") from None
        except jwt.PyJWTError as error:
            raise Refused(type(error).__name__) from None

    def _verify(self, token: str, url: str) -> Client:
        unverified = jwt.decode_complete(token, options={"verify_signature": False})
        issuer, header = unverified["payload"].get("iss"), unverified["header"]
        if not isinstance(issuer, str) or issuer not in self._clients:
            raise Refused("the issuer is not a configured client")
        if header.get("alg") not in ALGORITHMS:
            raise Refused("the algorithm is not allowed")
        client, keys = self._clients[issuer]
        # A jku in the header is never followed: keys come only from the configuration.
        claims = jwt.decode(
            token,
            keys.get(header.get("kid", ""), header["alg"]),
            algorithms=[header["alg"]],
            audience=[url, *client.audiences],
            leeway=LEEWAY_SECONDS,
            options={"require": ["exp", "iat", "jti"], "verify_sub": False},
        )
        expires = int(claims["exp"]) + LEEWAY_SECONDS
        if expires > time.time() + LONGEST_LIFE_SECONDS + 2 * LEEWAY_SECONDS:
            raise Refused("the token lives for over an hour")
        if not self._used.add((issuer, claims["jti"]), expires):
            raise Refused("the token was used before")
        return client


class _UsedTokens:
    """The ids that this process has seen, each until its token expires."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ids: set[tuple[str, str]] = set()
        self._by_expiry: list[tuple[int, tuple[str, str]]] = []

    def add(self, token_id: tuple[str, str], expires: int) -> bool:
        with self._lock:
            while self._by_expiry and self._by_expiry[0][0] < time.time():
                self._ids.remove(heapq.heappop(self._by_expiry)[1])
            if token_id in self._ids:
                return False
            self._ids.add(token_id)
            heapq.heappush(self._by_expiry, (expires, token_id))
            return True
