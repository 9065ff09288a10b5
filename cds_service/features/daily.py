"""The daily model's inputs: statistics of each measure and drug, as known before an instant."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from cds_service.chart.course import Course
from cds_service.chart.reader import birthday
from cds_service.chart.readings import CAM_ITEMS, SCREENS
from cds_service.chart.series import UNKNOWN, Series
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
_NEVER_GIVEN = dict.fromkeys([*_OF_AMOUNTS, _COUNT], 0.0)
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


class _Plan(NamedTuple):
    """For each subject, the statistics that are wanted and their inputs' names."""

    patient: list[str]
    measures: dict[str, list[tuple[str, str]]]
    drugs: dict[str, list[tuple[str, str]]]
    nothing_given: dict[str, float]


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
    if plan.measures and not course.gap("Observation"):
        for concept, wanted in plan.measures.items():
            present = concept == "delirium_screen" or course.measured.has(concept)
            if present and (found := _of_measure(course.values_of(concept), at)):
                values |= {name: found[which] for which, name in wanted if which in found}
    whole = plan.drugs and not any(map(course.gap, _DOSE_LISTS))
    if whole and course.administered.any_before(at):
        values |= plan.nothing_given
        for concept in filter(course.administered.has, plan.drugs):
            found = _of_drug(course.doses_of(concept), at)
            values |= {name: found[which] for which, name in plan.drugs[concept]}
    if UNKNOWN in values.values():
        return {name: value for name, value in values.items() if value != UNKNOWN}
    return values


def daily_gaps(course: Course, names: Collection[str] | None = None) -> dict[str, str]:
    """The lists that those inputs need and that were not read whole, and why."""
    plan = _plan_for(course.terms, names)
    needed = [*(["Observation"] if plan.measures else ()), *(_DOSE_LISTS if plan.drugs else ())]
    return {name: why for name in needed if (why := course.gap(name))}


def search_codes(terms: Terminology, names: Collection[str] | None = None) -> list[Code]:
    """The Observations to ask a server for."""
    concepts = {*_plan_for(terms, names).measures, *SCREENS, *CAM_ITEMS}
    return terms.daily.search_codes(concepts, {"delirium_now"})


def _plan_for(terms: Terminology, names: Collection[str] | None) -> _Plan:
    return _plan(terms.tables, None if names is None else tuple(names))


@lru_cache(maxsize=8)
def _plan(tables: Tables, names: tuple[str, ...] | None) -> _Plan:
    inputs, plan = daily_inputs(tables), _Plan([], defaultdict(list), defaultdict(list), {})
    for one in map(inputs.__getitem__, inputs if names is None else names):
        if one.kind == "patient":
            plan.patient.append(one.name)
        else:
            subjects = plan.drugs if one.kind == "drug" else plan.measures
            subjects[one.subject].append((one.statistic, one.name))
    plan.nothing_given.update({name: 0.0 for of in plan.drugs.values() for _, name in of})
    return plan


def _of_patient(course: Course, at: float) -> dict[str, float]:
    patient, found = course.records.patient, {}
    if (born := birthday(patient)) and (
        months := months_of_age(born, course.calendar.day(at))
    ) >= 0:
        found["age_years"] = float(months // 12)
    if patient.gender in ("male", "female"):
        found["male"] = float(patient.gender == "male")
    return found


def _of_measure(series: Series, at: float) -> dict[str, float]:
    if not series.move_to(at):
        return {}
    found = {"max": series.highest, "min": series.lowest, "latest": series.latest}
    if day := series.past_day(at):
        mean, highest, lowest = math.fsum(day) / len(day), max(day), min(day)
        found["mean_24h"], found["max_24h"], found["min_24h"] = mean, highest, lowest
        found["range_24h"] = highest - lowest
        spread = math.dist(day, [mean] * len(day)) if highest > lowest else 0
        found["sd_24h"] = spread / math.sqrt(len(day))
    return found


def _of_drug(series: Series, at: float) -> dict[str, float]:
    """A dose of unknown size makes UNKNOWN of the day's total and largest dose."""
    if not series.move_to(at):
        return _NEVER_GIVEN
    day = series.past_day(at)
    total = math.fsum(day)
    return {
        "dose_total_24h": total,
        "dose_max_24h": min(total, max(day, default=0.0)),
        "dose_max": series.highest,
        "dose_latest": series.latest,
        _COUNT: float(len(day)),
    }
