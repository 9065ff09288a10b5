"""Who may open the worklist. It is asked at the sign-in, and again with every request."""

import time
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from cds_service.config import Client, Config, Worklist
from cds_service.hooks import logs
from cds_service.hooks.service import Service
from cds_service.sources.smart import Endpoints
from cds_service.store.rounds import User, add_view
from cds_service.store.sessions import SessionRow
from cds_service.web.pages import Problem
from cds_service.web.signin import Identity, SignIn, practitioner_in, scope_version

_KIND = "worklist"


class Session(NamedTuple):
    row: SessionRow
    user: User
    client: Client
    expires: float


class Door(SignIn[Worklist]):
    home, name, again = "/app/worklist", "worklist", "Sign in again."

    def registered(self, client: Client) -> tuple[Worklist, tuple[str, ...]] | None:
        servers = tuple(s for s in client.fhir_servers if s.rstrip("/") == client.census_server)
        return (client.worklist, servers) if client.worklist else None

    @classmethod
    def launch_url(cls, config: Config, client: Client, settings: Worklist) -> str:
        """Where there are several, it says which."""
        url = f"{(config.public_url or '').rstrip('/')}{cls.home}/launch"
        others = [c.worklist.client_id for c in config.clients if c.worklist and c is not client]
        named = {"client": settings.client_id} if others else {}
        named |= {"iss": client.census_server or ""} if settings.client_id in others else {}
        return f"{url}?{urlencode(named)}" if named else url

    @staticmethod
    def scope(settings: Worklist, endpoints: Endpoints, launched: bool) -> str:
        """The Practitioner is read for the user's name. No chart is."""
        read = "r" if scope_version(settings, endpoints) == "v2" else "read"
        return f"{'launch ' * launched}openid fhirUser user/Practitioner.{read}"

    def admit(self, who: Identity, settings: Worklist) -> dict[str, object]:
        database = self.service.keeper.database
        user = User(who.client.name, who.server, who.user, who.name)
        if not _allows(who.client, user):
            add_view(database, user, "refused", "", [], logs.request_id.get())
            advice = f"If you need it, ask your IT team to add {who.user} to its users."
            raise Problem(403, "You are not among the worklist's users", advice)
        row = SessionRow(database, kind=_KIND)
        row.create(msgspec.msgpack.encode(user), time.time() + settings.session_minutes * 60)
        return {"secret": row.secret, "iss": who.server, "client": settings.client_id}


def resume(service: Service, secret: str) -> Session:
    row = SessionRow(service.keeper.database, secret, _KIND)
    if contents := row.read():
        user = msgspec.msgpack.decode(contents.access, type=User)
        for client in service.config.clients:
            if _allows(client, user):
                return Session(row, user, client, contents.expires)
    raise Problem(401, "This session has ended", Door.again)


def _allows(client: Client, user: User) -> bool:
    if client.worklist is None or (client.name, client.census_server) != user.owner:
        return False
    return any(practitioner_in(one, user.server) == user.user_id for one in client.worklist.users)
