"""Users' sessions. The store holds neither a session's secret nor anything readable of it."""

import hmac
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import bindparam, delete, select, update

from cds_service.store.database import Database
from cds_service.store.engines import Unavailable
from cds_service.store.schema import sessions

_NONCE_BYTES = 12
_THIS = sessions.c.id == bindparam("key")
_READ = select(*sessions.c["expires", "access", "chart"]).where(_THIS)
_SET_CHART = update(sessions).where(_THIS).values(chart=bindparam("sealed"))
_DELETE = delete(sessions).where(_THIS)
_DELETE_UNTIL = _DELETE.where(sessions.c.expires <= bindparam("until"))


class Contents(NamedTuple):
    expires: float
    access: bytes
    # Empty until the chart has been read.
    chart: bytes


class SessionRow:
    def __init__(self, database: Database, secret: str | None = None, kind: str = "app") -> None:
        """Without a secret, it is a new one. A secret opens no session of another kind."""
        self.secret = secrets.token_urlsafe(32) if secret is None else secret
        self._database = database
        self._id = hmac.digest(self.secret.encode(), f"{kind} id".encode(), "sha256").hex()
        self._cipher = AESGCM(hmac.digest(self.secret.encode(), b"key", "sha256"))

    def create(self, access: bytes, expires: float) -> None:
        row = {"id": self._id, "expires": expires, "access": self._seal(access), "chart": b""}
        self._database.add(sessions, row)

    def read(self) -> Contents | None:
        """None if it has ended, or never was."""
        for expires, access, chart in self._database.read(_READ, key=self._id):
            if expires > time.time():
                with suppress(InvalidTag):
                    return Contents(expires, self._open(access), chart and self._open(chart))
        return None

    def set_chart(self, chart: bytes) -> None:
        self._database.change(_SET_CHART, key=self._id, sealed=self._seal(chart))

    def end(self) -> None:
        self._database.change(_DELETE, key=self._id)

    def _seal(self, plain: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, None)

    def _open(self, sealed: bytes) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)


@contextmanager
def turn(database: Database, name: str, seconds: float) -> Iterator[bool]:
    """A lock across workers and machines, as an empty row. Yields whether it was free."""
    now = time.time()
    database.change(_DELETE_UNTIL, key=name, until=now)
    row = {"id": name, "expires": now + seconds, "access": b"", "chart": b""}
    free = database.add(sessions, row)
    try:
        yield free
    finally:
        if free:
            # If ours has run out, the row may be the next holder's.
            with suppress(Unavailable):
                database.change(_DELETE_UNTIL, key=name, until=row["expires"])
