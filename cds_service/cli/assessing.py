"""The assess command."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click
import msgspec

from cds_service import config
from cds_service.assess import Assessor
from cds_service.chart.records import Records
from cds_service.cli.loading import instant_of, progress, read_export
from cds_service.cli.report import printable, report
from cds_service.errors import BadInput
from cds_service.fhir.decode import Page
from cds_service.sources.addresses import why_unsafe

# Nobody is waiting at a bedside, so a server gets longer than it does in a hook call.
SERVER_SECONDS = 120
_MOST_WARNINGS = 20


def run(
    paths: Sequence[Path],
    server: str | None,
    patients: Sequence[str],
    config_file: Path | None,
    at: str | None,
    surgery: str | None,
    as_json: bool,
) -> None:
    if bool(paths) == bool(server):
        raise BadInput("give either files or --server")
    assessor = Assessor(config.load(config_file))
    instant = instant_of(at, assessor.calendar)
    charts = _from_server(assessor, server, patients) if server else _from_files(paths, patients)
    for records in charts:
        assessment = assessor.assess(records, instant, surgery=surgery)
        click.echo(msgspec.json.encode(assessment.to_json()) if as_json else report(assessment))


def _from_files(paths: Sequence[Path], wanted: Sequence[str]) -> Iterable[Records]:
    export = read_export(paths)
    for cause, count in export.skipped.most_common(_MOST_WARNINGS):
        click.echo(printable(f"Warning: {cause} ({count} skipped)"), err=True)
    if len(export.skipped) > _MOST_WARNINGS:
        click.echo(f"Warning: and {len(export.skipped) - _MOST_WARNINGS} more like these", err=True)
    if missing := set(wanted) - {records.patient.key for records in export.patients}:
        raise BadInput(f"--patient {min(missing)!r}: not in the files")
    chosen = [r for r in export.patients if not wanted or r.patient.key in wanted]
    return progress(chosen, "Assessing", printing=True)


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
