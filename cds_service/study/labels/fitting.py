"""Fits the clinician-actions model against the ICD codes, as `train actions` does."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cds_service.assess import Assessor
from cds_service.errors import BadInput
from cds_service.models.predictor import Predictor
from cds_service.study.cohort import Case, Cohort, Origin, digest_of
from cds_service.study.fitting import training
from cds_service.study.inputs import candidates
from cds_service.study.labels.actions import why_not_fitted_on
from cds_service.study.labels.evidence import Evidence
from cds_service.study.labels.labelling import Tried
from cds_service.study.plan import Plan
from cds_service.study.progress import Progress
from cds_service.versions import table_versions

# On the paper's training set.
_PUBLISHED = {"logistic": 0.83, "bayes": 0.66, "svm": 0.61, "cart": 0.59, "forest": 0.58}


def fit(
    admissions: Sequence[Evidence], site: Assessor, progress: Progress
) -> tuple[Predictor, list[Tried]]:
    cohort, learners = _cohort(admissions, site), training.learners_of("actions")
    try:
        found = training.train(cohort, Plan(repeats=1), learners, table_versions(site), 1, progress)
    except BadInput as error:
        raise BadInput(f"no actions model can be fitted against the ICD codes: {error}") from None
    tried = [Tried(one["name"], one["auroc"], _PUBLISHED.get(one["id"])) for one in found.learners]
    return Predictor(found.model), tried


def _cohort(admissions: Sequence[Evidence], site: Assessor) -> Cohort:
    inputs = candidates("actions", site.terms)
    rows = [
        one
        for one in admissions
        if one.labels["icd"] is not None and not why_not_fitted_on(one.age, one.days)
    ]
    values = np.array([[one.counts.get(name) for name in inputs] for one in rows], dtype=float)
    cases = [Case(one.patient, bool(one.labels["icd"]), one.start) for one in rows]
    digest = digest_of([(case.patient, case.at) for case in cases])
    patients = len({one.patient for one in admissions})
    origin = Origin("FHIR records", "icd", digest, Counter(), patients)
    return Cohort("actions", inputs, values.reshape(len(rows), len(inputs)), cases, origin)
