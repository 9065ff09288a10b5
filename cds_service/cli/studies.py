"""What train and validate share: the options, reading a cohort, and writing the files."""

import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import click
from msgspec.structs import replace

from cds_service import config
from cds_service.assess import Assessor
from cds_service.batch.run import Batch
from cds_service.cli.loading import collect, instant_of, progress
from cds_service.cli.report import wrapped
from cds_service.errors import BadInput
from cds_service.models.catalogue import read_model
from cds_service.models.recipes import RECIPES
from cds_service.models.safety import ASSESSED, LABELS
from cds_service.models.spec import Model, RecipeId
from cds_service.outputs import write_whole
from cds_service.study import folds
from cds_service.study.cohort import Cohort
from cds_service.study.evaluation import counts
from cds_service.study.inputs import About
from cds_service.study.outcomes import outcomes_of
from cds_service.study.plan import Plan
from cds_service.study.reading import Reader, cohort_of
from cds_service.study.registry import read_registry
from cds_service.study.report.findings import Report
from cds_service.terminology.tables import suggestion
from cds_service.versions import table_versions

T = TypeVar("T")

_QUIET_SECONDS = 10


def logged(items: Sequence[T], label: str) -> Iterator[T]:
    """A bar on a terminal. Elsewhere a line now and then, since fitting can take an hour."""
    shown = time.monotonic()
    for done, item in enumerate(progress(items, label)):
        if not sys.stderr.isatty() and (not done or time.monotonic() > shown + _QUIET_SECONDS):
            click.echo(f"{label}: {done + 1} of {len(items)}", err=True)
            shown = time.monotonic()
        yield item


def _is_table(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"):
        raise BadInput(f"{path}: a workbook; save its sheet as CSV UTF-8")
    if suffix == ".txt" and os.access(path, os.R_OK) and path.is_file():
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return not file.read(100).lstrip().startswith("{")
    return suffix in (".csv", ".tsv")


@dataclass
class Study:
    paths: Sequence[Path]
    out: Path
    config_file: Path | None
    labels: str | None
    columns: Sequence[str]
    since: str | None
    folds: int
    repeats: int
    split_date: str | None
    seed: int
    scheduler: str | None
    workers: int | None

    def __post_init__(self) -> None:
        """Whatever can be refused is refused before the long part."""
        self.site = Assessor(config.load(self.config_file))
        self.tables = table_versions(self.site)
        self._since = instant_of(self.since, self.site.calendar, "--since")
        split_at = instant_of(self.split_date, self.site.calendar, "--split-date")
        self.plan = Plan(self.folds, self.repeats, self.seed, split_at, self.split_date)
        installed = self.site.config.models_dir
        if installed and Path(installed).resolve() == self.out.resolve():
            raise BadInput(
                f"--out {self.out}: the service takes its models from there; choose another"
            )
        nearest = next(
            place for place in (self.out, *self.out.absolute().parents) if place.exists()
        )
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise BadInput(f"--out {self.out}: {nearest} is not a folder that can be written to")

    def model_to_validate(self, name: str, recalibrate: bool) -> Model:
        if self.split_date and not recalibrate:
            raise BadInput(
                "--split-date is for --recalibrate; to test on later patients, use --since"
            )
        there = self.out / "model.json"
        if there.exists() and (
            not recalibrate or Path(name).resolve().parent == self.out.resolve()
        ):
            raise BadInput(
                f"--out {self.out}: it holds a model, whose report would be lost; choose another"
            )
        if name in self.site.models:
            model, own = self.site.models[name], self.site.config.daily_threshold
            overridden = name == "daily" and own and not (recalibrate or model.ranks_only)
            return replace(model.spec, threshold=own) if overridden else model.spec
        if Path(name).is_file():
            return read_model(Path(name))
        if name in RECIPES:
            raise BadInput(
                f"{name}: not installed; give its file, or the --config that installs it"
            )
        raise BadInput(
            f"{name}: neither a file nor an installed model{suggestion(name, self.site.models)}"
        )

    def read(self, recipe: RecipeId, inputs: Mapping[str, About]) -> Cohort:
        is_csv = any(map(_is_table, self.paths))
        cohort = (self._from_csv if is_csv else self._from_fhir)(recipe, inputs)
        if self._since is not None:
            cohort = cohort.since(self._since)
        left_out = cohort.origin.left_out.most_common()
        reasons = [f"Left out {number:,}: {why}" for why, number in left_out]
        try:
            folds.check_outcomes(cohort.patients, cohort.y)
        except BadInput as error:
            raise BadInput("\n  ".join([f"{self.paths[0]}: {error}", *reasons])) from None
        size = "{n:,} rows of {patients:,} patients, {events:,} with delirium."
        click.echo("\n  ".join([size.format_map(counts(cohort)), *reasons]), err=True)
        return cohort

    def write(self, report: Report) -> None:
        found, files = report
        files = self._replaced(files.get("model.json")) | files
        write_whole({self.out / name: content for name, content in files.items()}, private=False)
        click.echo(click.style(found["verdict"]["headline"], bold=True))
        for point in found["verdict"]["points"]:
            click.echo(wrapped(f"- {point}", indent=""))
        click.echo(f"Wrote {', '.join(files)} in {self.out}.")
        if "model.json" in files and not found.get("recalibrated", found)["unfit"]:
            model = f"{found['model']['id']} {self.out / 'model.json'}"
            click.echo(
                f"After review, install it with: delirium-cds models import {model} --config FILE"
            )

    def _replaced(self, new: bytes | None) -> dict[str, bytes]:
        """Another run's model is kept."""
        there = self.out / "model.json"
        try:
            old = there.read_bytes() if new and there.is_file() else new
        except OSError as error:
            raise BadInput(f"{there}: {error.strerror}") from None
        return {"model.previous.json": old} if old and old != new else {}

    def _from_csv(self, recipe: RecipeId, inputs: Mapping[str, About]) -> Cohort:
        if len(self.paths) > 1:
            raise BadInput(
                "give one CSV of inputs and outcomes, or FHIR; a CSV of labels goes in --labels"
            )
        if self.labels and self.labels not in LABELS:
            raise BadInput(f"--labels: with a CSV of inputs, give one of {', '.join(LABELS)}")
        if not all("=" in column for column in self.columns):
            raise BadInput("--column: write it like age_years=Age")
        named = {
            name.strip(): heading for name, _, heading in (c.partition("=") for c in self.columns)
        }
        cohort = read_registry(self.paths[0], recipe, inputs, named, self.site)
        if ignored := cohort.origin.ignored:
            click.echo(f"Columns not read: {', '.join(map(repr, ignored))}", err=True)
        if self.labels and cohort.origin.label_method in ASSESSED:
            return cohort.with_origin(label_method=self.labels)
        return cohort

    def _from_fhir(self, recipe: RecipeId, inputs: Mapping[str, About]) -> Cohort:
        if self.columns:
            raise BadInput("--column is for a CSV of inputs and outcomes")
        reader = Reader(recipe, tuple(inputs), outcomes_of(recipe, self.labels, self.site))
        batch = Batch(
            self.site, reader, reader.types, scheduler=self.scheduler, workers=self.workers
        )
        cohort = cohort_of(reader, inputs, collect(batch, self.paths))
        failed, skipped = batch.account.failed, batch.account.skipped.total()
        if not (failed or skipped):
            return cohort
        damage = f"{failed:,} patients and {skipped:,} records or files could not be read or used."
        return cohort.with_origin(cautions=(*cohort.origin.cautions, damage))
