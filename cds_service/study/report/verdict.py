"""What the figures come to, in plain words."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from cds_service.models.build import IN_ADMISSION
from cds_service.models.safety import ASSESSED, LABELS, LEAST_WITH_OUTCOME
from cds_service.study.evaluation import Json
from cds_service.study.page import figure, interval, percent

_AUROCS = 0.7, 0.8, 0.9
_GRADES = "poorly", "moderately well", "well", "very well"
# Smaller faults than these change few decisions, however sure of them a large cohort is.
_SLOPES = 0.8, 1.25
_LEAST_SHIFT = 0.2
# Of the rows.
_MOST_UNDATED = 0.05


class Verdict(NamedTuple):
    # good, warn or bad
    level: str
    headline: str
    points: list[str]


def verdict(found: Json) -> Verdict:
    level, headline = _headline(found)
    points = [
        *_standing(found),
        _ranking(found),
        *_baselines(found),
        _calibration(found),
        *_workload(found),
        *_fairness(found),
        *_unknowns(found),
        *_recalibrated(found),
        *found["data"]["cautions"],
    ]
    return Verdict(level, headline, points)


def _headline(found: Json) -> tuple[str, str]:
    if found["unfit"]:
        use = "labelling admissions" if found["recipe"] == "actions" else "patient care"
        return "bad", f"This model is not fit for {use}."
    if found["same_data"]:
        return "bad", "This is no fair test of the model."
    if not _beats_chance(found):
        return "bad", "These data do not show that the model is better than chance."
    if found["seen_before"]:
        return "warn", "This may be no fair test of the model."
    if found["recipe"] == "actions":
        return "warn", "This model labels past admissions for a study. No clinician sees it."
    if found["ranks_only"]:
        return "warn", "This model may rank patients, but gives no percentage."
    if found["label_method"] not in ASSESSED:
        return "warn", "These labels can test how the model ranks patients, but not its risks."
    if found["patients_with_delirium"] < LEAST_WITH_OUTCOME:
        return (
            "warn",
            "The model beats chance here, but there are too few patients to be sure of more.",
        )
    if (published := found.get("published")) and not published["intervals"]["gain"][0] > 0:
        return "warn", "This model is not clearly better than the published one it would replace."
    if found["populations"] and not found["populations"][0]["intervals"]["gain"][0] > 0:
        return "warn", "This model is not clearly better than going by the last screen alone."
    if found["auroc"] < _AUROCS[0]:
        return "warn", "The model beats chance here, but it ranks patients poorly."
    if any(_faults(found)):
        return "warn", "The model ranks patients usefully here, but its percentages are off."
    if found["data"]["with_undated_diagnosis"] > _MOST_UNDATED * found["data"]["n"]:
        return "warn", "The model does well here, but undated diagnoses may flatter it."
    if found["outcome"] == IN_ADMISSION:
        return "warn", "The model does well here, but the labels do not say when delirium began."
    return "good", "The model ranks these patients usefully, and its percentages hold."


def _beats_chance(found: Json) -> bool:
    return bool(found["intervals"]["auroc"][0] > 0.5)


def _standing(found: Json) -> Iterator[str]:
    if found["unfit"]:
        yield f"It is marked unfit and will not be served, because {'; and '.join(found['unfit'])}."
    elif (events := found["patients_with_delirium"]) < LEAST_WITH_OUTCOME:
        yield f"Only {events} patients had delirium; firm figures need about {LEAST_WITH_OUTCOME}."
    if found["seen_before"]:
        yield found["seen_before"]
    if found["label_method"] not in ASSESSED:
        yield (
            f"“Delirium” here means delirium by {LABELS[found['label_method']]}, which miss or "
            "misjudge much of it. A model fitted or recalibrated on them only ranks patients."
        )
    elif found["ranks_only"]:
        yield "It was fitted on labels that miss much delirium, so the service shows no percentage."


def _ranking(found: Json) -> str:
    auroc = found["auroc"]
    figures = f"AUROC {figure(auroc)}, 95% interval {interval(found['intervals']['auroc'])}"
    if not _beats_chance(found):
        return f"Its ranking cannot be told from tossing a coin, or is worse ({figures})."
    return (
        f"It ranks {_GRADES[bisect_right(_AUROCS, auroc)]}: of two {found['rows']}, one with "
        f"delirium and one without, it puts the right one higher {auroc * 100:.0f} times in 100 "
        f"({figures})."
    )


def _baselines(found: Json) -> Iterator[str]:
    others = {
        "ranking by the last screen alone": next(iter(found["populations"]), None),
        "the published model on the same patients": found.get("published"),
    }
    for name, other in others.items():
        if other:
            low, high = other["intervals"]["gain"]
            how = "better" if low > 0 else "worse" if high < 0 else "not clearly better"
            yield f"That is {how} than {name} (AUROC {figure(other['baseline_auroc'])})."
    for harder in found["populations"][1:2]:
        if harder["events"]:
            yield f"At foreseeing new delirium, its AUROC is {figure(harder['auroc'])}."


def _faults(found: Json) -> Iterator[str]:
    shift, (least, most) = (
        found["calibration_in_the_large"],
        found["intervals"]["calibration_in_the_large"],
    )
    if abs(shift) > _LEAST_SHIFT and least * most > 0:
        yield "too low overall" if shift > 0 else "too high overall"
    slope, (least, most) = found["calibration_slope"], found["intervals"]["calibration_slope"]
    if slope < _SLOPES[0] and most < 1:
        yield "too extreme at both ends"
    if slope > _SLOPES[1] and least > 1:
        yield "too close to the average"


def _calibration(found: Json) -> str:
    rates = (
        f"It predicted delirium in {percent(found['predicted'])} of {found['rows']}, "
        f"and {percent(found['observed'])} had it."
    )
    if found["label_method"] not in ASSESSED or not _beats_chance(found):
        return rates
    if faults := " and ".join(_faults(found)):
        is_open = not ("recalibrated" in found or "learners" in found or found["seen_before"])
        advice = " Consider recalibrating." if is_open else ""
        return f"{rates} Its risks are {faults}.{advice}"
    return f"{rates} No clear fault shows in its percentages."


def _workload(found: Json) -> Iterator[str]:
    ways = {
        f"Acting above a risk of {percent(one['threshold'])} ({one['served']})": one
        for one in found["thresholds"]
        if one["served"]
    }
    if not ways:
        yield "The service applies no threshold to this model, so no score of it gives an alert."
        return
    ways["Acting on a positive last screen instead"] = found["last_screen"]
    for way, then in ways.items():
        if then and then["alerts"]:
            yield (
                f"{way} would give {figure(then['alerts'] * 100, 0)} alerts per 100 "
                f"{found['rows']} and find {percent(then['sensitivity'])} of the delirium; "
                f"{percent(then['ppv'])} of the alerts would be right."
            )
        elif then:
            yield f"{way} would give no alert at all."


def _fairness(found: Json) -> Iterator[str]:
    subgroups = {name.lower(): groups for name, groups in found["subgroups"].items()}
    compared = [n for n, groups in subgroups.items() if sum(not g["small"] for g in groups) > 1]
    concerns = [
        f"{name} “{group['group']}” ({', '.join(group['concerns'])})"
        for name, groups in subgroups.items()
        for group in groups
        if group["concerns"]
    ]
    if concerns:
        yield f"Look into these subgroups: {'; '.join(concerns)}."
    elif compared:
        yield f"By {_either(compared)}, no group that is large enough to judge fares clearly worse."
    unmarked = [n for n, groups in subgroups.items() if not any(g["concerns"] for g in groups)]
    if rest := [name for name in unmarked if name not in compared]:
        yield f"These data cannot tell whether it serves some patients worse by {_either(rest)}."


def _either(names: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _unknowns(found: Json) -> Iterator[str]:
    if (share := found["undetermined"]) and share >= 0.05:
        yield (
            f"For about {percent(share)} of {found['rows']}, so much is unknown that the card "
            "would give a range and questions instead of one figure."
        )


def _recalibrated(found: Json) -> Iterator[str]:
    if new := found.get("recalibrated"):
        yield (
            f"Recalibrated, its Brier score is {figure(new['brier'], 3)} in held-out patients, "
            f"against {figure(new['brier_before'], 3)} before; lower is better."
        )
        if new["unfit"]:
            reasons = "; and ".join(new["unfit"])
            yield f"The service refuses the recalibrated model, because {reasons}."
