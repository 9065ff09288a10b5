"""Runs the whole procedure without each fold to measure it, then on all rows to make the model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from msgspec.structs import replace

from cds_service.errors import BadInput
from cds_service.models.build import quantiles_of
from cds_service.models.catalogue import model_bytes, model_of
from cds_service.models.predictor import Predictor
from cds_service.models.recipes import PREOPERATIVE
from cds_service.models.spec import Model
from cds_service.study import evaluation
from cds_service.study.arrays import Flags, Floats
from cds_service.study.cohort import Cohort
from cds_service.study.evaluation import Json, Scored
from cds_service.study.fitting import export, procedure
from cds_service.study.fitting.design import Table
from cds_service.study.fitting.fit import Learner
from cds_service.study.fitting.learners import LEARNERS
from cds_service.study.folds import Split
from cds_service.study.plan import Plan, provenance, working_threshold
from cds_service.study.progress import Progress, quietly
from cds_service.terminology.tables import suggestion


@dataclass(frozen=True)
class Training:
    model: Model
    # Held out, as are the figures.
    scored: Scored
    figures: Json
    learners: list[Json]
    # Why each input is not in the model.
    unused: dict[str, str]
    export_difference: float


class _Fold(NamedTuple):
    served: Floats
    alerts: Flags
    chosen: str
    # By learner.
    log_odds: dict[str, Floats]


def learners_of(recipe: str, only: Sequence[str] = ()) -> list[Learner]:
    known = {learner.id: learner for learner in LEARNERS[recipe]}
    for name in only:
        if name not in known:
            hint = suggestion(name, known) or f"; it has {', '.join(known)}"
            raise BadInput(f"--learner: {recipe} has no learner {name!r}{hint}")
    learners = [learner for name, learner in known.items() if name in only or not only]
    if not any(learner.form for learner in learners):
        raise BadInput(f"--learner: no model file can hold {' or '.join(only)}; name another too")
    return learners


def train(
    cohort: Cohort,
    plan: Plan,
    learners: Sequence[Learner],
    tables: dict[str, str],
    workers: int = 1,
    progress: Progress = quietly,
) -> Training:
    splits = plan.splits(cohort)
    jobs = (delayed(_fold)(cohort, split, learners, plan.seed) for split in splits)
    results = Parallel(workers, return_as="generator")(jobs)
    found = [fold for _, fold in zip(progress(splits, "Holding out"), results, strict=True)]
    scored = plan.scored(cohort, splits, [(fold.served, fold.alerts) for fold in found])
    figures = scored.measure(evaluation.overall)

    outcome = procedure.run(cohort, progress(learners, "Fitting on everyone"), plan.seed)
    fit = outcome.chosen
    fitted = provenance(cohort, figures, tables=tables, learner=fit.learner.name, seed=plan.seed)
    model = outcome.model(fitted)
    groups = tuple(sorted({case.operation_group for case in cohort.cases} - {""}))
    quantiles = quantiles_of(cohort.served(Predictor(model)))
    limits = *model.limits, *_lacking(cohort, fit.design.dropped)
    model = replace(model, quantiles=quantiles, trained_on=groups, limits=limits)
    model = model_of(model_bytes(model), "model.json")
    if not (difference := export.difference(model, fit, cohort)) <= export.TOLERANCE:
        raise RuntimeError(f"the model file differs from the fitted model by {difference:g}")

    used = {variable.name for variable in model.inputs}
    unused = {n: fit.design.dropped.get(n, "not selected") for n in cohort.names if n not in used}
    folds_won = Counter(fold.chosen for fold in found)
    compared = [
        {"id": one.id, "name": one.name, "role": one.role, "exportable": bool(one.form)}
        | {"final": one is fit.learner, "chosen_in": folds_won[one.id] / len(found)}
        | _alone(scored, plan.gathered(splits, [fold.log_odds[one.id] for fold in found]))
        for one in learners
        # Puelle's has no inputs where there are no notes.
        if all(one.id in fold.log_odds for fold in found)
    ]
    return Training(model, scored, figures, compared, unused, difference)


def _lacking(cohort: Cohort, dropped: Iterable[str]) -> list[str]:
    """Of a paper's few inputs, a clinician would take each to count."""
    names = ", ".join(cohort.inputs[name].label for name in dropped)
    if names and cohort.recipe in PREOPERATIVE:
        return [f"It ignores these inputs, which its data lacked or never varied in: {names}."]
    return []


def _fold(cohort: Cohort, split: Split, learners: Sequence[Learner], seed: int) -> _Fold:
    train, test = map(cohort.take, split)
    outcome = procedure.run(train, learners, seed)
    model = outcome.model(provenance(train))
    served = test.served(Predictor(model))
    log_odds = outcome.log_odds(Table(outcome.chosen.design, test))
    return _Fold(served, served > working_threshold(model), outcome.chosen.learner.id, log_odds)


def _alone(scored: Scored, log_odds: Floats) -> Json:
    alerts = np.zeros(log_odds.shape, dtype=bool)
    return Scored(scored.cohort, log_odds, alerts).measure(evaluation.ranking)
