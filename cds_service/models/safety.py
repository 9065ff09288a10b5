"""What a model may be used for. It follows from how the model was fitted, not from its marks."""

from collections.abc import Iterator

from cds_service.models.spec import Model, Provenance

LEAST_WITH_OUTCOME = 100
# With fewer, an AUROC is unsure by more than about 0.08 either way, and calibration is untested.
LEAST_HELD_OUT = 50
# Every other source of labels misses or misjudges too much delirium to give a risk.
ASSESSED = "screen", "site"
LABELS = {
    "screen": "delirium screens",
    "site": "the site’s own assessments",
    "icd": "ICD codes",
    "kim": "ICD codes and antipsychotics",
    "keywords": "keywords in notes",
    "actions": "clinicians’ actions",
}


def unfit(model: Model) -> list[str]:
    """Why no clinician may see its results; empty if they may."""
    reasons = [*_faults("fitted", model.fitted)] if model.fitted else []
    for step in model.recalibrations:
        reasons += _faults("recalibrated", step.fitted)
    slopes = [s.platt.slope for s in model.scorers] + [s.slope for s in model.recalibrations]
    if min(slopes) <= 0:
        reasons.append("its calibration slope is not above 0, so a higher score means no more risk")
    return list(dict.fromkeys([*reasons, *model.unfit]))


def _faults(made: str, fit: Provenance) -> Iterator[str]:
    if (count := fit.patients_with_outcome) < LEAST_WITH_OUTCOME:
        yield (
            f"it was {made} on too few patients who had the outcome: {count}, "
            f"where {LEAST_WITH_OUTCOME} are needed"
        )
    elif fit.held_out and (count := fit.held_out.patients_with_outcome) < LEAST_HELD_OUT:
        yield (
            f"it was tested on too few held-out patients who had the outcome: {count}, "
            f"where {LEAST_HELD_OUT} are needed"
        )
    if fit.auroc is None or fit.auroc_interval is None:
        yield "it has no held-out AUROC with an interval"
    elif (least := min(fit.auroc, *fit.auroc_interval)) <= 0.5:
        yield f"it is no better than chance: its held-out AUROC may be as low as {least:.2f}"


def ranks_only(model: Model) -> bool:
    return model.ranks_only or any(fit.label_method not in ASSESSED for fit in model.fits)
