"""The daily model's inputs: statistics of each measure and drug, as known before an instant."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache, lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cds_service.chart.course import Course
from cds_service.chart.reader import birthday
from cds_service.chart.readings import CAM_ITEMS, SCREENS
from cds_service.chart.series import Floats, Summary
from cds_service.features.measurements import months_of_age
from cds_service.terminology.doses import daily_drugs
from cds_service.terminology.observations import DAILY, USUAL, read_measures
from cds_service.terminology.systems import Code
from cds_service.terminology.tables import Tables
from cds_service.terminology.terminology import Terminology

_SHIPPED = Tables()
_MEASURE_KINDS = "screen", "assessment", "vital", "lab"
_OF_MEASURES = {
    "mean_24h": "24-hour mean",
    "sd_24h": "24-hour standard deviation",
    "max_24h": "24-hour highest",
    "min_24h": "24-hour lowest",
    "range_24h": "24-hour range",
    "max": "highest ever",
    "min": "lowest ever",
    "latest": "latest",
}
_OF_AMOUNTS = {
    "dose_total_24h": "24-hour total dose",
    "dose_max_24h": "largest dose in 24 hours",
    "dose_max": "largest dose ever",
    "dose_latest": "latest dose",
}
_COUNT = "doses_24h"
_DOSE_LISTS = "MedicationAdministration", "MedicationRequest"


class DailyInput(NamedTuple):
    name: str
    label: str
    unit: str
    # The measure or the drug.
    subject: str
    subject_label: str
    statistic: str
    # patient, screen, assessment, vital, lab or drug
    kind: str


class _Wanted(NamedTuple):
    """Inputs of one kind, each with its place in a table of statistics by subject."""

    subjects: tuple[str, ...]
    names: list[str]
    places: tuple[NDArray[np.intp], NDArray[np.intp]]

    def known_in(self, table: list[Floats]) -> Iterator[tuple[str, float]]:
        values = np.array(table)[self.places]
        pairs = zip(self.names, values.tolist(), strict=True)
        return compress(pairs, np.isfinite(values).tolist())


class _Plan(NamedTuple):
    patient: list[str]
    measures: _Wanted
    drugs: _Wanted


@cache
def daily_inputs(tables: Tables = _SHIPPED) -> Mapping[str, DailyInput]:
    found = [
        DailyInput("age_years", "Age", "years", "age_years", "Age", "", "patient"),
        DailyInput("male", "Male sex", "", "male", "Sex", "", "patient"),
    ]

    def add(subject: str, name: str, unit: str, kind: str, statistics: dict[str, str]) -> None:
        name = name if name[1:2].isupper() else name[:1].upper() + name[1:]
        for statistic, words in statistics.items():
            key = f"{subject.replace(' ', '_')}.{statistic}"
            found.append(DailyInput(key, f"{name}, {words}", unit, subject, name, statistic, kind))

    measures = read_measures(tables, USUAL.measures) | read_measures(tables, DAILY.measures)
    for row in tables.checked(DAILY.measures, "concept", "kind"):
        measure, kind = (
            measures[row.one_of("concept", measures)],
            row.one_of("kind", _MEASURE_KINDS),
        )
        add(measure.concept, measure.name, measure.unit, kind, _OF_MEASURES)
    for concept, drug in daily_drugs(tables).items():
        add(concept, drug.name, drug.unit, "drug", _OF_AMOUNTS if drug.unit else {})
        add(concept, drug.name, "", "drug", {_COUNT: "doses in 24 hours"})
    return {one.name: one for one in found}


def daily_values(
    course: Course, at: float, names: Collection[str] | None = None
) -> dict[str, float]:
    """Of those inputs, or of all. One that is unknown is absent."""
    plan = _plan_for(course.terms, names)
    about_patient = _of_patient(course, at)
    values = {name: about_patient[name] for name in plan.patient if name in about_patient}
    measures, drugs = plan.measures, plan.drugs
    if measures.names and not course.gap("Observation"):
        values.update(
            measures.known_in(_of_measures(course.values_of(measures.subjects).as_of(at)))
        )
    whole = drugs.names and not any(map(course.gap, _DOSE_LISTS))
    if whole and course.administered.any_before(at):
        values.update(drugs.known_in(_of_drugs(course.doses_of(drugs.subjects).as_of(at))))
    return values


def daily_gaps(course: Course, names: Collection[str] | None = None) -> dict[str, str]:
    """The lists that those inputs need and that were not read whole, and why."""
    plan = _plan_for(course.terms, names)
    needed = ["Observation"] if plan.measures.names else []
    needed += _DOSE_LISTS if plan.drugs.names else ()
    return {name: why for name in needed if (why := course.gap(name))}


def search_codes(terms: Terminology, names: Collection[str] | None = None) -> list[Code]:
    """The Observations to ask a server for."""
    concepts = {*_plan_for(terms, names).measures.subjects, *SCREENS, *CAM_ITEMS}
    return terms.daily.search_codes(concepts, {"delirium_now"})


def _plan_for(terms: Terminology, names: Collection[str] | None) -> _Plan:
    return _plan(terms.tables, None if names is None else tuple(names))


@lru_cache(maxsize=8)
def _plan(tables: Tables, names: tuple[str, ...] | None) -> _Plan:
    inputs = daily_inputs(tables)
    chosen = [inputs[name] for name in (inputs if names is None else names)]
    return _Plan(
        [one.name for one in chosen if one.kind == "patient"],
        _wanted([one for one in chosen if one.kind in _MEASURE_KINDS], [*_OF_MEASURES]),
        _wanted([one for one in chosen if one.kind == "drug"], [*_OF_AMOUNTS, _COUNT]),
    )


def _wanted(inputs: list[DailyInput], statistics: list[str]) -> _Wanted:
    subjects = tuple(dict.fromkeys(one.subject for one in inputs))
    rows = np.array([statistics.index(one.statistic) for one in inputs], np.intp)
    columns = np.array([subjects.index(one.subject) for one in inputs], np.intp)
    return _Wanted(subjects, [one.name for one in inputs], (rows, columns))


def _of_patient(course: Course, at: float) -> dict[str, float]:
    patient, found = course.records.patient, {}
    if (born := birthday(patient)) and (
        months := months_of_age(born, course.calendar.day(at))
    ) >= 0:
        found["age_years"] = float(months // 12)
    if patient.gender in ("male", "female"):
        found["male"] = float(patient.gender == "male")
    return found


def _of_measures(s: Summary) -> list[Floats]:
    """In the order of _OF_MEASURES."""
    day = s.day_mean, s.day_spread, s.day_highest, s.day_lowest, s.day_highest - s.day_lowest
    return [*day, s.highest, s.lowest, s.latest]


def _of_drugs(s: Summary) -> list[Floats]:
    """In the order of _OF_AMOUNTS. A dose of unknown size spoils the day's total and largest."""
    amounts = s.day_total, np.fmin(s.day_highest, s.day_total), s.highest, s.latest
    return [*np.where(np.isnan(amounts), 0, amounts), s.day_count]
