"""What a model may be used for, and what it was fitted on. `models show` prints these too."""

from cds_service.models import safety
from cds_service.models.recipes import RECIPES
from cds_service.models.spec import HeldOut, Model, Provenance
from cds_service.web.models.figures import NOT_KNOWN, auc

_REGULATION = (
    "Regulatory caution. Among the medical devices that the US FDA’s guidance of January 2026 on "
    "clinical decision support gives as examples are a predictor of risk in the next 24 hours, and "
    "software that analyses hourly vital signs for deterioration. This model resembles both. It "
    "has no clearance or CE mark. Ask your regulatory adviser before it is used in patient care. "
    "This rests on summaries of the guidance, is not legal advice, and covers no other country."
)


def purpose(model: Model) -> str:
    return f"{model.outcome}, for {RECIPES[model.recipe].patients}."


def notices(model: Model) -> list[str]:
    found = []
    if reasons := safety.unfit(model):
        found.append(f"Unfit for patient care: {'; '.join(reasons)}.")
    if model.recipe == "actions":
        found.append("It labels past admissions for a study, and is never shown to a clinician.")
    elif safety.ranks_only(model):
        found.append(
            "It only ranks patients, and gives no percentage or band: it learnt from labels other "
            "than screens or assessments, and those miss or misjudge much delirium."
        )
    return found + ([_REGULATION] if model.recipe == "daily" else [])


def threshold(model: Model, daily_threshold: float | None) -> str:
    """Empty where there is none to show."""
    if model.threshold is None or (safety.ranks_only(model) and model.recipe != "actions"):
        return ""
    if model.recipe == "daily":
        return f"A patient is flagged above {(daily_threshold or model.threshold) * 100:.3g}%."
    if model.recipe == "actions":
        return f"An admission is labelled positive at a score above {model.threshold:.3g}."
    return f"Above {model.threshold * 100:.3g}%, a patient gets at least the medium bundle."


def provenance(model: Model) -> dict[str, dict[str, str]]:
    """Each fit on the site's patients, by heading."""
    fits = {"Fitted here": _facts(model.fitted)} if model.fitted else {}
    for number, step in enumerate(model.recalibrations, 1):
        title = "Recalibrated here" + (f", step {number}" if model.recalibrations[1:] else "")
        change = f"Log odds × {step.slope:.3g} {step.intercept:+.3g}"
        fits[title] = _facts(step.fitted) | {"Change": change}
    return fits


def _patients(group: Provenance | HeldOut) -> str:
    return f"{group.patients:,}, of whom {group.patients_with_outcome:,} had the outcome"


def _facts(fit: Provenance) -> dict[str, str]:
    facts = {
        "Data": fit.data + (f", until {fit.until}" if fit.until else ""),
        "Labels": f"From {safety.LABELS[fit.label_method]}",
        "Patients": _patients(fit),
        "Rows": f"{fit.rows:,}, of which {fit.events:,} had the outcome",
        "Held out": _patients(fit.held_out) if fit.held_out else "",
        "Held-out AUC": auc(fit.auroc, fit.auroc_interval) or NOT_KNOWN,
        "Learner": fit.learner,
        "Seed": "" if fit.seed is None else str(fit.seed),
        "Versions": ", ".join(f"{name} {version}" for name, version in fit.tables.items()),
    }
    return {title: fact for title, fact in facts.items() if fact}
