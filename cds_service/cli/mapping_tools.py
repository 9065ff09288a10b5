"""The mappings commands."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import click
import msgspec

from cds_service import config
from cds_service.assess import Assessor
from cds_service.batch.run import Batch
from cds_service.cli.loading import bars, instant_of, succeeded
from cds_service.cli.report import printable, wrapped
from cds_service.coverage.summary import Coverage, count, measure, total
from cds_service.coverage.unmapped import Unmapped
from cds_service.errors import BadInput
from cds_service.outputs import write_csv
from cds_service.terminology import site
from cds_service.terminology.drug_codes import RELEASE_COLUMNS
from cds_service.terminology.rxnorm import import_release
from cds_service.terminology.tables import Tables

_SHOWN = 10


def coverage(
    paths: Sequence[Path],
    config_file: Path | None,
    at: str | None,
    out: Path | None,
    as_json: bool,
    scheduler: str | None,
    workers: int | None,
) -> None:
    if out and out.exists():
        raise BadInput(f"{out}: exists already, and may hold your work; choose another name")
    assessor = Assessor(config.load(config_file))
    job = partial(count, instant_of(at, assessor.calendar))
    batch = Batch(assessor, job, strays=True, scheduler=scheduler, workers=workers)
    with bars() as batch.progress, batch.files(paths) as results:
        counts = total(succeeded(results))
    found = measure(counts, assessor.terms, batch.account.skipped)
    if out:
        header = *site.COLUMNS, "suggested", "name", "records", "kind", *site.OPTIONAL_COLUMNS
        write_csv(out, header, map(_to_fill_in, found.unrecognised))
    if as_json:
        rows = [row._asdict() for row in found.unrecognised]
        click.echo(msgspec.json.encode(msgspec.structs.asdict(found) | {"unrecognised": rows}))
        return
    click.echo("\n".join(_report(found)))
    hint = (
        f"Fill in the concept column of {out}."
        if out
        else "--out FILE.csv writes these codes to fill in."
    )
    click.echo(f"\n{hint}" if found.unrecognised else "")


def import_rxnorm(release: Path, out: Path) -> None:
    rows = import_release(release, Tables())
    write_csv(out, RELEASE_COLUMNS, rows, private=False)
    click.echo(f"Wrote {len(rows):,} codes to {out}. Use them with this in the configuration:")
    click.echo(f'rxnorm = "{out.resolve().as_posix()}"')


def _to_fill_in(row: Unmapped) -> tuple[object, ...]:
    return row.system, row.code, "", row.suggested, row.name, row.records, row.kind, "", "", ""


def _report(found: Coverage) -> Iterator[str]:
    yield _heading(f"Inputs known, of {found.patients:,} patients").lstrip("\n")
    for name, counts in found.inputs.items():
        why = "; ".join(f"{reason} ({n:,})" for reason, n in counts.unknown.items())
        yield wrapped(f"{name:<22}{counts.known / found.patients:>5.0%}  {why}", hanging=" " * 29)

    drugs = found.drugs
    yield _heading("Drug records resolved to ingredients, or known not to be drugs")
    for name, r in drugs.by_type.items():
        how = f"{r.by_code:,} by code, {r.by_name:,} by name, {r.not_drugs:,} not drugs"
        yield f"  {name:<26}{1 - r.unresolved / r.records:>7.1%} of {r.records:,}: {how}"
    if drugs.compared:
        yield f"  Code and name agree in {drugs.agreed:,} of {drugs.compared:,}. The code wins."
    for d in drugs.disagreements[:_SHOWN]:
        yield wrapped(f"{d.records:>7,}  {d.name}: the code says {d.code_says}", hanging=" " * 9)

    if found.code_systems:
        yield _heading("Local systems that look standard; if they are, add to the configuration")
        yield "  [code_systems]"
        for local, standard in found.code_systems.items():
            yield printable(f'  {json.dumps(local)} = "{standard}"')

    for kind in sorted({row.kind for row in found.unrecognised}):
        rows = [row for row in found.unrecognised if row.kind == kind]
        yield _heading(f"Not known by code: {kind} ({len(rows):,} codes)")
        for row in rows[:_SHOWN]:
            code = f"{row.system.rpartition('/')[2]}|{row.code}" if row.system else "(no code)"
            hint = f"  -> {row.suggested}?" if row.suggested else ""
            yield printable(f"  {row.records:>7,}  {code[:44]}  {row.name[:44]}{hint}")

    yield _heading("Skipped") + ("" if found.skipped else "\n  Nothing.")
    for cause, records in found.skipped.items():
        yield wrapped(f"{records:>7,}  {cause}", hanging=" " * 9)


def _heading(text: str) -> str:
    return "\n" + click.style(text, bold=True)
