"""To whom a pre-operative model applies, and with which cautions."""

from cds_service.features.cognition import LOW, VERY_LOW, totals_below
from cds_service.features.moment import Moment
from cds_service.features.surgery import UNKNOWN_KIND, is_emergency, no_operation
from cds_service.models.recipes import RECIPES
from cds_service.models.spec import Model

_KNEE_ARTHROPLASTY = "knee_replacement", "knee_partial_replacement", "knee_revision"


def why_not(recipe: str, moment: Moment) -> str:
    """Empty if the recipe's models apply."""
    operation, before = moment.operation, moment.before_operation
    age = before["age_years"].value
    if moment.chart.died <= moment.at:
        return "the patient has died"
    if moment["delirium_now"].value:
        return "the patient may be delirious now"
    if operation is None:
        return no_operation(moment).why
    if before["delirium_now"].value:
        return "the patient was delirious just before the operation"
    if operation.kind is None:
        return UNKNOWN_KIND
    if operation.kind.minor:
        return "the model does not cover eye, endoscopic, dental or skin procedures"
    if recipe == "knee" and operation.kind.id not in _KNEE_ARTHROPLASTY:
        return "the model is for knee arthroplasty alone"
    if recipe == "preop-logistic" and operation.kind.group in ("cardiac", "intracranial"):
        return "the model does not cover cardiac or intracranial surgery"
    if age is None:
        return "the patient's age is not recorded"
    least = RECIPES[recipe].min_age
    return f"the model is for ages {least} and over" if age < least else ""


def circumstances(moment: Moment) -> set[str]:
    """What shifts the likely values of unknown inputs."""
    kind = moment.operation.kind if moment.operation else None
    holds = {
        "low_cognitive_total": totals_below(moment.before_operation, LOW),
        "very_low_cognitive_total": totals_below(moment.before_operation, VERY_LOW),
        "long_operation": kind and kind.length == "long",
        "short_operation": kind and kind.length == "short",
    }
    return {name for name, held in holds.items() if held}


def cautions(model: Model, moment: Moment) -> list[str]:
    kind = moment.operation.kind if moment.operation else None
    holds = {
        "always": True,
        "urgent": is_emergency(moment) or moment["hip_fracture"].value,
        "cardiac": kind and kind.group == "cardiac",
        "untrained": kind and model.trained_on and kind.group not in model.trained_on,
    }
    return [text for when, text in model.cautions.items() if holds[when]]
