"""A client's public keys, read again when it rotates them."""

import logging
import threading
import time
from pathlib import Path

import jwt
import msgspec

from cds_service.config import Client
from cds_service.errors import BadInput
from cds_service.hooks.slots import Slots
from cds_service.sources.server import Unreadable, download
from cds_service.terminology.tables import read_text

log = logging.getLogger(__name__)

ALGORITHMS = ("ES384", "RS384", "ES256", "RS256", "ES512", "RS512")
# An unknown key id makes us look again, but no more often than this.
RETRY_SECONDS = 10
# A withdrawn key stops working within this time.
KEEP_SECONDS = 300
# Calls that wait at once for a client's keys.
MOST_WAITING = 64
_FETCH_SECONDS = 3
_FEWEST_RSA_BITS = 2048

Jwk = dict[str, object]


class _KeySet(msgspec.Struct):
    keys: list[Jwk]


class Keys:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._waiting = Slots(MOST_WAITING)
        self._keys: dict[str, Jwk] = {}
        self._prepared: dict[tuple[str, str], jwt.PyJWK] = {}
        self._stale_at = self._retry_at = 0.0
        if client.jwks_file:
            self.load()

    def get(self, key_id: str, algorithm: str) -> jwt.PyJWK:
        if key_id not in self._keys:
            with self._waiting as free:
                if free:
                    self._refresh(key_id)
        elif time.monotonic() > self._stale_at and not self._lock.locked():
            self._refresh(key_id)
        prepared = self._prepared
        if (key := prepared.get((key_id, algorithm))) is None:
            jwk = self._keys.get(key_id)
            if jwk is None or jwk.get("alg", algorithm) != algorithm:
                raise jwt.InvalidKeyError("no key with that id for that algorithm")
            key = jwt.PyJWK(jwk, algorithm)
            # This refuses a curve that is not the algorithm's.
            key.Algorithm.prepare_key(key.key)
            prepared[key_id, algorithm] = key
        return key

    def _refresh(self, key_id: str) -> None:
        with self._lock:
            now = time.monotonic()
            if now < self._retry_at or (key_id in self._keys and now <= self._stale_at):
                return
            first = not self._keys
            try:
                self.load()
            except BadInput as error:
                log.warning("%s", error)
            # The very first reading does not use up the look that a rotation needs.
            if not (first and self._keys):
                self._retry_at = time.monotonic() + RETRY_SECONDS

    def load(self) -> int:
        path, url = self._client.jwks_file, self._client.jwks_url or ""
        try:
            text = (
                read_text(Path(path)) if path else download(url, time.monotonic() + _FETCH_SECONDS)
            )
            found = msgspec.json.decode(text, type=_KeySet).keys
        except (Unreadable, msgspec.DecodeError) as error:
            raise BadInput(f"{path or url}: not a readable JSON Web Key Set: {error}") from None
        keys = {str(k["kid"]): k for k in found if "kid" in k and _can_verify(k)}
        if any("d" in key for key in found):
            raise BadInput(f"{path or url}: holds a private key; give only the public one")
        if not keys and not self._keys:
            raise BadInput(
                f"{path or url}: holds no EC key, nor an RSA key of 2,048 bits or more, with a kid"
            )
        self._keys, self._prepared = keys, {}
        self._stale_at = time.monotonic() + KEEP_SECONDS
        return len(keys)


def _can_verify(jwk: Jwk) -> bool:
    if jwk.get("kty") not in ("RSA", "EC") or jwk.get("use", "sig") != "sig":
        return False
    try:
        key = jwt.PyJWK(jwk).key
    except (jwt.PyJWTError, ValueError, TypeError):
        return False
    return jwk["kty"] == "EC" or bool(key.key_size >= _FEWEST_RSA_BITS)
