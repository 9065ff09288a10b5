"""Dementia, cognitive tests and delirium."""

from cds_service.chart.facts import Diagnosis, Fact, Reading
from cds_service.chart.readings import CAM_ITEMS
from cds_service.chart.readings import SCREENS as SCREENS
from cds_service.features.diagnoses import SELDOM_ENDS, UNCONFIRMED, ongoing, yes_or_no
from cds_service.features.drugs import current_of_class, drugs_unread
from cds_service.features.inputs import Input, known, unknown
from cds_service.features.measurements import not_recorded
from cds_service.features.moment import Moment
from cds_service.features.registry import DIAGNOSES, DRUGS, feature
from cds_service.fhir.dates import ALWAYS, DAY, NEVER
from cds_service.fhir.resources import Condition, Observation

TESTS_WITHIN = 365 * DAY
DIAGNOSIS_IS_CURRENT = 7 * DAY
# A total below these is low, or very low.
LOW = {"mmse_total": 25, "moca_total": 23, "mini_cog": 3}
VERY_LOW = {"mmse_total": 20, "moca_total": 16, "mini_cog": 1}
FULL_MOCA = 30


def totals_below(moment: Moment, limits: dict[str, int]) -> list[Reading]:
    if moment.chart.readings.concepts.isdisjoint(limits):
        return []
    latest = (moment.latest(test, TESTS_WITHIN) for test in limits)
    return [r for r in latest if r and r.value is not None and r.value < limits[r.concept]]


@feature(*DIAGNOSES, *DRUGS)
def dementia(moment: Moment) -> Input:
    if found := ongoing(moment, "dementia"):
        if not all(diagnosis.provisional for diagnosis in found):
            return yes_or_no(found, "")
        # The drug is among the evidence, so that starting it reopens a "no".
        return unknown(UNCONFIRMED, [*found, *current_of_class(moment, "dementia_drug")])
    if drugs := current_of_class(moment, "dementia_drug"):
        return unknown("a dementia drug is taken, but no diagnosis is recorded", drugs)
    if closed := moment.diagnoses("dementia"):
        return unknown(SELDOM_ENDS, closed)
    # An unread drug list may hide a dementia drug.
    return yes_or_no([], moment.unread(Condition, *DRUGS))


@feature(*DIAGNOSES, *DRUGS, measures=tuple(LOW))
def cognitive_impairment(moment: Moment) -> Input:
    if (demented := moment["dementia"]).value:
        return demented
    found: list[Fact] = [
        *ongoing(moment, "mild_cognitive_impairment"),
        *current_of_class(moment, "dementia_drug"),
        *totals_below(moment, LOW),
    ]
    unread = demented.why or moment.unread(Condition, Observation)
    return yes_or_no(found, unread or drugs_unread(moment, "dementia_drug"))


@feature(*DIAGNOSES, measures=SCREENS + CAM_ITEMS, window=1, live=True)
def delirium_now(moment: Moment) -> Input:
    window = moment.window("delirium_now")
    screens = _screens(moment, window)
    if positive := [screen for screen in screens if screen.positive]:
        return known(True, positive)
    unread = moment.unread(Observation)
    # A negative screen outweighs only the diagnoses that were made before it. An answer is
    # weighed later, by whether the clinician saw them.
    charted = (screen.latest for screen in screens if screen.source not in moment.chart.seen)
    cleared = ALWAYS if unread else max(charted, default=ALWAYS)
    if diagnosed := [d for d in current_delirium(moment) if _made_by(moment, d) >= cleared]:
        return known(True, diagnosed)
    if unclear := [r for r in moment.readings("delirium_screen", within=window) if r.value is None]:
        return unknown("a screen's result was not understood", unclear)
    if screens and not unread:
        return known(False, screens)
    return unknown(unread or "no screen in the past day")


@feature(*DIAGNOSES, measures=SCREENS + CAM_ITEMS)
def delirium_history(moment: Moment) -> Input:
    found: list[Fact] = [*moment.diagnoses("delirium")]
    found += [r for r in moment.readings(*SCREENS) if r.positive and r.time <= moment.visible]
    if (now := moment["delirium_now"]).value:
        present = {*now.evidence, *(diagnosis.source for diagnosis in current_delirium(moment))}
        found = [fact for fact in found if fact.source not in present]
    return yes_or_no(found, moment.unread(Condition, Observation))


def current_delirium(moment: Moment) -> list[Diagnosis]:
    stays = [stay for stay in moment.chart.stays if stay.start <= moment.at <= stay.end]
    return [
        d
        for d in ongoing(moment, "delirium")
        if not d.past
        and (
            d.dated >= moment.at - DIAGNOSIS_IS_CURRENT
            or any(d.encounter in stay.keys or ALWAYS < stay.start <= d.dated for stay in stays)
        )
    ]


def _made_by(moment: Moment, diagnosis: Diagnosis) -> float:
    return moment.rules.calendar.latest(max(diagnosis.dated, diagnosis.recorded))


def _screens(moment: Moment, within: float) -> list[Reading]:
    return [r for r in moment.readings(*SCREENS, within=within) if r.value is not None]


def _subscore(moment: Moment, name: str, full: int) -> Input:
    """A total says nothing of its parts, unless it is perfect."""
    total = moment.latest("moca_total", TESTS_WITHIN)
    if total and total.value == FULL_MOCA:
        return known(full, [total], "the MoCA total is 30")
    if name in moment.chart.readings.concepts and (low := totals_below(moment, LOW)):
        # A total within a day of the subscore is from the same sitting.
        part = max((reading.latest for reading in moment.readings(name)), default=NEVER)
        if later := [test for test in low if test.time > part + DAY]:
            return unknown("a later cognitive test was low", later)
    return not_recorded(moment)


@feature(measures=("moca_total",), window=365)
def moca_memory(moment: Moment) -> Input:
    return _subscore(moment, "moca_memory", 5)


@feature(measures=("moca_total",), window=365)
def moca_orientation(moment: Moment) -> Input:
    return _subscore(moment, "moca_orientation", 6)


@feature(measures=("moca_total",), window=365)
def moca_fluency(moment: Moment) -> Input:
    return _subscore(moment, "moca_fluency", 1)
