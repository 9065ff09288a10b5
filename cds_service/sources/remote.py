"""The settings of a FHIR server as the census's source."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from cds_service.sources.addresses import why_unsafe


class Remote(Struct, frozen=True, forbid_unknown_fields=True):
    server: str
    read: Literal["search", "export"] = "search"
    # The id of the Group to export. By default, the whole system.
    group: Annotated[str, Meta(pattern=r"^(?!\.+\Z)[A-Za-z0-9._\-]{1,256}\Z")] | None = None
    # For SMART Backend Services. The private key is in a file or an environment variable.
    client_id: str | None = None
    key_file: str | None = None
    key_env: str | None = None
    key_id: str | None = None
    # By default, as the server announces it.
    token_url: str | None = None
    # By default, to read the types that are needed.
    scope: str | None = None
    # Addresses outside `server` under which an export's status and files may be.
    download_servers: tuple[str, ...] = ()
    # For an export and its downloads, or for all the searches.
    wait_minutes: Annotated[float, Meta(gt=0, le=1380)] = 120
    # How many charts or files are read at once.
    parallel: Annotated[int, Meta(ge=1, le=32)] = 4

    @property
    def base(self) -> str:
        return self.server.rstrip("/")

    def check(self, plain_http_hosts: Collection[str]) -> None:
        for url in filter(None, [self.token_url, *self.download_servers]):
            if why := why_unsafe(url, plain_http_hosts):
                raise ValueError(why)
        if why := why_unsafe(self.server, plain_http_hosts):
            raise ValueError(why)
        if self.client_id and bool(self.key_file) == bool(self.key_env):
            raise ValueError("the census's client_id needs one of key_file and key_env")
        if not self.client_id and (self.key_file or self.key_env or self.token_url or self.scope):
            raise ValueError("the census's key, token_url and scope need a client_id")
        if self.read == "search" and (self.group or self.download_servers):
            raise ValueError('the census\'s group and download_servers need read = "export"')

    def beside(self, folder: Path) -> "Remote":
        return replace(self, key_file=self.key_file and str(folder / self.key_file))
