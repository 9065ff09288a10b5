"""A model's validation figures, in words."""

from cds_service.models.spec import Validation

NOT_KNOWN = "Not known"
KINDS = {
    "training": "The patients it learnt from",
    "internal": "Same source as its training",
    "external": "External",
    "local": "This site",
}


def figures(validation: Validation) -> dict[str, str]:
    """By heading; empty where the file has no figure."""
    at = f" at {validation.threshold * 100:.3g}% risk" if validation.threshold else ""
    return {
        "patients": _count(validation.patients),
        "with delirium": _count(validation.events),
        "AUC": auc(validation.auc, validation.auc_interval),
        "Brier score": _decimal(validation.brier),
        "sensitivity": (share := _percent(validation.sensitivity)) and share + at,
        "specificity": (share := _percent(validation.specificity)) and share + at,
    }


def auc(value: float | None, interval: tuple[float, float] | None) -> str:
    text = _decimal(value)
    return f"{text} ({'–'.join(map(_decimal, interval))})" if text and interval else text


def summary(validation: Validation) -> str:
    known = [f"{heading} {figure}" for heading, figure in figures(validation).items() if figure]
    return f"{validation.data}: {', '.join(known) or 'figures not known'}."


def _count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def _decimal(number: float | None) -> str:
    return "" if number is None else f"{number:.2f}"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"
