"""How well the site's records supply the inputs."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from cds_service.features.inputs import Input
from cds_service.models.predictor import Predictor
from cds_service.models.recipes import PREOPERATIVE
from cds_service.models.result import UNDETERMINED, Result
from cds_service.models.spec import Model
from cds_service.study.arrays import Floats
from cds_service.study.cohort import Cohort
from cds_service.study.evaluation import Json
from cds_service.study.inputs import About
from cds_service.study.report.subgroups import LEAST_SHOWN

_SAMPLE = 500


def by_input(cohort: Cohort, unused: Mapping[str, str]) -> list[Json]:
    def typical(column: Floats, about: About, delirium: bool) -> float:
        rows = ~np.isnan(column) & (cohort.y == delirium)
        if len(np.unique(cohort.patients[rows])) < LEAST_SHOWN:
            return math.nan
        return float(column[rows].mean() if about.highest == 1 else np.median(column[rows]))

    return [
        {
            "name": name,
            "label": about.label,
            "subject": about.subject,
            "unit": about.unit,
            "is_share": about.highest == 1,
            "unknown": float(np.isnan(column).mean()),
            "given": float((column > 0).mean()) if about.is_dose else None,
            "with_delirium": typical(column, about, True),
            "without_delirium": typical(column, about, False),
            "unused": unused.get(name, ""),
        }
        for (name, about), column in zip(cohort.inputs.items(), cohort.values.T, strict=True)
    ]


def by_subject(inputs: list[Json]) -> list[Json]:
    """The daily model has hundreds of inputs: several statistics of each measure and drug."""
    subjects = defaultdict(list)
    for one in inputs:
        subjects[one["subject"]].append(one)
    return [
        {
            "label": subject,
            "is_drug": found[0]["given"] is not None,
            "present": max(
                1 - one["unknown"] if one["given"] is None else one["given"] for one in found
            ),
            "used": any(not one["unused"] for one in found),
        }
        for subject, found in subjects.items()
        if subject
    ]


def undetermined(model: Model, cohort: Cohort) -> float | None:
    """The share of cards that would give a range and questions, and no band. From a sample."""
    predictor = Predictor(model)
    if model.recipe not in PREOPERATIVE or predictor.ranks_only:
        return None
    sample = cohort.take(np.arange(0, len(cohort), math.ceil(len(cohort) / _SAMPLE)))
    bands = []
    for case, line in zip(sample.cases, sample.columns(predictor.names).tolist(), strict=True):
        inputs = {
            name: Input(None if math.isnan(value) else value, at_least=case.at_least.get(name, 0))
            for name, value in zip(predictor.names, line, strict=True)
        }
        result = predictor.score(inputs, case.circumstances)
        bands.append(isinstance(result, Result) and result.band == UNDETERMINED)
    return float(np.mean(bands))
