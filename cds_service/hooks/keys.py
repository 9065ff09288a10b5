"""A client's public keys, read again when it rotates them."""

import logging
import threading
import time
from pathlib import Path

import jwt
import msgspec

from cds_service.config import Client
from cds_service.errors import BadInput
from cds_service.sources.server import Unreadable, download
from cds_service.terminology.tables import read_text

log = logging.getLogger(__name__)

# An unknown key id makes us look again, but no more often than this.
RETRY_SECONDS = 10
# A withdrawn key stops working within this time.
KEEP_SECONDS = 300
_FETCH_SECONDS = 3

Jwk = dict[str, object]


class _KeySet(msgspec.Struct):
    keys: list[Jwk]


class Keys:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._keys: dict[str, Jwk] = {}
        self._prepared: dict[tuple[str, str], jwt.PyJWK] = {}
        self._stale_at = self._retry_at = 0.0
        if client.jwks_file:
            self._load()

    def get(self, key_id: str, algorithm: str) -> jwt.PyJWK:
        if key_id not in self._keys or time.monotonic() > self._stale_at:
            self._refresh(key_id)
        prepared = self._prepared
        if (key := prepared.get((key_id, algorithm))) is None:
            jwk = self._keys.get(key_id)
            if jwk is None or jwk.get("alg", algorithm) != algorithm:
                raise jwt.InvalidKeyError("no key with that id for that algorithm")
            key = prepared[key_id, algorithm] = jwt.PyJWK(jwk, algorithm)
        return key

    def _refresh(self, key_id: str) -> None:
        with self._lock:
            now = time.monotonic()
            if now < self._retry_at or (key_id in self._keys and now <= self._stale_at):
                return
            first = not self._keys
            try:
                self._load()
            except BadInput as error:
                log.warning("%s", error)
            # The very first reading does not use up the look that a rotation needs.
            if not (first and self._keys):
                self._retry_at = time.monotonic() + RETRY_SECONDS

    def _load(self) -> None:
        path, url = self._client.jwks_file, self._client.jwks_url or ""
        try:
            text = (
                read_text(Path(path)) if path else download(url, time.monotonic() + _FETCH_SECONDS)
            )
            found = msgspec.json.decode(text, type=_KeySet).keys
        except (Unreadable, msgspec.DecodeError) as error:
            raise BadInput(f"{path or url}: not a readable JSON Web Key Set: {error}") from None
        keys = {str(k["kid"]): k for k in found if "kid" in k and k.get("kty") in ("RSA", "EC")}
        if any("d" in key for key in keys.values()):
            raise BadInput(f"{path or url}: holds a private key; give only the public one")
        if not keys and not self._keys:
            raise BadInput(f"{path or url}: holds no RSA or EC key with a kid")
        self._keys, self._prepared = keys, {}
        self._stale_at = time.monotonic() + KEEP_SECONDS
