"""The report's charts."""

import math

import numpy as np
from markupsafe import Markup

from cds_service.study import metrics
from cds_service.study.arrays import Flags, Floats
from cds_service.study.evaluation import Json, Scored, last_screen
from cds_service.study.metrics import Confusion
from cds_service.study.plots import Axis, Line, chart

_MODEL, _SCREEN, _RECALIBRATED = "The model", "The last screen alone", "Recalibrated"
_BINS = 20


def curves(scored: Scored, findings: Json, recalibrated: Scored | None) -> dict[str, Markup]:
    y, score = scored.stacked()
    # The risk axes end where the patients do.
    top = min(math.ceil(float(np.quantile(score, 0.99)) * 10) / 10, 1) or 0.1
    thresholds = np.linspace(0, min(top, 0.95), 81)
    models = {_MODEL: (y, score)} | (
        {_RECALIBRATED: recalibrated.stacked()} if recalibrated else {}
    )
    screen = (
        {_SCREEN: (scored.cohort.y, last_screen(scored.cohort))} if findings["populations"] else {}
    )
    points = {_MODEL: findings} | (
        {_RECALIBRATED: findings["recalibrated"]} if recalibrated else {}
    )
    return {
        "roc": _roc({_MODEL: (y, score)} | screen),
        "precision_recall": _precision_recall(y, score),
        "calibration": _calibration({name: p["calibration_curve"] for name, p in points.items()}),
        "decision": _decision(models, screen, thresholds),
        "thresholds": _thresholds(y, score, thresholds),
        "spread": _spread(y, score, top),
    }


def _roc(scores: dict[str, tuple[Flags, Floats]]) -> Markup:
    lines = [Line(name, *metrics.roc(*pair)) for name, pair in scores.items()]
    return chart(
        "ROC curve", Axis("False alarms (1 − specificity)"), Axis("Sensitivity"), lines, True
    )


def _precision_recall(y: Flags, score: Floats) -> Markup:
    lines = [
        Line(_MODEL, *metrics.precision_recall(y, score)),
        Line("Chance", (0, 1), (y.mean(), y.mean()), reference=True),
    ]
    return chart(
        "Precision-recall curve", Axis("Sensitivity"), Axis("Positive predictive value"), lines
    )


def _calibration(found: dict[str, list[Json]]) -> Markup:
    lines, highest = [], 0.1
    for name, groups in found.items():
        predicted, observed = ([g[key] for g in groups] for key in ("predicted", "observed"))
        ends = np.array([group["intervals"]["observed"] for group in groups]).T
        low, high = np.where(np.isnan(ends), observed, ends)
        lines.append(Line(name, predicted, observed, bars=(low, high)))
        highest = max(highest, *predicted, *high)
    top = math.ceil(highest * 10) / 10
    lines.append(Line("Perfect", (0, top), (0, top), reference=True))
    return chart(
        "Calibration curve", Axis("Predicted risk", 0, top), Axis("Had delirium", 0, top), lines
    )


def _decision(
    models: dict[str, tuple[Flags, Floats]], screen: dict[str, tuple[Flags, Floats]], at: Floats
) -> Markup:
    def line(name: str, found: list[Confusion], reference: bool = False) -> Line:
        benefits = [100 * one.net_benefit(t) for one, t in zip(found, at, strict=True)]
        return Line(name, at, benefits, reference=reference)

    y = models[_MODEL][0]
    lines = [line(name, [Confusion.of(o, s > t) for t in at]) for name, (o, s) in models.items()]
    lines += [line(name, [Confusion.of(o, s == 1)] * len(at)) for name, (o, s) in screen.items()]
    for name, acts in (("Act on everyone", True), ("Act on nobody", False)):
        lines.append(line(name, [Confusion.of(y, np.full(len(y), acts))] * len(at), True))
    most = 110 * float(y.mean())
    up = Axis("Net benefit per 100", -most / 5, most, percent=False)
    return chart("Decision curve", Axis("Risk at which you would act", 0, at[-1]), up, lines)


def _thresholds(y: Flags, score: Floats, at: Floats) -> Markup:
    found = [Confusion.of(y, score > threshold) for threshold in at]
    names = {
        "Sensitivity": "sensitivity",
        "PPV": "ppv",
        "Alerts": "alerts",
        "Specificity": "specificity",
    }
    lines = [Line(name, at, [getattr(one, key) for one in found]) for name, key in names.items()]
    return chart("Figures at each threshold", Axis("Threshold", 0, at[-1]), Axis("Share"), lines)


def _spread(y: Flags, score: Floats, top: float) -> Markup:
    edges = np.linspace(0, top, _BINS + 1)
    shares = {
        name: np.histogram(score[rows].clip(0, top), edges)[0] / rows.sum()
        for name, rows in (("Without delirium", ~y), ("With delirium", y))
    }
    lines = [Line(name, edges.repeat(2)[1:-1], share.repeat(2)) for name, share in shares.items()]
    up = Axis("Share of each group", 0, 1.05 * max(share.max() for share in shares.values()))
    return chart("Predicted risks by outcome", Axis("Predicted risk", 0, top), up, lines)
