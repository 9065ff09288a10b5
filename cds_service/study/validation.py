"""Tests a model on a site's patients, and moves its risks to theirs."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from cds_service.errors import BadInput
from cds_service.models.build import recalibrated
from cds_service.models.catalogue import model_bytes, model_of
from cds_service.models.formula import logistic, logit
from cds_service.models.predictor import Predictor
from cds_service.models.spec import Model
from cds_service.study import calibration, evaluation, folds
from cds_service.study.arrays import Flags, Floats, Rows
from cds_service.study.cohort import Cohort
from cds_service.study.evaluation import Json, Scored
from cds_service.study.metrics import brier
from cds_service.study.plan import Plan, date_of, provenance, working_threshold

_OVERLAP = (
    "Overlap with the patients that the model was fitted or recalibrated on cannot be excluded, "
    "and would flatter it. {}. {}"
)


@dataclass(frozen=True)
class Recalibration:
    model: Model
    # Held out, as are the figures.
    scored: Scored
    figures: Json


def validate(model: Model, cohort: Cohort) -> Scored:
    cohort = _without_returning(model, cohort)
    folds.check_outcomes(cohort.patients, cohort.y)
    scores = cohort.served(Predictor(model))[np.newaxis]
    return Scored(cohort, scores, scores > working_threshold(model))


def _without_returning(model: Model, cohort: Cohort) -> Cohort:
    """Those who were readmitted, or were still in hospital, are no new patients to the model."""
    until = _until(model)
    seen = {patient for patient, at in cohort.origin.first_seen.items() if date_of(at) <= until}
    new = cohort.take(np.flatnonzero([case.patient not in seen for case in cohort.cases]))
    left_out = Counter({"the model may have been fitted on this patient": len(cohort) - len(new)})
    return new.with_origin(left_out=cohort.origin.left_out + left_out)


def _until(model: Model) -> str:
    return max((fit.until for fit in model.fits), default="")


def recalibrate(model: Model, before: Scored, plan: Plan, tables: dict[str, str]) -> Recalibration:
    cohort, scores = before.cohort, before.scores[0]
    if why := seen_before(model, cohort):
        raise BadInput(f"--recalibrate needs patients whom the model has not seen. {why}")

    def moved(rows: Rows, figures: Json | None = None) -> Model:
        step = calibration.platt(cohort.y[rows], logit(scores[rows]))
        fitted = provenance(cohort, figures, tables=tables, seed=plan.seed)
        return recalibrated(model, step.slope, step.offset, fitted, scores[rows])

    def held_out(train: Rows, test: Rows) -> tuple[Floats, Flags]:
        new = moved(train)
        step = new.recalibrations[-1]
        found = logistic(step.slope * logit(scores[test]) + step.intercept)
        return found, found > working_threshold(new)

    splits = plan.splits(cohort)
    scored = plan.scored(cohort, splits, [held_out(*split) for split in splits])
    # A split by date holds out only some rows, and the two must be compared on the same.
    unmoved = plan.gathered(splits, [scores[test] for _, test in splits])[0]
    figures = scored.measure(evaluation.overall) | {"brier_before": brier(scored.cohort.y, unmoved)}
    new = model_of(model_bytes(moved(np.arange(len(cohort)), figures)), "model.json")
    return Recalibration(new, scored, figures)


def same_data(model: Model, cohort: Cohort) -> bool:
    return any(fit.digest == cohort.origin.digest for fit in model.fits)


def seen_before(model: Model, cohort: Cohort) -> str:
    """Why these rows may be no fair test; empty if the model cannot have seen them."""
    if same_data(model, cohort):
        return (
            "These are the very data that the model was fitted or recalibrated on, so the figures "
            "below flatter it. Use the report that came with the model, or test on later patients."
        )
    until = _until(model)
    dated = cohort.instants[~np.isnan(cohort.instants)]
    if early := sum(date_of(at) <= until for at in dated):
        return (
            f"The model was fitted or recalibrated on records up to {until}, and {early:,} of "
            "these rows are no later. If they are the same patients, the figures flatter it: "
            f"--since {date.fromisoformat(until) + timedelta(1)}T00:00Z leaves them out."
        )
    if not all(fit.until for fit in model.fits):
        return _OVERLAP.format("Its own rows had no dates", "Fit it again on rows with dates.")
    if model.fits and len(dated) < len(cohort):
        undated = f"{len(cohort) - len(dated):,} of these rows have no date"
        return _OVERLAP.format(undated, "Add the column date.")
    return ""
