"""Whether a model serves some patients worse than others."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np

from cds_service.study import metrics
from cds_service.study.arrays import Flags, Floats
from cds_service.study.cohort import Case, Cohort
from cds_service.study.evaluation import Json, Scored, alerting, counts

# With fewer patients than this, a figure could tell on one of them.
LEAST_SHOWN = 10
# With fewer than this who had delirium, or who did not, a difference is mostly chance.
LEAST_JUDGED = 20
_AGES = {0: "Under 65", 65: "65 to 74", 75: "75 to 84", 85: "85 and over"}
_SEXES = {"female": "Female", "male": "Male", "other": "Other"}
_MOST_LANGUAGES = 5
_PERIODS = 3
_UNRECORDED = "Not recorded"

Grouping = Callable[[Case], str]


def by_subgroup(scored: Scored, whole: Json) -> dict[str, list[Json]]:
    """An attribute that is recorded for nobody has no groups."""
    cohort = scored.cohort
    groupings: dict[str, Grouping] = {
        "Age": _age,
        "Sex": lambda case: _SEXES.get(case.sex, _UNRECORDED),
        "Language": _language(cohort),
        "Period": _period(cohort),
    }
    return {name: _groups(scored, group_of, whole) for name, group_of in groupings.items()}


def _groups(scored: Scored, group_of: Grouping, whole: Json) -> list[Json]:
    def group(name: str) -> Json:
        return {"group": name} | _measured(scored.where(lambda case: group_of(case) == name), whole)

    names = {group_of(case) for case in scored.cohort.cases}
    ordered = sorted(names, key=lambda name: (name == _UNRECORDED, name != _AGES[0], name))
    return [] if names == {_UNRECORDED} else [*map(group, ordered)]


def _measured(part: Scored, whole: Json) -> Json:
    if counts(part.cohort)["patients"] < LEAST_SHOWN:
        return {"hidden": True, "small": True, "concerns": []}
    found = part.measure(_figures)
    without = len(np.unique(part.cohort.patients[~part.cohort.y]))
    small = min(found["patients_with_delirium"], without) < LEAST_JUDGED
    concerns = [] if small else _concerns(found["intervals"], whole)
    return found | {"hidden": False, "small": small, "concerns": concerns}


def _figures(y: Flags, score: Floats, alert: Flags) -> dict[str, float]:
    observed, predicted = float(y.mean()), float(score.mean())
    rates = {"observed": observed, "predicted": predicted, "excess": observed - predicted}
    return {"auroc": metrics.auroc(y, score)} | rates | alerting(y, score, alert)


def _concerns(intervals: Json, whole: Json) -> list[str]:
    """Only what the group's whole interval shows, and only what is worse than for everyone."""
    excess = whole["observed"] - whole["predicted"]
    holds = {
        "ranks worse": intervals["auroc"][1] < whole["auroc"],
        "misses more delirium": intervals["sensitivity"][1] < whole["sensitivity"],
        "risks too low": intervals["excess"][0] > max(excess, 0),
        "risks too high": intervals["excess"][1] < min(excess, 0),
    }
    return [concern for concern, held in holds.items() if held]


def _age(case: Case) -> str:
    if math.isnan(case.age):
        return _UNRECORDED
    return [*_AGES.values()][bisect_right([*_AGES], case.age) - 1]


def _language(cohort: Cohort) -> Grouping:
    """A rare language is not named, since it could name a patient."""
    speakers = Counter({c.patient: c.language for c in cohort.cases if c.language}.values())
    named = {name for name, n in speakers.most_common(_MOST_LANGUAGES) if n >= LEAST_SHOWN}
    return lambda c: c.language if c.language in named else "Other" if c.language else _UNRECORDED


def _period(cohort: Cohort) -> Grouping:
    """Thirds of the rows in whole months, in which a model that ages shows it."""
    months = sorted(_month(case) for case in cohort.cases if not math.isnan(case.at))
    starts = sorted({months[len(months) * k // _PERIODS] for k in range(_PERIODS) if months})

    def period(case: Case) -> str:
        if math.isnan(case.at):
            return _UNRECORDED
        return f"From {starts[bisect_right(starts, _month(case)) - 1]}"

    return period


def _month(case: Case) -> str:
    return f"{datetime.fromtimestamp(case.at, UTC):%Y-%m}"
