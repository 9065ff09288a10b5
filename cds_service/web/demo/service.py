"""The real service, set up to trust the mock EHR, with its store in a temporary folder."""

import json
from pathlib import Path
from urllib.parse import urlsplit

from sqlalchemy import delete

from cds_service.config import App, Client, Config, Worklist
from cds_service.hooks.service import Service
from cds_service.store import SQLITE
from cds_service.store.schema import metadata, used_tokens
from cds_service.web.demo.cds_client import ISSUER
from cds_service.web.demo.ehr import Ehr
from cds_service.web.demo.records import USER
from cds_service.web.demo.server_records import TIMEOUT_SECONDS

_DELETIONS = [delete(table) for table in metadata.sorted_tables[::-1] if table is not used_tokens]


def service_for(ehr: Ehr, origins: tuple[str, ...], folder: Path) -> Service:
    """`origins` are the demo's addresses, the main one first."""
    keys = folder / "keys.json"
    keys.write_text(json.dumps(ehr.client.jwks()))
    app = App(ehr.auth.app.client_id, frame_origins=origins) if ehr.auth else None
    worklist = Worklist(app.client_id, users=(USER,)) if app else None
    servers = (ehr.fhir_base,)
    config = Config(
        public_url=origins[0],
        clients=(
            Client(ISSUER, jwks_file=str(keys), fhir_servers=servers, app=app, worklist=worklist),
        ),
        store=f"{SQLITE}{folder / 'demo.db'}",
        deadline_seconds=TIMEOUT_SECONDS,
        # Whoever typed an http:// URL after --server has chosen plain HTTP for that host.
        plain_http_hosts=(urlsplit(ehr.fhir_base).hostname or "",),
    )
    return Service(config)


def empty_store(service: Service) -> None:
    """The store is the demo's own, so the service itself needs no way to be told to forget."""
    for statement in _DELETIONS:
        service.keeper.database.change(statement)
