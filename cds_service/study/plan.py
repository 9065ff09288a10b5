"""How rows are held out, and what a model file records of a fit."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from cds_service.errors import BadInput
from cds_service.models.recipes import PREOPERATIVE
from cds_service.models.result import BAND_EDGES, DECISION
from cds_service.models.safety import ranks_only
from cds_service.models.spec import HeldOut, Model, Provenance
from cds_service.study import folds
from cds_service.study.arrays import Flags, Floats
from cds_service.study.cohort import Cohort
from cds_service.study.evaluation import Json, Scored, counts
from cds_service.study.folds import Split

# Patients with delirium, and without, so that folds within folds still hold both.
LEAST_TO_FIT = 10


@dataclass(frozen=True)
class Plan:
    folds: int = 5
    repeats: int = 3
    seed: int = 0
    # Instead of folds: fit on what came before this instant, and test on later patients.
    split_at: float | None = None
    # As it was given.
    split_date: str | None = None

    def splits(self, cohort: Cohort) -> list[Split]:
        """Repeat after repeat."""
        patients, y = cohort.patients, cohort.y
        folds.check_outcomes(patients, y, max(LEAST_TO_FIT, self.folds))
        if self.split_at is None:
            seeds = np.random.SeedSequence(self.seed).generate_state(self.repeats).tolist()
            return [s for seed in seeds for s in folds.by_patient(patients, y, self.folds, seed)]
        if np.isnan(cohort.instants).any():
            raise BadInput("--split-date needs a date for every row")
        train, test = folds.by_date(patients, cohort.instants, self.split_at)
        for side, rows, least in (("before", train, LEAST_TO_FIT), ("after", test, 1)):
            try:
                folds.check_outcomes(patients[rows], y[rows], least)
            except BadInput as error:
                raise BadInput(f"--split-date: {side} that date, {error}") from None
        return [(train, test)]

    def gathered(self, splits: list[Split], found: list[Floats]) -> Floats:
        """What each split found for its test rows, as a line per repeat in the cohort's order."""
        repeats = self.repeats if self.split_at is None else 1
        rows = np.concatenate([test for _, test in splits]).reshape(repeats, -1)
        return np.take_along_axis(
            np.concatenate(found).reshape(repeats, -1), rows.argsort(), axis=1
        )

    def scored(
        self, cohort: Cohort, splits: list[Split], found: list[tuple[Floats, Flags]]
    ) -> Scored:
        scores = self.gathered(splits, [score for score, _ in found])
        alerts = self.gathered(splits, [alert.astype(float) for _, alert in found]) > 0
        return Scored(
            cohort if self.split_at is None else cohort.take(splits[0][1]), scores, alerts
        )

    def to_json(self) -> Json:
        if self.split_at is None:
            return {"folds": self.folds, "repeats": self.repeats, "seed": self.seed}
        return {"split_date": self.split_date, "seed": self.seed}


def working_threshold(model: Model) -> float:
    """What counts as an alert: where prevention steps up, or else the model's own cut-point."""
    return DECISION if model.threshold is None or model.recipe in PREOPERATIVE else model.threshold


def served_steps(model: Model) -> dict[float, str]:
    """The risks above which the service does something, and what."""
    if model.recipe == "actions":
        return {} if model.threshold is None else {model.threshold: "labelled positive"}
    if ranks_only(model):
        return {}
    if model.recipe == "daily":
        return {} if model.threshold is None else {model.threshold: "flagged"}
    # A model's own threshold matters only inside the low band.
    screening = min(BAND_EDGES[0], 1 if model.threshold is None else model.threshold)
    return {screening: "daily screening", DECISION: "high bundle"}


def provenance(cohort: Cohort, held_out: Json | None = None, **others: Any) -> Provenance:
    """Within a fold there are no held-out figures."""
    size, figures = counts(cohort), held_out or {}
    interval = figures["intervals"]["auroc"] if figures else (math.nan, math.nan)
    last = cohort.instants.max()
    tested = None
    if figures and figures["n"] < size["n"]:
        tested = HeldOut(figures["patients"], figures["patients_with_delirium"])
    return Provenance(
        data=cohort.origin.source,
        label_method=cohort.origin.label_method,
        patients=size["patients"],
        patients_with_outcome=size["patients_with_delirium"],
        rows=size["n"],
        events=size["events"],
        auroc=figures.get("auroc"),
        auroc_interval=None if math.isnan(interval[0]) else interval,
        brier=figures.get("brier"),
        digest=cohort.origin.digest,
        until="" if math.isnan(last) else date_of(last),
        held_out=tested,
        whole_admission=cohort.origin.whole_admission,
        **others,
    )


def date_of(instant: float) -> str:
    return datetime.fromtimestamp(instant, UTC).date().isoformat()
