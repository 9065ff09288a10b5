"""Scores the daily model for one inpatient, and names what drives the score."""

from itertools import repeat

import numpy as np

from cds_service.chart.course import Course
from cds_service.features.daily import DailyInput, daily_gaps, daily_inputs, daily_values
from cds_service.features.moment import PARTS
from cds_service.models.predictor import Predictor
from cds_service.models.result import Daily, Driver
from cds_service.models.spread import Array
from cds_service.terminology.tables import Tables

_MOST_DRIVERS = 5
# In log odds. A smaller share explains nothing.
_LEAST_SHARE = 0.02
_LISTS = PARTS | {"MedicationAdministration": "the doses given"}
# UCUM's codes, as a chart prints them.
_UNITS = {
    "10*3/uL": "×10³/µL",
    "/uL": "/µL",
    "Cel": "°C",
    "[IU]/mL": "IU/mL",
    "kg/m2": "kg/m²",
    "m[IU]/L": "mIU/L",
    "meq": "mEq",
    "mm[Hg]": "mmHg",
    "ug": "µg",
    "umol/L": "µmol/L",
}
# Of a screen's statistics: the words for 0 and for 1. Anything between means mixed results.
_NONE_OR_ALL = "No positive screen in the past day", "Every screen in the past day was positive"
_SAME_OR_MIXED = "The past day's screens agreed", "Screens in the past day were mixed"
_SCREENS = {
    "latest": ("The last screen was negative", "The last screen was positive"),
    "max": ("No screen has been positive", "A screen has been positive"),
    "min": ("A screen has been negative", "Every screen so far was positive"),
    "max_24h": (_NONE_OR_ALL[0], "A positive screen in the past day"),
    "min_24h": ("A negative screen in the past day", _NONE_OR_ALL[1]),
    "mean_24h": _NONE_OR_ALL,
    "sd_24h": _SAME_OR_MIXED,
    "range_24h": _SAME_OR_MIXED,
}


class DailyModel:
    def __init__(self, model: Predictor, tables: Tables, threshold: float | None) -> None:
        self._model, self._formula = model, model.formulas[0]
        # A site's threshold is a risk, which a model that only ranks does not give.
        own = threshold is None or model.ranks_only
        self._threshold = model.spec.threshold if own else threshold
        self._inputs = [daily_inputs(tables)[name] for name in self._formula.names]
        subjects = [one.subject for one in self._inputs]
        self._subjects = np.unique(subjects, return_inverse=True)[1]

    def score(self, course: Course, at: float) -> Daily | str:
        """Or why it cannot."""
        if course.admission_at(at) is None:
            return "the patient is not known to be in hospital"
        # To the model, what could not be read would look like what was never measured.
        for name, why in daily_gaps(course, self._model.names).items():
            return f"{_LISTS[name]} could not be read whole: {why}"
        return self.score_values(daily_values(course, at, self._model.names))

    def score_values(self, values: dict[str, float]) -> Daily:
        model, formula, threshold = self._model, self._formula, self._threshold
        row = np.fromiter(map(values.get, formula.names, repeat(np.nan)), float)
        score, shares = formula.explain(formula.filled(row))
        probability = float(formula.probabilities(np.array([score]))[0])
        return Daily(
            id=model.spec.id,
            probability=None if model.ranks_only else probability,
            threshold=None if model.ranks_only else threshold,
            above_threshold=threshold is not None and probability > threshold,
            rank=model.rank(probability) if model.spec.quantiles else None,
            order=score,
            drivers=self._drivers(values, shares),
            inputs=values,
        )

    def _drivers(self, values: dict[str, float], shares: Array) -> tuple[Driver, ...]:
        """By measure or drug: eight statistics of one heart rate are one reason."""
        totals, drivers = np.bincount(self._subjects, shares), []
        for subject in np.argsort(-totals, kind="stable")[:_MOST_DRIVERS].tolist():
            if (share := float(totals[subject])) >= _LEAST_SHARE:
                one = self._inputs[np.where(self._subjects == subject, shares, -np.inf).argmax()]
                value = values.get(one.name)
                drivers.append(Driver(one.subject, _label(one, value), value, share))
        return tuple(drivers)


def _label(one: DailyInput, value: float | None) -> str:
    if value is None and one.subject == "delirium_screen":
        return "No screen in the past day" if "24h" in one.statistic else "Never screened"
    if value is None:
        return f"{one.label}: not recorded"
    if one.name == "male":
        return "Male sex" if value else "Female sex"
    if one.subject == "delirium_screen":
        return _SCREENS[one.statistic][int(value)] if value in (0, 1) else _SAME_OR_MIXED[1]
    shown = f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{one.label}: {shown} {_UNITS.get(one.unit, one.unit)}".strip()
