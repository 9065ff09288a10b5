"""Checks a site's set-up, and says how to mend what fails."""

import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import Literal

import click
import msgspec
from sqlalchemy import Engine

from cds_service import config
from cds_service.advice.interview import Interview
from cds_service.assess import Assessor
from cds_service.cli.census_checks import census_findings
from cds_service.cli.findings import Finding
from cds_service.cli.report import printable
from cds_service.config import Client, Config
from cds_service.errors import BadInput
from cds_service.features.registry import FEATURES
from cds_service.fhir.parts import NOT_JSON
from cds_service.fhir.resources import TYPE_NAMES
from cds_service.hooks.keys import Keys
from cds_service.hooks.links import launch_url
from cds_service.sources.addresses import why_unsafe
from cds_service.sources.search import OPTIONAL_TYPES
from cds_service.sources.server import Unreadable, download
from cds_service.sources.smart import AuthServer
from cds_service.store.engines import Unavailable, check_folder, engine_of, file_of, name_of
from cds_service.store.migrate import trial
from cds_service.store.schema import REVISION
from cds_service.versions import versions_of
from cds_service.web.app.launch import Launcher
from cds_service.web.signin import R, SignIn
from cds_service.web.worklist.access import Door

_SERVER_SECONDS = 15
_LOW_SPACE = 2**30
_SANDBOX = "https://sandbox.cds-hooks.org"
_CHECK_BASE = "list the base of the FHIR API, exactly as the EHR sends it in `fhirServer`"
_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}


class _Supported(msgspec.Struct):
    type: str = ""


class _Rest(msgspec.Struct):
    resource: list[_Supported] = []


class _Capabilities(msgspec.Struct, rename="camel"):
    resource_type: Literal["CapabilityStatement", "Conformance"]
    fhir_version: str = "unknown"
    rest: list[_Rest] = []


def run(config_file: Path) -> bool:
    """Whether nothing failed."""
    settings = config.load(config_file)
    checks = {
        "Configuration": _configuration(settings),
        "Tables and models": _tables(settings),
        "Store": _store(settings),
        "Temporary folder": _temporary_folder(),
    } | {f"Client {client.name}": _client(client, settings) for client in settings.clients}
    failures = 0
    for heading, findings in checks.items():
        click.echo(click.style(printable(heading), bold=True))
        for level, text, fix in findings:
            failures += level == "FAIL"
            click.echo(f"  {click.style(f'{level:<4}', fg=_COLOURS[level])}  {printable(text)}")
            if fix:
                click.echo(f"        Fix: {printable(fix)}")
    click.echo(f"\nChecks that failed: {failures}" if failures else "\nNo check failed.")
    return not failures


def _configuration(settings: Config) -> Iterator[Finding]:
    if not settings.public_url:
        yield Finding("FAIL", "public_url is not set", "set it to the address that EHRs call")
    elif why_unsafe(settings.public_url, ()):
        yield Finding("warn", "public_url is plain HTTP", "put a TLS proxy in front, and use https")
    else:
        yield Finding("ok", f"EHRs call {settings.public_url.rstrip('/')}/cds-services")
    if not settings.clients:
        yield Finding("FAIL", "no client is listed, so every call is refused", "add [[clients]]")
    if not settings.timezone:
        text = "timezone is not set, so dates without a zone are read in this machine's"
        yield Finding("warn", text, 'set the hospital\'s, as in timezone = "Europe/Berlin"')


def _tables(settings: Config) -> Iterator[Finding]:
    try:
        assessor = Assessor(settings)
        assessor.terms.load_all()
        if any(client.app for client in settings.clients):
            Interview(assessor.terms)
    except BadInput as error:
        yield Finding("FAIL", str(error), "mend that file, or the setting that names it")
        return
    versions = versions_of(assessor)
    yield Finding("ok", f"release {versions['release']}, tables {versions['tables']}")
    for name in settings.models:
        if (model := assessor.models.get(name)) and model.unfit:
            text = f"model {name} is unfit for patient care: {'; '.join(model.unfit)}"
            yield Finding("FAIL", text, "take it out of `models`: serve and census refuse it")
        elif version := versions["models"].get(name):
            yield Finding("ok", f"model {name} {version}")
        else:
            fix = "put its file in models_dir, or take it out of `models`"
            yield Finding("warn", f"model {name} is active, but not installed", fix)


def _store(settings: Config) -> Iterator[Finding]:
    try:
        engine = engine_of(settings.store, patience=5)
        check_folder(engine)
        yield from _open_store(engine)
    except Unavailable as error:
        fix = "see that the file is a store, is this user's, and has room to grow"
        if not file_of(engine):
            fix = (
                "see that the server runs and can be reached, that the database exists and this "
                "user may create tables in it, and that PGPASSWORD or PGPASSFILE is set"
            )
        yield Finding("FAIL", str(error), fix)
    except BadInput as error:
        yield Finding("FAIL", str(error), "mend that, or point `store` elsewhere")


def _open_store(engine: Engine) -> Iterator[Finding]:
    path, name = file_of(engine), name_of(engine)
    # Not created here: it would belong to whoever runs this command.
    revision = "" if path and not path.exists() else trial(engine)
    states = {"": "is new; `serve` will set it up", REVISION: "takes writes"}
    yield Finding("ok", f"{name} {states.get(revision, 'takes writes; `serve` will migrate it')}")
    if path and (free := shutil.disk_usage(path.parent).free) < _LOW_SPACE:
        yield Finding("warn", f"{free // 2**20} MiB are free", "make room, or cut retention_days")
    if engine.url.password or "password" in engine.url.query:
        yield Finding("warn", "the password is in the file", "use PGPASSWORD or PGPASSFILE")


def _temporary_folder() -> Iterator[Finding]:
    try:
        with TemporaryFile() as file:
            file.write(bytes(4 * 2**20))
            file.flush()
        yield Finding("ok", f"{gettempdir()} takes writes")
    except OSError as error:
        yield Finding("FAIL", str(error), "set TMPDIR to a folder with 4 MiB free")


def _client(client: Client, settings: Config) -> Iterator[Finding]:
    if client.issuer.rstrip("/") == _SANDBOX:
        text = "anyone can sign as the CDS Hooks sandbox: its private key is public"
        yield Finding("warn", text, "remove this client before the service sees real patients")
    try:
        yield Finding("ok", f"usable keys: {Keys(client).load()}")
    except BadInput as error:
        fix = 'ask the EHR\'s team for its public JSON Web Key Set, which starts {"keys": ['
        yield Finding("FAIL", str(error), fix)
    if not client.fhir_servers:
        text = "no FHIR server is listed, so what prefetch lacks stays unknown"
        yield Finding("warn", text, "add the `fhirServer` that it sends to fhir_servers")
    for base in client.fhir_servers:
        yield from _fhir_server(base.rstrip("/"), settings.deadline_seconds)
    if client.app:
        yield from _pages(
            Launcher, client.app, launch_url(settings, client), client.fhir_servers, settings
        )
        yield from _retention(settings)
    if worklist := client.worklist:
        url = Door.launch_url(settings, client, worklist)
        yield from _pages(Door, worklist, url, [client.census_server or ""], settings)
    yield from census_findings(client, settings)


def _pages(
    kind: type[SignIn[R]], registered: R, url: str, servers: Iterable[str], settings: Config
) -> Iterator[Finding]:
    name = kind.name
    yield Finding("ok", f"the {name}'s launch URL is {url}")
    yield Finding("ok", f"the {name}'s redirect URI is {kind.redirect_uri(settings)}")
    try:
        registered.secret()
    except BadInput as error:
        yield Finding("FAIL", str(error), "set it, or take secret_env out for a public client")
    for base in servers:
        deadline = time.monotonic() + _SERVER_SECONDS
        try:
            found = AuthServer(base.rstrip("/"), settings.plain_http_hosts, deadline).discover()
        except Unreadable as error:
            fix = f"have SMART App Launch switched on there, or take [clients.{name}] out"
            yield Finding("FAIL", f"the {name} cannot sign in at {base}: {error}", fix)
        else:
            scope = kind.scope(registered, found, launched=True)
            yield Finding("ok", f"the {name} asks {found.authorization_endpoint} for: {scope}")


def _retention(settings: Config) -> Iterator[Finding]:
    longest = max(settings.windows.get(name, feature.window) for name, feature in FEATURES.items())
    if settings.retention_days < longest:
        text = (
            f"answers are deleted after {settings.retention_days:g} days, though some hold for "
            f"{longest:g}; a copy in the EHR of one that was taken back may then count again"
        )
        yield Finding("warn", text, f"set retention_days to {longest:g} or more")


def _fhir_server(base: str, deadline_seconds: float) -> Iterator[Finding]:
    began = time.monotonic()
    try:
        reply = download(f"{base}/metadata", began + _SERVER_SECONDS)
        found = msgspec.json.decode(reply, type=_Capabilities)
    except Unreadable as error:
        yield _unreachable(base, error)
        return
    except NOT_JSON:
        yield Finding("FAIL", f"{base}/metadata is no CapabilityStatement in JSON", _CHECK_BASE)
        return
    seconds = time.monotonic() - began
    if not found.fhir_version.startswith(("4.0", "4.3")):
        yield Finding("FAIL", f"{base} speaks FHIR {found.fhir_version}", "list its R4 address")
        return
    yield Finding("ok", f"{base} speaks FHIR {found.fhir_version}; {seconds * 1000:.0f} ms")
    supported = {resource.type for rest in found.rest for resource in rest.resource}
    if missing := sorted({*TYPE_NAMES, "Patient"} - OPTIONAL_TYPES - supported):
        fix = "have them switched on; until then, cards will name them as unread"
        yield Finding("warn", f"{base} does not list {', '.join(missing)}", fix)
    if seconds > deadline_seconds:
        yield Finding("warn", "that is slower than deadline_seconds", "raise it, if the EHR waits")


def _unreachable(base: str, error: Unreadable) -> Finding:
    text = f"{base}/metadata: {error}"
    if error.status in (401, 403):
        fix = f"try it with DELIRIUM_CDS_TOKEN set: assess --server {base} --patient ID"
        return Finding("warn", f"{text}; it can be reached, but wants a token", fix)
    if 300 <= error.status < 429:
        return Finding("FAIL", text, _CHECK_BASE)
    fix = (
        "see that it is up and that the firewall lets this machine reach it; "
        "for a private certificate authority, set SSL_CERT_FILE"
    )
    return Finding("FAIL", text, fix)
