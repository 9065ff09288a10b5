"""The label command. Heavy imports wait until it runs."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from cds_service.cli.options import batch_options, config_option
from cds_service.errors import BadInput

_METHODS = "icd", "kim", "keywords", "actions", "screen"


@click.command()
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--method", required=True, type=click.Choice(_METHODS), help="What decides a label.")
@click.option("--out", metavar="FILE.csv", required=True, type=click.Path(path_type=Path))
@config_option
@batch_options
def label(
    paths: Sequence[Path],
    method: str,
    out: Path,
    config_file: Path | None,
    scheduler: str | None,
    workers: int | None,
) -> None:
    """Label each past admission: delirium, none, or unknown.

    Beside the CSV it writes FILE.html, which compares all the methods.
    """
    from cds_service import config
    from cds_service.assess import Assessor
    from cds_service.batch.run import Batch
    from cds_service.cli.loading import collect, progress
    from cds_service.fhir.resources import CHART_TYPES
    from cds_service.outputs import write_whole
    from cds_service.study import extra
    from cds_service.study.labels.evidence import evidence_in
    from cds_service.study.labels.labelling import Labelling

    _check(out)
    site = Assessor(config.load(config_file))
    installed = site.models.get("actions")
    if method == "actions" and not installed:
        extra.require()
    batch = Batch(site, evidence_in, CHART_TYPES, scheduler=scheduler, workers=workers)
    labelling = Labelling(collect(batch, paths), method)
    if not labelling.admissions:
        classes = ", ".join(site.config.inpatient_classes)
        raise BadInput(f"{paths[0]}: no Encounter has one of the inpatient_classes ({classes})")
    if installed:
        labelling.use(installed)
    elif method == "actions":
        from cds_service.study.labels.fitting import fit

        labelling.use(*fit(labelling.admissions, site, progress))

    failed, skipped = batch.account.failed, batch.account.skipped.total()
    damage = f"{failed:,} patients and {skipped:,} records or files could not be read or used."
    page = labelling.report(site.terms.tables, [damage] if failed or skipped else [])
    write_whole({out: labelling.csv(), out.with_suffix(".html"): page})
    for caution in labelling.cautions:
        click.echo(f"Warning: {caution}", err=True)
    yes, no, unknown = map(labelling.labels.count, (True, False, None))
    click.echo(f"{yes:,} admissions with delirium, {no:,} without, {unknown:,} unknown.")
    click.echo(f"Wrote {out} and {out.with_suffix('.html')}.")


def _check(out: Path) -> None:
    """Before the long part. The ending also keeps it from replacing an export or its report."""
    from cds_service.study.labels.labelling import is_own_output

    if out.suffix.lower() != ".csv" or out.is_dir():
        raise BadInput(f"--out {out}: name a file that ends in .csv")
    nearest = next(place for place in out.absolute().parents if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise BadInput(f"--out {out}: {nearest} is not a folder that can be written to")
    for path in (out, out.with_suffix(".html")):
        readable = path.is_file() and os.access(path, os.R_OK)
        if path.exists() and not (readable and is_own_output(path)):
            raise BadInput(
                f"--out {out}: {path} exists, and is not as `label` writes it. "
                "Move it away, or choose another name"
            )
