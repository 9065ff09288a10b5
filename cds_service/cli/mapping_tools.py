"""The mappings commands."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click
import msgspec

from cds_service import config
from cds_service.assess import Assessor
from cds_service.cli.loading import instant_of, progress, read_export
from cds_service.cli.report import printable, wrapped
from cds_service.coverage.summary import Coverage, measure
from cds_service.coverage.unmapped import Unmapped
from cds_service.errors import BadInput
from cds_service.terminology import site
from cds_service.terminology.drug_codes import RELEASE_COLUMNS
from cds_service.terminology.rxnorm import import_release
from cds_service.terminology.tables import Tables

_SHOWN = 10
# What a spreadsheet would run as a formula, or turn into a number or a date that is not the same.
_NOT_KEPT_AS_TEXT = re.compile(
    r"[=+\-@'].*|0\d+(\.\d*)?|\d{12,}|\d+\.\d*0|\d+e\d+|\d\d?[-/.]\d\d?([-/.]\d+)?|(19|[2-9]\d)\d\d-[1-9]",
    re.IGNORECASE | re.DOTALL,
)


def coverage(
    paths: Sequence[Path], config_file: Path | None, at: str | None, out: Path | None, as_json: bool
) -> None:
    if out and out.exists():
        raise BadInput(f"{out}: exists already, and may hold your work; choose another name")
    assessor = Assessor(config.load(config_file))
    instant = instant_of(at, assessor.calendar)
    export = read_export(paths)
    patients = progress(export.patients, "Assessing")
    found = measure(assessor, export.pages, patients, export.skipped, instant)
    if out:
        header = *site.COLUMNS, "suggested", "name", "records", "kind", *site.OPTIONAL_COLUMNS
        _write(out, header, map(_to_fill_in, found.unrecognised))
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
    _write(out, RELEASE_COLUMNS, ((*row[:4], _as_text(row[4])) for row in rows))
    click.echo(f"Wrote {len(rows):,} codes to {out}. Use them with this in the configuration:")
    click.echo(f'rxnorm = "{out.resolve().as_posix()}"')


def _to_fill_in(row: Unmapped) -> tuple[object, ...]:
    system, code, name = map(_as_text, (row.system, row.code, row.name))
    return system, code, "", row.suggested, name, row.records, row.kind, "", "", ""


def _as_text(cell: str) -> str:
    return f"'{cell}" if _NOT_KEPT_AS_TEXT.fullmatch(cell.strip()) else cell


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Whole or not at all, with the mark that Excel needs to read UTF-8."""
    draft = path.with_name(f"{path.name}.part")
    try:
        with draft.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise BadInput(f"{path}: {error.strerror}") from None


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
    for cause, count in found.skipped.items():
        yield wrapped(f"{count:>7,}  {cause}", hanging=" " * 9)


def _heading(text: str) -> str:
    return "\n" + click.style(text, bold=True)
