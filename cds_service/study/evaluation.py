"""The figures of a report, each with its interval. They go into metrics.json as they are."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cds_service.models.recipes import PREOPERATIVE
from cds_service.models.result import BAND_EDGES, BANDS
from cds_service.study import bootstrap, calibration, metrics
from cds_service.study.arrays import Flags, Floats, Rows
from cds_service.study.cohort import Case, Cohort
from cds_service.study.metrics import Confusion

Json = dict[str, Any]
# From the outcomes, the scores and the alerts.
Figures = Callable[[Flags, Floats, Flags], Mapping[str, float]]

THRESHOLDS = 0.02, 0.05, 0.10, 0.15, 0.20, 0.25, 0.30, 0.35, 0.40, 0.50, 0.60, 0.70, 0.80
POPULATIONS: dict[str, Callable[[Case], bool | None]] = {
    "All screened days": lambda _: True,
    "Not delirious now": lambda case: case.not_delirious,
    "Never delirious before": lambda case: case.never_delirious,
}


@dataclass(frozen=True)
class Scored:
    cohort: Cohort
    # These two have a line for each repeat of the folds.
    scores: Floats
    alerts: Flags

    def where(self, chosen: Callable[[Case], bool | None]) -> "Scored":
        rows = np.flatnonzero([bool(chosen(case)) for case in self.cohort.cases])
        return Scored(self.cohort.take(rows), self.scores[:, rows], self.alerts[:, rows])

    def stacked(self) -> tuple[Flags, Floats]:
        """The outcomes and scores of all repeats, end to end."""
        return np.tile(self.cohort.y, len(self.scores)), self.scores.ravel()

    def measure(self, figures: Figures) -> Json:
        """Each figure is averaged over the repeats. Averaging scores instead would flatter it."""

        def averaged(rows: Rows) -> dict[str, float]:
            y = self.cohort.y[rows]
            repeats = zip(self.scores[:, rows], self.alerts[:, rows], strict=True)
            found = [figures(y, score, alert) for score, alert in repeats]
            return {name: sum(each[name] for each in found) / len(found) for name in found[0]}

        intervals = bootstrap.intervals(self.cohort.patients, averaged)
        # Drawing again only ever adds to these, so their intervals could even miss them.
        intervals |= {name: (np.nan, np.nan) for name in intervals if name.endswith("_error")}
        return (
            counts(self.cohort) | averaged(np.arange(len(self.cohort))) | {"intervals": intervals}
        )


def counts(cohort: Cohort) -> dict[str, int]:
    return {
        "n": len(cohort),
        "events": int(cohort.y.sum()),
        "patients": len(np.unique(cohort.patients)),
        "patients_with_delirium": len(np.unique(cohort.patients[cohort.y])),
    }


def ranking(y: Flags, score: Floats, _: Flags) -> dict[str, float]:
    return {"auroc": metrics.auroc(y, score), "auprc": metrics.average_precision(y, score)}


def alerting(y: Flags, _: Floats, alert: Flags) -> dict[str, float]:
    found = Confusion.of(y, alert)
    names = "alerts", "sensitivity", "specificity", "ppv", "npv"
    return {name: getattr(found, name) for name in names}


def overall(y: Flags, score: Floats, alert: Flags) -> dict[str, float]:
    expected, largest = calibration.errors(y, score)
    return {
        **ranking(y, score, alert),
        "brier": metrics.brier(y, score),
        "observed": float(y.mean()),
        "predicted": float(score.mean()),
        "calibration_slope": calibration.slope(y, score),
        "calibration_in_the_large": calibration.in_the_large(y, score),
        "expected_calibration_error": expected,
        "maximum_calibration_error": largest,
        **alerting(y, score, alert),
    }


def by_threshold(scored: Scored, served: Collection[float]) -> list[Json]:
    """Those that are served, and others at which some rows alert and some do not."""
    thresholds = sorted({*THRESHOLDS, *served})
    tried = {t: Scored(scored.cohort, scored.scores, scored.scores > t) for t in thresholds}
    return [
        {"threshold": threshold} | at.measure(alerting)
        for threshold, at in tried.items()
        if threshold in served or 0.005 < at.alerts.mean() < 0.995
    ]


def by_risk(scored: Scored, parts: list[Rows]) -> list[Json]:
    """The mean risk and the rate of delirium in those parts of the stacked rows."""
    y, score = scored.stacked()
    patients = np.tile(scored.cohort.patients, len(scored.scores))
    part = np.zeros(len(y), dtype=int)
    for number, rows in enumerate(parts):
        part[rows] = number

    def rates(rows: Rows) -> dict[str, float]:
        events, sizes = (np.bincount(part[rows], by, len(parts)) for by in (y[rows], None))
        return {str(k): metrics.ratio(events[k], sizes[k]) for k in range(len(parts))}

    intervals = bootstrap.intervals(patients, rates).values()
    return [
        {
            "share": len(rows) / len(y),
            "predicted": metrics.ratio(float(score[rows].sum()), len(rows)),
            "observed": metrics.ratio(int(y[rows].sum()), len(rows)),
            "intervals": {"observed": ends},
        }
        for rows, ends in zip(parts, intervals, strict=True)
    ]


def calibration_curve(scored: Scored) -> list[Json]:
    return by_risk(scored, calibration.groups(scored.scores.ravel(), len(scored.cohort)))


def by_band(scored: Scored) -> list[Json]:
    if scored.cohort.recipe not in PREOPERATIVE:
        return []
    band = np.searchsorted(BAND_EDGES, scored.scores.ravel(), side="right")
    found = by_risk(scored, [np.flatnonzero(band == k) for k in range(len(BANDS))])
    return [{"band": name} | row for name, row in zip(BANDS, found, strict=True)]


def last_screen(cohort: Cohort) -> Floats:
    """What a team knows without a model. No screen yet lies between negative and positive."""
    return np.array([0.5 if c.last_screen is None else c.last_screen for c in cohort.cases], float)


def last_screen_alerts(cohort: Cohort) -> dict[str, float]:
    """Of visiting those whose last screen was positive."""
    baseline = last_screen(cohort)
    return alerting(cohort.y, baseline, baseline == 1)


def by_population(scored: Scored) -> list[Json]:
    """The daily paper's three, each beside the last screen alone."""
    if all(case.last_screen is None for case in scored.cohort.cases):
        return []
    found = []
    for name, chosen in POPULATIONS.items():
        if len((part := scored.where(chosen)).cohort):
            found.append({"population": name} | beside(part, last_screen(part.cohort)))
    return found


def beside(scored: Scored, baseline: Floats) -> Json:
    """The model's ranking, and its gain over another score of the same rows."""

    def figures(y: Flags, both: Floats, alert: Flags) -> dict[str, float]:
        model, other = ranking(y, both[:, 0], alert), metrics.auroc(y, both[:, 1])
        gain = model["auroc"] - other
        return model | {"observed": float(y.mean()), "baseline_auroc": other, "gain": gain}

    # Side by side, so that both are measured on the same draws.
    both = np.stack(np.broadcast_arrays(scored.scores, baseline), axis=-1)
    return Scored(scored.cohort, both, scored.alerts).measure(figures)
