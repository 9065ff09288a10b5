"""One user's visit to one patient."""

import hashlib
import time
from dataclasses import dataclass, field

import msgspec

from cds_service.config import App
from cds_service.hooks.service import Service
from cds_service.sources.server import Server
from cds_service.store.schema import PatientKey
from cds_service.store.sessions import SessionRow
from cds_service.web.pages import Problem
from cds_service.web.signin import server_of

OPEN_AGAIN = "Open the app again from the card in the EHR."


class Access(msgspec.Struct, frozen=True):
    """What the launch established. It never leaves the server."""

    key: PatientKey
    user: str
    user_name: str
    token: str
    scope: str
    # The orders that were being signed, as a Bundle. None if the card's are no longer held.
    drafts: str | None

    def __repr__(self) -> str:
        return "Access()"


_access = msgspec.msgpack.Decoder(Access).decode


@dataclass
class Session:
    service: Service
    row: SessionRow
    access: Access
    app: App
    expires: float
    chart: bytes = field(default=b"", repr=False)

    @classmethod
    def begin(cls, service: Service, access: Access, app: App) -> "Session":
        row, expires = SessionRow(service.keeper.database), time.time() + app.session_minutes * 60
        row.create(msgspec.msgpack.encode(access), expires)
        return cls(service, row, access, app, expires)

    @classmethod
    def resume(cls, service: Service, secret: str) -> "Session":
        row = SessionRow(service.keeper.database, secret)
        if contents := row.read():
            access = _access(contents.access)
            for client in service.config.clients:
                listed = access.key.server in (base.rstrip("/") for base in client.fhir_servers)
                if client.name == access.key.client and client.app and listed:
                    return cls(service, row, access, client.app, contents.expires, contents.chart)
        raise Problem(401, "This session has ended", OPEN_AGAIN)

    @property
    def label(self) -> str:
        """The same for this user and patient in any session, to find unsaved answers by."""
        return digest_of(self.access.key, self.access.user)

    def server(self) -> Server:
        return server_of(self.service, *self.access.key[:2], self.access.token)


def digest_of(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:32]
