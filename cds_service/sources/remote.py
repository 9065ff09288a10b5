"""The settings of a FHIR server as the census's source."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from cds_service.fhir.resources import CHART_TYPES
from cds_service.sources.addresses import why_unsafe

_MAY_LACK = sorted(
    {kind.__name__ for kind in CHART_TYPES} - {"Encounter"} | {"Location", "Medication"}
)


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
    # The types that the server does not have.
    missing_types: tuple[str, ...] = ()
    # Addresses on other hosts under which an export's files may be. They get no token.
    download_servers: tuple[str, ...] = ()
    # For an export and its downloads, or for all the searches.
    wait_minutes: Annotated[float, Meta(gt=0, le=1380)] = 120
    # How many charts or files are read at once.
    parallel: Annotated[int, Meta(ge=1, le=32)] = 4

    @property
    def base(self) -> str:
        return self.server.rstrip("/")

    def type_names(self, kinds: Iterable[type]) -> list[str]:
        """What to ask it for, to have charts of those records."""
        names = [
            "Patient",
            "Encounter",
            *(kind.__name__ for kind in kinds),
            "Medication",
            "Location",
        ]
        return [name for name in dict.fromkeys(names) if name not in self.missing_types]

    def check(self, plain_http_hosts: Collection[str]) -> None:
        for url in filter(None, [self.token_url, *self.download_servers]):
            if why := why_unsafe(url, plain_http_hosts):
                raise ValueError(why)
        if why := why_unsafe(self.server, plain_http_hosts):
            raise ValueError(why)
        for name in set(self.missing_types) - set(_MAY_LACK):
            raise ValueError(f"missing_types: {name!r} is not one of {', '.join(_MAY_LACK)}")
        if self.client_id and bool(self.key_file) == bool(self.key_env):
            raise ValueError("the census's client_id needs one of key_file and key_env")
        if not self.client_id and (self.key_file or self.key_env or self.token_url or self.scope):
            raise ValueError("the census's key, token_url and scope need a client_id")
        if self.read == "search" and (self.group or self.download_servers):
            raise ValueError('the census\'s group and download_servers need read = "export"')

    def beside(self, folder: Path) -> "Remote":
        return replace(self, key_file=self.key_file and str(folder / self.key_file))
