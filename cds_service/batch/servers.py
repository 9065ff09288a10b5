"""A FHIR server as the source of a batch."""

from collections import defaultdict
from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cds_service.batch.results import Done, Failed, T, attempt, quietly
from cds_service.batch.searches import Searches
from cds_service.batch.survey import File
from cds_service.chart.records import Records
from cds_service.errors import BadInput
from cds_service.fhir.resources import Encounter
from cds_service.sources.backend import Access
from cds_service.sources.bulk import export
from cds_service.sources.downloads import Channel
from cds_service.sources.losses import Lost
from cds_service.sources.patience import OutOfTime, Patience
from cds_service.sources.remote import Remote
from cds_service.sources.search import OPTIONAL_TYPES

if TYPE_CHECKING:
    from cds_service.batch.run import Batch


def exported(
    batch: "Batch[Any]", remote: Remote, at: float, folder: Path
) -> tuple[list[File], list[Lost]]:
    names = remote.type_names(batch.types)
    found = export(_channel(batch, remote), names, at, folder, batch.progress or quietly)
    came = {part.type for part in found.parts}
    for lost in found.lost:
        if lost.type in {"Patient", "Encounter"} - came:
            raise BadInput(f"{remote.server}: nobody can be listed: {lost.name}: {lost.why}")
    files = [
        File(number, part.name, part.path, {part.type} - {""}, part.type, part.entries)
        for number, part in enumerate(found.parts)
    ]
    return files, found.lost


def searched(
    batch: "Batch[T]", remote: Remote, at: float
) -> Generator[Done[T] | Failed, None, None]:
    batch.account.incomplete |= lacking(remote, batch.types)
    searches = Searches(_channel(batch, remote), batch.assessor, batch.account)
    try:
        ids = [key for key in searches.candidates(at) if not batch.only or key in batch.only]
    except OutOfTime as error:
        raise BadInput(f"{remote.server}: cannot search Encounters: {error}") from None
    with closing(searches.charts(ids, batch.types)) as charts:
        for done, chart in enumerate(charts, 1):
            if result := chart if isinstance(chart, Failed) else _result(batch, chart):
                yield result
            (batch.progress or quietly)("Assessing", done, len(ids))


def lacking(remote: Remote, types: Iterable[type]) -> dict[str, str]:
    """Many servers have none of the optional types, and then nothing is missing."""
    names = set(remote.missing_types) & {kind.__name__ for kind in types}
    return dict.fromkeys(sorted(names - OPTIONAL_TYPES), "the server does not offer them")


def _result(batch: "Batch[T]", chart: Records) -> Done[T] | Failed | None:
    if batch.select:
        stays = Records(chart.patient, defaultdict(list, {Encounter: chart.of(Encounter)}))
        if isinstance(chosen := attempt(batch.select, batch.assessor, stays), Failed):
            return chosen
        if not chosen.value:
            why = chart.gaps.get("Encounter")
            return Failed(chosen.patient, f"the Encounters cannot be read: {why}") if why else None
    return attempt(batch.job, batch.assessor, chart)


def _channel(batch: "Batch[Any]", remote: Remote) -> Channel:
    patience, names = Patience(remote.wait_minutes), remote.type_names(batch.types)
    access = Access(remote, batch.assessor.config.plain_http_hosts, names, patience)
    return Channel(remote, access, patience)
