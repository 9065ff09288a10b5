"""The configuration file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from cds_service.errors import BadInput
from cds_service.features.registry import FEATURES
from cds_service.sources.addresses import is_same, is_web_address, why_unsafe
from cds_service.sources.remote import Remote
from cds_service.store import SQLITE
from cds_service.terminology.systems import STANDARD, plain
from cds_service.terminology.tables import read_text, suggestion

_POSTGRESQL = "postgresql://", "postgres://", "postgresql+psycopg://"
_NO_FILE = "", ":memory:"
_USER = re.compile(r"(https?://\S+/)?Practitioner(Role)?/[^\s/*]+")
_ORIGIN = re.compile(r"https?://(\*\.)?[A-Za-z0-9.-]+(:\d+)?")


class Registration(Struct, frozen=True, forbid_unknown_fields=True):
    """Pages of ours, as they are registered with one EHR."""

    client_id: Annotated[str, Meta(min_length=1)]
    # The environment variable that holds a confidential client's secret.
    secret_env: str | None = None
    # The version of SMART's scopes. By default, the one that the server says it takes.
    scopes: Literal["v1", "v2"] | None = None
    # The origins that may show them in a frame. By default any for the app, none for the worklist.
    frame_origins: tuple[str, ...] = ()
    session_minutes: Annotated[float, Meta(gt=0, le=720)] = 60

    def secret(self) -> str | None:
        if self.secret_env and not os.environ.get(self.secret_env):
            raise BadInput(f"secret_env names {self.secret_env}, which is not set")
        return os.environ[self.secret_env] if self.secret_env else None


class App(Registration, frozen=True):
    # Whether to ask for the right to write answers to the chart.
    write: bool = True


class Worklist(Registration, frozen=True):
    # Who may open it, each as the `fhirUser` of their sign-in.
    users: tuple[str, ...] = ()


class Census(Struct, frozen=True, forbid_unknown_fields=True):
    # The source: files, or a server.
    paths: tuple[str, ...] = ()
    remote: Remote | None = None
    # The FHIR base at which hook calls and users know these patients.
    server: str | None = None
    screen_hours: Annotated[float, Meta(gt=0, le=168)] = 24
    # This long after 05:00, a list that is not there counts as missing.
    due_minutes: Annotated[float, Meta(ge=0, le=1080)] = 120


class Client(Struct, frozen=True, forbid_unknown_fields=True):
    issuer: str
    jwks_file: str | None = None
    jwks_url: str | None = None
    fhir_servers: tuple[str, ...] = ()
    # Accepted beside the exact URL called; Epic sites type theirs in.
    audiences: tuple[str, ...] = ()
    # For an issuer that signs for many hospitals: the `tenant` that its tokens must name.
    tenant: str | None = None
    app: App | None = None
    census: Census | None = None
    worklist: Worklist | None = None

    @property
    def name(self) -> str:
        return f"{self.issuer} {self.tenant}" if self.tenant else self.issuer

    @property
    def census_server(self) -> str | None:
        """As fhir_servers writes it; empty if no server is named, and None if it is not clear."""
        census, listed = self.census or Census(), self.fhir_servers
        if named := census.server or (census.remote and census.remote.server):
            # Ids that were read elsewhere need not be those of the listed servers.
            other = named if census.server or not listed else None
            found = next((base for base in listed if is_same(base, named)), other)
            return found and found.rstrip("/")
        return None if len(listed) > 1 else "".join(listed).rstrip("/")


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    public_url: str | None = None
    clients: tuple[Client, ...] = ()
    cors_origins: tuple[str, ...] = ()
    plain_http_hosts: tuple[str, ...] = ()
    deadline_seconds: Annotated[float, Meta(gt=0, le=120)] = 3
    store: str = "sqlite:///delirium.db"
    # At least as long as an override keeps a card quiet.
    retention_days: Annotated[float, Meta(ge=3, le=36500)] = 365
    timezone: str | None = None
    models_dir: str | None = None
    models: tuple[str, ...] = ("surge-ahead",)
    # The risk above which the daily model flags a patient. By default, the one in its file.
    daily_threshold: Annotated[float, Meta(gt=0, lt=1)] | None = None
    inpatient_classes: tuple[str, ...] = ("IMP", "ACUTE", "NONAC", "OBSENC")
    # Local classes that are no stay, and so give the census no doubt.
    outpatient_classes: tuple[str, ...] = ()
    mappings: tuple[str, ...] = ()
    tables_dir: str | None = None
    rxnorm: str | None = None
    code_systems: dict[str, str] = {}
    windows: dict[str, Annotated[float, Meta(gt=0, le=36500)]] = {}


def load(path: Path | None) -> Config:
    if path is None:
        return Config()
    text = read_text(path)
    try:
        settings = tomllib.loads(text)
        _check_placement(settings)
        config = msgspec.convert(settings, Config, strict=False)
        _check(config)
    except tomllib.TOMLDecodeError as error:
        hint = "; write Windows paths with forward slashes" if ":\\" in text else ""
        raise BadInput(f"{path}: {error}{hint}") from None
    except (msgspec.ValidationError, ValueError) as error:
        raise BadInput(f"{path}: {error}") from None

    def beside(name: str | None) -> str | None:
        return name and str(path.parent / name)

    config = replace(
        config,
        clients=tuple(
            replace(c, jwks_file=beside(c.jwks_file), census=_located(c.census, path.parent))
            for c in config.clients
        ),
        store=_absolute(config.store, path.parent),
        models_dir=beside(config.models_dir),
        rxnorm=beside(config.rxnorm),
        tables_dir=beside(config.tables_dir),
        mappings=tuple(str(path.parent / name) for name in config.mappings),
    )
    for key, place in (("tables_dir", config.tables_dir), ("rxnorm", config.rxnorm)):
        if place and not Path(place).exists():
            raise BadInput(f"{path}: {key} {place!r} does not exist")
    return config


def _located(census: Census | None, folder: Path) -> Census | None:
    if census is None:
        return None
    paths = tuple(str(folder / name) for name in census.paths)
    return replace(census, paths=paths, remote=census.remote and census.remote.beside(folder))


def _absolute(store: str, folder: Path) -> str:
    file = store.removeprefix(SQLITE)
    return store if file == store else f"{SQLITE}{(folder / file).absolute()}"


def _check_placement(settings: dict[str, object]) -> None:
    """TOML puts a line under the last heading above it, which is easy to overlook."""
    for heading, section in settings.items():
        if isinstance(section, dict):
            for key in section.keys() & set(Config.__struct_fields__):
                raise ValueError(f"move {key} above the line [{heading}]")


def _check(config: Config) -> None:
    is_file = config.store.startswith(SQLITE) and config.store[len(SQLITE) :] not in _NO_FILE
    if not (is_file or config.store.startswith(_POSTGRESQL)):
        raise ValueError("store: write sqlite:///FILE or postgresql://user@host/database")
    if config.timezone:
        try:
            ZoneInfo(config.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f"unknown timezone {config.timezone!r}; write it like 'Europe/Berlin'"
            ) from None
    for url in [*filter(None, [config.public_url]), *config.cors_origins]:
        if not is_web_address(url):
            raise ValueError(f"{url!r} is not an http or https address")
    for name in {*config.inpatient_classes} & {*config.outpatient_classes}:
        raise ValueError(f"{name!r} is in both inpatient_classes and outpatient_classes")
    for name in config.windows.keys() - FEATURES.keys():
        raise ValueError(f"windows: unknown input {name!r}{suggestion(name, FEATURES)}")
    for system in config.code_systems.values():
        if plain(system) not in STANDARD.values():
            raise ValueError(f"code_systems: {system!r} is not a standard system that we read")
    if len({client.name for client in config.clients}) < len(config.clients):
        raise ValueError("two clients have the same issuer, and no different tenant")
    for client in config.clients:
        if bool(client.jwks_file) == bool(client.jwks_url):
            raise ValueError(f"client {client.issuer!r} needs one of jwks_file and jwks_url")
        for url in filter(None, [*client.fhir_servers, client.jwks_url]):
            if why := why_unsafe(url, config.plain_http_hosts):
                raise ValueError(why)
        _check_census(client, config)
    _check_pages(config, "app")
    _check_pages(config, "worklist")


def _check_census(client: Client, config: Config) -> None:
    if client.census and client.census.remote:
        if client.census.paths:
            raise ValueError("census: give either paths or [clients.census.remote]")
        client.census.remote.check(config.plain_http_hosts)
    server = client.census_server
    if server is None and (client.census or client.worklist):
        raise ValueError(
            f"client {client.issuer!r}: set `server` in [clients.census] to one of its fhir_servers"
        )
    if server and not is_web_address(server):
        raise ValueError(f"census: server {server!r} is not an http or https address")
    if not client.worklist:
        return
    if server not in [base.rstrip("/") for base in client.fhir_servers]:
        raise ValueError(f"client {client.issuer!r}: list its census's server in fhir_servers")
    for user in client.worklist.users:
        if not _USER.fullmatch(user):
            raise ValueError(f"worklist: write the user {user!r} like 'Practitioner/123'")


def _check_pages(config: Config, kind: str) -> None:
    registered = set()
    for client in config.clients:
        if not (pages := getattr(client, kind)):
            continue
        if not client.fhir_servers:
            raise ValueError(f"client {client.issuer!r} has an app, so it needs fhir_servers")
        if config.public_url and (why := why_unsafe(config.public_url, config.plain_http_hosts)):
            raise ValueError(f"public_url: {why}")
        for origin in pages.frame_origins:
            if not _ORIGIN.fullmatch(origin):
                raise ValueError(f"frame_origins: write {origin!r} like 'https://ehr.example.org'")
        for server in {base.rstrip("/").lower() for base in client.fhir_servers}:
            if (server, pages.client_id) in registered:
                raise ValueError(f"clients that share {server} need different {kind} client_ids")
            registered.add((server, pages.client_id))
