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
    auc, interval = _decimal(validation.auc), validation.auc_interval
    at = f" at {_percent(validation.threshold)} risk" if validation.threshold else ""
    return {
        "patients": _count(validation.patients),
        "with delirium": _count(validation.events),
        "AUC": f"{auc} ({'–'.join(map(_decimal, interval))})" if auc and interval else auc,
        "Brier score": _decimal(validation.brier),
        "sensitivity": (share := _percent(validation.sensitivity)) and share + at,
        "specificity": (share := _percent(validation.specificity)) and share + at,
    }


def summary(validation: Validation) -> str:
    known = [f"{heading} {figure}" for heading, figure in figures(validation).items() if figure]
    return f"{validation.data}: {', '.join(known) or 'figures not known'}."


def _count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def _decimal(number: float | None) -> str:
    return "" if number is None else f"{number:.2f}"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"
