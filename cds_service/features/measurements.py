"""Age, scores and laboratory values."""

from datetime import date

from msgspec.structs import replace

from cds_service.features.inputs import Input, known, unknown
from cds_service.features.moment import Moment
from cds_service.features.registry import OPERATIONS, feature
from cds_service.fhir.dates import DAY, NEVER
from cds_service.fhir.resources import Observation

WEIGHT_WITHIN = 365 * DAY


def not_recorded(moment: Moment, what: str = "not recorded") -> Input:
    """For an input that only an Observation can give; the moment reads that by itself."""
    return unknown(moment.unread(Observation) or what)


def months_of_age(born: date, today: date) -> int:
    return (today.year - born.year) * 12 + today.month - born.month - (today.day < born.day)


@feature()
def age_months(moment: Moment) -> Input:
    born, today = moment.chart.born, moment.rules.calendar.day(moment.at)
    if born is None:
        return unknown("no usable date of birth")
    if (months := months_of_age(born, today)) < 0:
        return unknown("the date of birth is after the instant")
    return Input(months, (f"Patient/{moment.chart.patient}",))


@feature()
def age_years(moment: Moment) -> Input:
    months = moment["age_months"]
    return months if months.value is None else Input(int(months.value // 12), months.evidence)


@feature(*OPERATIONS, window=180, per_operation=True)
def asa_class(moment: Moment) -> Input:
    return not_recorded(moment)


@feature(window=365)
def frailty(moment: Moment) -> Input:
    return not_recorded(moment)


@feature(window=90)
def albumin(moment: Moment) -> Input:
    return not_recorded(moment, "no recent value with a usable unit")


@feature(window=90)
def crp(moment: Moment) -> Input:
    return not_recorded(moment, "no recent value with a usable unit")


@feature(measures=("weight", "height"), window=365)
def bmi(moment: Moment) -> Input:
    weight, height = moment.latest("weight", moment.window("bmi")), moment.latest("height", NEVER)
    if not (weight and weight.value and height and height.value):
        return not_recorded(moment, "no recent BMI, nor a weight and height with usable units")
    value, possible = weight.value / (height.value / 100) ** 2, moment.rules.measures["bmi"]
    if not possible.lowest <= value <= possible.highest:
        return unknown("the weight and height do not fit together", [weight, height])
    # A recorded BMI yields only to a newer weight.
    return replace(known(value, [weight, height]), as_of=weight.time)


@feature(measures=("morse_total", "morse_level"), window=90)
def fall_risk(moment: Moment) -> Input:
    window = moment.window("fall_risk")
    found = filter(None, (moment.latest(name, window) for name in ("morse_total", "morse_level")))
    latest = max(found, key=lambda reading: reading.time, default=None)
    if latest and (latest.positive or not moment.unread(Observation)):
        return known(latest.positive, [latest])
    return not_recorded(moment, "no recent Morse total")


@feature(measures=("creatinine", "weight"), window=90)
def creatinine_clearance(moment: Moment) -> Input:
    """Cockcroft-Gault, in mL/min."""
    age, sex = moment["age_years"].value, moment.chart.sex
    creatinine = moment.latest("creatinine", moment.window("creatinine_clearance"))
    weight = moment.latest("weight", WEIGHT_WITHIN)
    if not (creatinine and creatinine.value):
        return not_recorded(moment, "no recent creatinine with a usable unit")
    if not (weight and weight.value):
        why = moment.unread(Observation) or "no recent weight with a usable unit"
        # A stated clearance yields to a creatinine that was taken after it.
        return Input(None, (creatinine.source,), why, as_of=creatinine.time)
    if age is None or age >= 140 or sex not in ("male", "female"):
        return unknown("the formula needs the age, and a sex of male or female")
    clearance = (140 - age) * weight.value / (72 * creatinine.value)
    return known(clearance * (0.85 if sex == "female" else 1), [creatinine, weight])
