"""What each paper reports, to stand beside a site's figures."""

from typing import NamedTuple

from cds_service.models.catalogue import described, installed_models
from cds_service.models.spec import Linear, Validation


class Population(NamedTuple):
    observed: float
    auroc: float
    auprc: float


_REPORTED = {
    "preop-logistic": (
        Validation("internal", "Folds, with CRP", 2250, 444, 0.80, (0.77, 0.82)),
        Validation("internal", "Folds, without CRP", 2250, 444, 0.79, (0.77, 0.82)),
        Validation("external", "Two other hospitals", 359, 87, 0.74, (0.68, 0.80)),
    ),
    "daily": (Validation("internal", "Test set, boosted trees", 4511, auc=0.92),),
    "actions": (
        Validation("internal", "Test set", auc=0.83, sensitivity=0.794, specificity=0.715),
    ),
}
DAILY = {
    "All screened days": Population(0.13, 0.92, 0.73),
    "Not delirious now": Population(0.06, 0.82, 0.32),
    "Never delirious before": Population(0.04, 0.80, 0.22),
}


def reported(recipe: str) -> tuple[Validation, ...]:
    """Of patients whom the paper's model had not seen."""
    if recipe == "knee":
        return described(recipe, Linear(0, ())).validations
    if recipe == "surge-ahead":
        published = installed_models(None)[recipe].spec.validations
        return tuple(one for one in published if one.kind != "training")
    return _REPORTED[recipe]
