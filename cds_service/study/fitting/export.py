"""Turns a fit into the parts of a model file."""

from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from cds_service.models.catalogue import BUILT_IN, read_model
from cds_service.models.formula import logistic
from cds_service.models.predictor import Predictor
from cds_service.models.sklearn_trees import trees_of_sklearn
from cds_service.models.spec import Linear, Model, Platt, Trees, Variable
from cds_service.models.xgboost_json import trees_of_xgboost
from cds_service.study.cohort import Cohort
from cds_service.study.fitting.design import Table
from cds_service.study.fitting.fit import Fit, Part

TOLERANCE = 1e-6


def variables(fit: Fit, used: Collection[str]) -> list[Variable]:
    """A low cognitive total shifts the unknown subscores as it does in the published model."""
    design = fit.design
    shifts = {v.name: v.unknown_if for v in read_model(BUILT_IN / "surge-ahead.json").inputs}
    places = (place for place, name in enumerate(design.names) if name in used)
    found = (design.variable(place, fit.learner.view) for place in places)
    return [replace(v, unknown_if=shifts.get(v.name, {})) for v in found]


def scorers(fit: Fit, platt: Platt) -> tuple[Linear | Trees, Linear | Trees | None]:
    """The usual one, and any for a known CRP."""
    usual, *with_crp = (replace(_scorer(fit, part), platt=platt) for part in fit.parts)
    return usual, with_crp[0] if with_crp else None


def _scorer(fit: Fit, part: Part) -> Linear | Trees:
    columns, estimator = part
    names = [fit.design.columns[column].input for column in columns]
    if fit.learner.form == "xgboost":
        return _pruned(trees_of_xgboost(bytes(estimator.get_booster().save_raw("json")), names))
    if fit.learner.form == "sklearn trees":
        return _pruned(trees_of_sklearn(estimator, names))
    terms = [*map(fit.design.term, columns, estimator.coef_[0].tolist())]
    weighed = [term for term in terms if term.weight] or terms[:1]
    return Linear(float(estimator.intercept_[0]), tuple(weighed))


def _pruned(trees: Trees) -> Trees:
    """An input that changes nothing is neither read from the chart nor asked for."""
    used = sorted({place for tree in trees.trees for place in tree.input} - {-1}) or [0]
    moved = {old: new for new, old in enumerate(used)} | {-1: -1}
    each = (replace(tree, input=tuple(moved[n] for n in tree.input)) for tree in trees.trees)
    return replace(trees, inputs=tuple(trees.inputs[n] for n in used), trees=tuple(each))


def difference(model: Model, fit: Fit, cohort: Cohort) -> float:
    """The largest gap between the file's probabilities and the library's, before calibration."""
    plain = replace(
        model,
        scorer=replace(model.scorer, platt=Platt()),
        with_crp=model.with_crp and replace(model.with_crp, platt=Platt()),
    )
    predictor = Predictor(plain)
    values, least = cohort.columns(predictor.names), cohort.at_least(predictor.names)
    view = fit.design.serves(fit.learner.view)
    gaps = []
    # Part by part and with defaults, since no library gives the median of draws that trees serve.
    for formula, part in zip(predictor.formulas, fit.parts, strict=True):
        rows = formula.filled(values[:, formula.columns], least[:, formula.columns])
        theirs = logistic(part.margins(Table(fit.design, cohort), view, np.arange(len(cohort))))
        gaps.append(np.abs(formula.probabilities(formula.scores(rows)) - theirs).max())
    return float(np.max(gaps))
