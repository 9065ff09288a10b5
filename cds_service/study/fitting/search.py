"""Finds a learner's setting by folds within the training rows."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from cds_service.models.spec import Platt
from cds_service.study import calibration, metrics
from cds_service.study.arrays import Flags, Floats
from cds_service.study.fitting.design import Table
from cds_service.study.fitting.fit import Fit, Learner, Setting
from cds_service.study.folds import Split

# The change in AUROC that the pre-operative logistic paper takes to matter.
_MATTERS = 0.005
_COLLINEAR = 0.7


@dataclass(frozen=True)
class Trial:
    y: Flags
    # Each row's score from the fit that left it out.
    margins: Floats
    auroc: float

    @cached_property
    def platt(self) -> Platt:
        return calibration.platt(self.y, self.margins)

    @cached_property
    def log_odds(self) -> Floats:
        return calibration.stepped(self.platt, self.margins)

    @cached_property
    def losses(self) -> Floats:
        return calibration.log_losses(self.y, self.log_odds)


class Search:
    def __init__(self, learner: Learner, table: Table, splits: list[Split], seed: int) -> None:
        self.learner, self.table, self._splits, self._seed = learner, table, splits, seed
        self._trials: dict[Setting, Trial] = {}

    def best(self) -> Setting:
        learner, design = self.learner, self.table.design
        columns = tuple(range(len(design.columns if learner.curved else design.names)))
        settings = [Setting(columns, c) for c in learner.cs]
        if len(settings) > 1:
            settings.sort(key=lambda setting: self.trial(setting).losses.mean())
        return learner.select(self, settings[0]) if learner.select else settings[0]

    def trial(self, setting: Setting) -> Trial:
        if setting not in self._trials:
            y = self.table.cohort.y
            margins = np.empty(len(y))
            for train, test in self._splits:
                fit = Fit(self.learner, setting, self.table, train, self._seed)
                margins[test] = fit.margins(self.table, test)
            aurocs = [metrics.auroc(y[test], margins[test]) for _, test in self._splits]
            self._trials[setting] = Trial(y, margins, float(np.mean(aurocs)))
        return self._trials[setting]

    def fit(self, setting: Setting) -> Fit:
        return Fit(self.learner, setting, self.table, np.arange(len(self.table.cohort)), self._seed)


def keywords(search: Search, full: Setting) -> Setting:
    inputs, names = search.table.cohort.inputs, search.table.design.names
    return full._replace(columns=tuple(n for n in full.columns if inputs[names[n]].is_keyword))


def forward(search: Search, full: Setting) -> Setting:
    """Adds the input that helps most, for as long as one helps."""
    chosen, auroc = full._replace(columns=()), 0.0
    while rest := [n for n in full.columns if n not in chosen.columns]:
        wider = (chosen._replace(columns=tuple(sorted([*chosen.columns, n]))) for n in rest)
        best = max(wider, key=lambda setting: search.trial(setting).auroc)
        if chosen.columns and search.trial(best).auroc <= auroc:
            break
        chosen, auroc = best, search.trial(best).auroc
    return chosen


def backward(search: Search, full: Setting) -> Setting:
    """The fewest terms before the AUROC falls."""
    return _eliminations(search, full)[-1]


def recursive(search: Search, full: Setting) -> Setting:
    """Leaves out an input that echoes an earlier one, and others only where that clearly helps."""
    start = _without_echoes(search.table, full)
    best = max(_eliminations(search, start), key=lambda setting: search.trial(setting).auroc)
    return best if search.trial(best).auroc >= search.trial(start).auroc + _MATTERS else start


def _eliminations(search: Search, full: Setting) -> list[Setting]:
    """Drops the smallest weight again and again, while the AUROC stays near the best so far."""
    path = [full]
    while len(columns := path[-1].columns) > 1:
        weights = search.fit(path[-1]).parts[-1].estimator.coef_[0]
        weakest = columns[np.abs(weights).argmin()]
        fewer = full._replace(columns=tuple(n for n in columns if n != weakest))
        if search.trial(fewer).auroc <= max(search.trial(s).auroc for s in path) - _MATTERS:
            break
        path.append(fewer)
    return path


def _without_echoes(table: Table, full: Setting) -> Setting:
    echoes = set()
    for first, second in combinations(full.columns, 2):
        correlation = np.corrcoef(table.scaled[:, first], table.scaled[:, second])[0, 1]
        if first not in echoes and abs(correlation) > _COLLINEAR:
            echoes.add(second)
    return full._replace(columns=tuple(n for n in full.columns if n not in echoes))
