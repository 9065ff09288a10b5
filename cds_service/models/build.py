"""The parts of a model file that come from a site's own patients."""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from cds_service.models.catalogue import plain_number
from cds_service.models.formula import logistic, logit
from cds_service.models.recipes import PREOPERATIVE, RECIPES
from cds_service.models.safety import LABELS
from cds_service.models.spec import (
    Attributes,
    Linear,
    Model,
    Provenance,
    Recalibration,
    RecipeId,
    Source,
    Spread,
    Trees,
    Validation,
    Variable,
)
from cds_service.models.spread import EITHER, Array

# A measurement's distribution is kept as this many equally likely values.
_VALUES = 40
ASSOCIATION = "It shows association, not what changing an input would bring."
IN_ADMISSION = "Delirium at some time in the admission"
WHOLE_ADMISSION = (
    "Each label is for a whole admission, so it cannot tell when delirium began. It may have "
    "begun before the prediction, and drugs given for it may be among the inputs. A patient who "
    "was assessed only beforehand counts as free of it afterwards, so risks may be too low."
)
OUR_FALL_RISK = (
    "High fall risk is taken as a Morse total of 45 or more. That cut-off is this service’s own: "
    "the paper’s text does not give one."
)


def variable_of(name: str, column: Array) -> Variable:
    """From a training column in which NaN is unknown. It needs one known value."""
    known = np.asarray(column, dtype=float)
    known = known[~np.isnan(known)]
    default = float(np.quantile(known, 0.5, method="lower"))
    if name in EITHER:
        return Variable(name, default)
    if len(np.unique(known)) > _VALUES:
        middles = np.quantile(known, (np.arange(_VALUES) + 0.5) / _VALUES)
        known = np.array([float(f"{value:.3g}") for value in middles])
    values, counts = np.unique(known, return_counts=True)
    return Variable(name, default, Spread(dict(zip(values.tolist(), counts.tolist(), strict=True))))


def quantiles_of(scores: Array) -> tuple[float, ...]:
    """The 1st to the 99th percentile."""
    return tuple(np.sort(np.quantile(scores, np.arange(1, 100) / 100)).tolist())


def outcome_of(recipe: str, whole_admission: bool) -> str:
    return IN_ADMISSION if whole_admission else RECIPES[recipe].outcome


def site_model(
    recipe: RecipeId,
    inputs: Sequence[Variable],
    scorer: Linear | Trees,
    fitted: Provenance,
    **others: Any,
) -> Model:
    paper, names = RECIPES[recipe], {variable.name for variable in inputs}
    limits = [
        "It was fitted on one site’s records, and has not been tested at another or prospectively.",
        *([OUR_FALL_RISK] if "fall_risk" in names else []),
        *([WHOLE_ADMISSION] if fitted.whole_admission else []),
        ASSOCIATION,
    ]
    model = Model(
        format=1,
        id=recipe,
        recipe=recipe,
        name=f"{paper.name} (site-fitted)",
        version=digest(inputs, scorer, others.get("with_crp")),
        outcome=outcome_of(recipe, fitted.whole_admission),
        origin="site",
        inputs=tuple(inputs),
        scorer=scorer,
        fitted=fitted,
        source=Source(
            f"The recipe follows this paper: {paper.citation}",
            weights="Fitted on this site’s patients. They are not the paper’s.",
            distributions="From the patients it was fitted on.",
        ),
        cautions={"untrained": "The model was not trained on this kind of surgery."},
        limits=tuple(limits),
        validations=(_validation("Patients held out in training", fitted),),
        attributes=_attributes(recipe, fitted),
    )
    return replace(model, **others)


def recalibrated(
    model: Model, slope: float, intercept: float, fitted: Provenance, scores: Array
) -> Model:
    """`scores` are its present probabilities for the site's patients."""

    def moved(probabilities: Array) -> Array:
        return logistic(slope * logit(np.asarray(probabilities, dtype=float)) + intercept)

    steps = *model.recalibrations, Recalibration(float(slope), float(intercept), fitted)
    # Its risks are now those of the outcome that these labels gave.
    if fitted.whole_admission or model.outcome == IN_ADMISSION:
        outcome = outcome_of(model.recipe, fitted.whole_admission)
        limits = dict.fromkeys([*model.limits, *[WHOLE_ADMISSION] * fitted.whole_admission])
        attributes = replace(model.attributes, output=_output(outcome))
        model = replace(model, outcome=outcome, limits=tuple(limits), attributes=attributes)
    return replace(
        model,
        version=f"{model.version}, recalibrated {digest(steps)}",
        recalibrations=steps,
        threshold=model.threshold and float(moved(np.array([model.threshold]))[0]),
        quantiles=quantiles_of(moved(scores)),
        validations=(*model.validations, _validation("Patients held out in recalibration", fitted)),
    )


def _validation(data: str, fit: Provenance) -> Validation:
    tested = fit.held_out or fit
    return Validation(
        "local",
        f"{data}, labelled by {LABELS[fit.label_method]}",
        tested.patients,
        tested.patients_with_outcome,
        fit.auroc,
        fit.auroc_interval,
        fit.brier,
    )


def _output(outcome: str) -> str:
    return f"A score for this outcome: {outcome[:1].lower()}{outcome[1:]}."


def _attributes(recipe: str, fit: Provenance) -> Attributes:
    """Only what follows from the fit. The site adds the rest."""
    paper = RECIPES[recipe]
    use = "To find, before an operation, the patients who most need delirium prevention."
    if recipe not in PREOPERATIVE:
        use = {
            "daily": "To choose which inpatients a delirium team visits first each morning.",
            "actions": "To label past admissions for a study. It is never shown to a clinician.",
        }[recipe]
    return Attributes(
        developer="The site that fitted it, with delirium-cds. The paper’s authors had no part.",
        output=_output(outcome_of(recipe, fit.whole_admission)),
        output_type=f"A prediction, from this learner: {fit.learner}." if fit.learner else "",
        intended_use=use,
        intended_patients=f"{paper.patients[:1].upper()}{paper.patients[1:]}.",
        decision_role="It informs a decision and does not replace it.",
        avoid="Do not use it to diagnose delirium, to withhold prevention, or at another site.",
        training_criteria=(
            f"{fit.data.rstrip('.')}: {fit.patients:,} patients, {fit.patients_with_outcome:,} of "
            f"them with delirium by {LABELS[fit.label_method]}."
        ),
        updates="It changes only when the site trains it again and imports the new file.",
    )


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, enc_hook=plain_number)).hexdigest()[:8]
