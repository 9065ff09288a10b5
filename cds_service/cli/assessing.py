"""The assess command."""

import os
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import click
import msgspec

from cds_service import config
from cds_service.assess import Assessor
from cds_service.batch.run import Batch
from cds_service.chart.records import Records
from cds_service.cli.loading import instant_of, progress, values
from cds_service.cli.report import report
from cds_service.errors import BadInput
from cds_service.fhir.decode import Page
from cds_service.sources.addresses import why_unsafe

# Nobody is waiting at a bedside, so a server gets longer than it does in a hook call.
SERVER_SECONDS = 120


def run(
    paths: Sequence[Path],
    server: str | None,
    patients: Sequence[str],
    config_file: Path | None,
    at: str | None,
    surgery: str | None,
    as_json: bool,
    scheduler: str | None,
    workers: int | None,
) -> None:
    if bool(paths) == bool(server):
        raise BadInput("give either files or --server")
    if server and scheduler:
        raise BadInput("--scheduler is for files")
    assessor = Assessor(config.load(config_file))
    job = partial(_text, instant_of(at, assessor.calendar), surgery, as_json, not server)
    if server:
        for records in _from_server(assessor, server, patients):
            click.echo(job(assessor, records))
        return
    batch = Batch(assessor, job, only=patients, scheduler=scheduler, workers=workers)
    with values(batch, paths, printing=True) as texts:
        for text in texts:
            click.echo(text)
    if batch.account.failed:
        raise SystemExit(1)


def _text(
    at: float | None,
    surgery: str | None,
    as_json: bool,
    daily: bool,
    assessor: Assessor,
    records: Records,
) -> bytes | str:
    assessment = assessor.assess(records, at, surgery=surgery, daily=daily)
    return msgspec.json.encode(assessment.to_json()) if as_json else report(assessment)


def _from_server(assessor: Assessor, base: str, patients: Sequence[str]) -> Iterator[Records]:
    from cds_service.sources.ehr import FHIR_ID, NoPatient, WrongPatient, gather
    from cds_service.sources.server import Server

    if why := why_unsafe(base, assessor.config.plain_http_hosts):
        raise BadInput(f"--server {why}")
    if not patients:
        raise BadInput("--server needs --patient ID")
    token = os.environ.get("DELIRIUM_CDS_TOKEN", "").strip() or None
    for patient in progress(patients, "Assessing", printing=True):
        if not FHIR_ID.fullmatch(patient):
            raise BadInput(f"--patient {patient!r}: give the bare id, as in 123 for Patient/123")
        server = Server(base.rstrip("/"), time.monotonic() + SERVER_SECONDS, token)
        try:
            records = gather(patient, assessor.queries, {}, Page(), server)
        except NoPatient as error:
            raise BadInput(f"{base}: cannot read Patient/{patient}: {error}") from None
        except WrongPatient:
            raise BadInput(f"{base}: answered Patient/{patient} with another patient") from None
        if why := records.gaps.get("Patient", ""):
            raise BadInput(f"{base}: cannot read Patient/{patient}: {why}")
        yield records
