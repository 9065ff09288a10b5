"""Everything that a study found. metrics.json holds it as it is, and report.html in words."""

import math
from typing import TYPE_CHECKING

import msgspec

from cds_service.models import safety
from cds_service.models.build import outcome_of
from cds_service.models.catalogue import model_bytes
from cds_service.models.predictor import Predictor
from cds_service.models.recipes import RECIPES
from cds_service.models.spec import Model
from cds_service.study import evaluation, page
from cds_service.study.cohort import Cohort
from cds_service.study.evaluation import Json, Scored
from cds_service.study.plan import Plan, date_of, served_steps, working_threshold
from cds_service.study.report import inputs, papers
from cds_service.study.report.curves import curves
from cds_service.study.report.subgroups import LEAST_JUDGED, LEAST_SHOWN, by_subgroup
from cds_service.study.report.verdict import verdict
from cds_service.study.validation import Recalibration, same_data, seen_before

if TYPE_CHECKING:
    from cds_service.study.fitting.training import Training

_ROWS = {"daily": "patient-days", "actions": "admissions"}

# The findings, and the files by name.
Report = tuple[Json, dict[str, bytes]]


def of_training(
    training: "Training",
    cohort: Cohort,
    plan: Plan,
    tables: dict[str, str],
    installed: Predictor | None,
) -> Report:
    model, scored = training.model, training.scored
    found = _findings(model, cohort, scored, training.figures, tables) | {
        "held_out": plan.to_json(),
        "published": _beside_published(scored, installed),
        "learners": training.learners,
        "export_difference": training.export_difference,
        "inputs": inputs.by_input(cohort, training.unused),
    }
    return _report(found, scored, None, {"model.json": model_bytes(model)})


def _beside_published(scored: Scored, installed: Predictor | None) -> Json | None:
    """A model that the site fitted may have seen these patients, so it is no fair rival."""
    if installed and not installed.spec.fitted and {*installed.names} <= {*scored.cohort.names}:
        return evaluation.beside(scored, scored.cohort.served(installed))
    return None


def of_validation(
    model: Model, scored: Scored, new: Recalibration | None, plan: Plan, tables: dict[str, str]
) -> Report:
    cohort = scored.cohort
    found = _findings(model, cohort, scored, scored.measure(evaluation.overall), tables) | {
        "seen_before": seen_before(model, cohort),
        "same_data": same_data(model, cohort),
        "inputs": inputs.by_input(cohort, {}),
    }
    if new is None:
        return _report(found, scored, None, {})
    step = new.model.recalibrations[-1]
    found["held_out"] = plan.to_json()
    found["recalibrated"] = {
        **new.figures,
        **_standing(new.model),
        "slope": step.slope,
        "intercept": step.intercept,
        "calibration_curve": evaluation.calibration_curve(new.scored),
    }
    return _report(found, scored, new.scored, {"model.json": model_bytes(new.model)})


def _findings(
    model: Model, cohort: Cohort, scored: Scored, figures: Json, tables: dict[str, str]
) -> Json:
    origin, populations = cohort.origin, evaluation.by_population(scored)
    dated = [case.at for case in cohort.cases if not math.isnan(case.at)]
    return figures | _standing(model) | {
        "recipe": model.recipe,
        "outcome": outcome_of(model.recipe, origin.whole_admission),
        "rows": _ROWS.get(model.recipe, "operations"),
        "label_method": origin.label_method,
        "seen_before": "",
        "same_data": False,
        "data": {
            "source": origin.source,
            "digest": origin.digest,
            "patients_read": origin.patients,
            "left_out": dict(sorted(origin.left_out.items(), key=lambda one: (-one[1], one[0]))),
            **evaluation.counts(cohort),
            "months": [date_of(end(dated))[:7] for end in (min, max) if dated],
            "cautions": origin.cautions,
            "with_undated_diagnosis": sum(case.kept_undated for case in cohort.cases),
            **tables,
        },
        "undetermined": inputs.undetermined(model, cohort),
        "thresholds": _thresholds(model, scored, figures),
        "bands": evaluation.by_band(scored),
        "calibration_curve": evaluation.calibration_curve(scored),
        "populations": populations,
        "last_screen": evaluation.last_screen_alerts(scored.cohort) if populations else None,
        "subgroups": by_subgroup(scored, figures),
    }  # fmt: skip


def _thresholds(model: Model, scored: Scored, figures: Json) -> list[Json]:
    """Each says what the service does above it, if anything."""
    steps, working = served_steps(model), working_threshold(model)
    found = evaluation.by_threshold(scored, steps)
    for one in found:
        # Each fold found its own cut-point. The final one has seen the held-out patients.
        if working in steps and one["threshold"] == working:
            one |= {name: figures[name] for name in one.keys() - {"threshold"}}
        one["served"] = steps.get(one["threshold"], "")
    return found


def _standing(model: Model) -> Json:
    return {
        "model": {"id": model.id, "name": model.name, "version": model.version},
        "threshold": working_threshold(model),
        "unfit": safety.unfit(model),
        "ranks_only": safety.ranks_only(model),
    }


def _report(found: Json, scored: Scored, new: Scored | None, files: dict[str, bytes]) -> Report:
    found["verdict"] = verdict(found)._asdict()
    html = page.render(
        "report.html",
        f=found,
        recipe=RECIPES[found["recipe"]],
        labels=safety.LABELS[found["label_method"]],
        assessed=found["label_method"] in safety.ASSESSED,
        curves=curves(scored, found, new),
        papers=papers.reported(found["recipe"]),
        paper_populations=papers.DAILY,
        subjects=inputs.by_subject(found["inputs"]),
        least_shown=LEAST_SHOWN,
        least_judged=LEAST_JUDGED,
    )
    figures = msgspec.json.format(msgspec.json.encode(found, enc_hook=float), indent=1)
    return found, files | {"metrics.json": figures + b"\n", "report.html": html}
