"""From rows to a calibrated model. A held-out figure is that of all that happens here."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from cds_service.models.build import site_model
from cds_service.models.formula import logistic
from cds_service.models.spec import Model, Platt, Provenance
from cds_service.study import calibration, folds
from cds_service.study.arrays import Floats, Patients
from cds_service.study.cohort import Cohort
from cds_service.study.fitting import export
from cds_service.study.fitting.design import Design, Table
from cds_service.study.fitting.fit import Fit, Learner
from cds_service.study.fitting.search import Search, Trial

INNER_FOLDS = 3
# The other two act on the common bands.
_WITH_CUT_POINT = "knee", "daily", "actions"


@dataclass(frozen=True)
class Outcome:
    chosen: Fit
    # These two are by learner. One that cannot be chosen has no trial.
    fits: dict[str, Fit]
    trials: dict[str, Trial]

    def log_odds(self, table: Table) -> dict[str, Floats]:
        steps = {name: trial.platt for name, trial in self.trials.items()}
        return {
            name: calibration.stepped(steps.get(name, Platt()), fit.margins(table))
            for name, fit in self.fits.items()
        }

    def model(self, fitted: Provenance) -> Model:
        recipe, trial = self.chosen.design.recipe, self.trials[self.chosen.learner.id]
        usual, with_crp = export.scorers(self.chosen, trial.platt)
        cut = calibration.cut_point(trial.y, logistic(trial.log_odds))
        threshold = cut if recipe in _WITH_CUT_POINT else None
        used = {*usual.inputs, *((*with_crp.inputs, "crp") if with_crp else ())}
        inputs = export.variables(self.chosen, used)
        return site_model(recipe, inputs, usual, fitted, with_crp=with_crp, threshold=threshold)


def run(cohort: Cohort, learners: Iterable[Learner], seed: int) -> Outcome:
    table = Table(Design(cohort), cohort)
    splits = folds.by_patient(cohort.patients, cohort.y, INNER_FOLDS, seed)
    fits, trials = {}, {}
    # Sums depend on how many threads share them.
    with threadpool_limits(1):
        for learner in learners:
            search = Search(learner, table, splits, seed)
            if not (setting := search.best()).columns:
                continue
            fits[learner.id] = search.fit(setting)
            if learner.form:
                trials[learner.id] = search.trial(setting)
    plain = [name for name in trials if fits[name].learner.role == "regularised"]
    return Outcome(fits[_choose(trials, plain, cohort.patients)], fits, trials)


def _choose(trials: dict[str, Trial], plain: list[str], patients: Patients) -> str:
    """The least log loss. But luck picks winners in few patients, so it must win by a margin."""
    best = min(trials, key=lambda name: trials[name].losses.mean())
    close = (
        n for n in plain if not _clearly_above_0(trials[n].losses - trials[best].losses, patients)
    )
    return next(close, best)


def _clearly_above_0(differences: Floats, patients: Patients) -> bool:
    """By more than a standard error, taken over patients."""
    totals = np.bincount(patients, differences)
    return bool(totals.mean() > totals.std(ddof=1) / np.sqrt(len(totals)))
