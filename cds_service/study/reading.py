"""A cohort from FHIR records. Inputs come from the code that serves them, as of the prediction."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from msgspec import structs

from cds_service.assess import Assessor
from cds_service.batch.run import USUAL_TYPES
from cds_service.chart.course import Course
from cds_service.chart.earlier import Earlier, known_before
from cds_service.chart.facts import Chart
from cds_service.chart.person import person_of
from cds_service.chart.records import Records
from cds_service.errors import BadInput
from cds_service.features import screening
from cds_service.features.daily import daily_gaps, daily_values
from cds_service.features.moment import Moment
from cds_service.features.operation import Operation
from cds_service.fhir.dates import ALWAYS, NEVER
from cds_service.fhir.resources import CHART_TYPES, Record
from cds_service.models import population
from cds_service.models.spec import RecipeId
from cds_service.study.arrays import Floats
from cds_service.study.cohort import Case, Cohort, Origin, digest_of
from cds_service.study.inputs import About
from cds_service.study.labels.actions import why_not_fitted_on
from cds_service.study.labels.evidence import dated_course
from cds_service.study.labels.lacking import lists_in, why_no_zero
from cds_service.study.outcomes import FollowUp, Outcomes

Values = Mapping[str, float | None]
# A case with its inputs, or why it is left out.
Found = tuple[Case, Values] | str

# Some systems end an open admission in the year 9999.
_MOST_DAYS = 1000
_UNREAD = "the {} records could not be read whole"
_UNPLANNED = (
    "{:,} of the operations had no order or booking before they began. Their kind is taken from "
    "the record of the procedure, which may say more than was planned."
)
_KEPT_UNDATED = (
    "{:,} of the operations have a lasting diagnosis, such as dementia, with no date. It counts as "
    "known beforehand. If it was written afterwards, the results are too good."
)
_DROPPED_UNDATED = (
    "{:,} of the operations have a drug or another diagnosis with no date. It may be from "
    "afterwards, so it is left out of the inputs, though a card would count it."
)


@dataclass
class Share:
    """What one patient adds to a cohort."""

    cases: list[Case] = field(default_factory=list)
    lines: list[Floats] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    lists: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Reader:
    """A batch's job."""

    recipe: RecipeId
    names: tuple[str, ...]
    outcomes: Outcomes

    @property
    def types(self) -> Sequence[type[Record]]:
        return CHART_TYPES if self.outcomes.needs_notes else USUAL_TYPES

    def __call__(self, site: Assessor, records: Records) -> Share:
        course = dated_course(site, records)
        find = {"daily": self._days, "actions": self._admissions}.get(self.recipe, self._operations)
        person, share = person_of(records.patient), Share(lists=lists_in(records))
        for found in find(site, course, FollowUp(self.outcomes, course, site)):
            if isinstance(found, str):
                share.left_out[found] += 1
                continue
            case, values = found
            share.cases.append(replace(case, sex=person.sex, language=person.language))
            share.lines.append(np.array([values.get(name) for name in self.names], dtype=float))
        return share

    def _operations(self, site: Assessor, course: Course, then: FollowUp) -> Iterator[Found]:
        labelled = set()
        for operation in screening.performed_operations(course):
            earlier = known_before(course, operation.start, _own_plans(operation, course))
            moment = _just_before(operation, site, site.chart(earlier.records))
            admission = course.admission_of(operation.start)
            if then.delirious_before(operation.start) or moment["delirium_now"].value:
                yield "delirious just before the operation"
            elif then.label_may_be_from_before(admission, operation.start):
                yield "delirious earlier in an admission that has only one label"
            elif why := population.why_not(self.recipe, moment):
                yield why
            elif then.is_one_sided:
                yield _UNREAD.format("Observation")
            elif (delirium := then.after_operation(operation.start)) is None:
                yield self.outcomes.unknown
            elif self.outcomes.by_admission and admission in labelled:
                yield "a later operation of an admission that has only one label"
            else:
                labelled.add(admission)
                yield self._operation(moment, delirium, earlier)

    def _operation(self, moment: Moment, delirium: bool, earlier: Earlier) -> Found:
        inputs = {name: moment.model_input(name) for name in self.names}
        operation = moment.operation
        case = Case(
            moment.chart.patient,
            delirium,
            moment.at,
            age=moment["age_years"].value or math.nan,
            at_least={name: given.at_least for name, given in inputs.items() if given.at_least},
            circumstances=frozenset(population.circumstances(moment)),
            operation_group=operation.kind.group if operation and operation.kind else "",
            unplanned=bool(operation and operation.begun),
            kept_undated=earlier.kept_undated,
            dropped_undated=earlier.dropped_undated,
        )
        return case, {name: given.value for name, given in inputs.items()}

    def _days(self, site: Assessor, course: Course, then: FollowUp) -> Iterator[Found]:
        names, unread = (*self.names, "age_years"), daily_gaps(course, self.names)
        until = _last_known(course)
        for admission in course.admissions:
            for at in islice(screening.mornings(admission, site.calendar.zone, until), _MOST_DAYS):
                if course.admission_at(at) is not admission:
                    continue
                if unread:
                    yield _UNREAD.format(" and ".join(unread))
                elif then.may_be_an_input(admission, at):
                    yield "its assessment has no time, and may be that night's screen: add the time"
                elif (delirium := then.on_day(admission, at)) is None:
                    yield self.outcomes.unknown
                else:
                    values = daily_values(course, at, names)
                    age = values.get("age_years", math.nan)
                    case = Case(course.records.patient.key, delirium, at, age)
                    yield case.with_screens(daily_values(course, at, Case.SCREENS)), values

    def _admissions(self, site: Assessor, course: Course, then: FollowUp) -> Iterator[Found]:
        for admission, found in then.evidence.items():
            if why := why_not_fitted_on(found.age, found.days):
                yield why
            elif (delirium := then.in_admission(admission)) is None:
                yield self.outcomes.unknown
            else:
                yield Case(found.patient, delirium, admission.start, found.age or 0), found.counts


def _own_plans(operation: Operation, course: Course) -> set[str]:
    """Those with no date of writing. One for a later time may be for a return to theatre."""
    done = operation.records[0]
    over = course.calendar.latest(done.start) if done.end == NEVER else done.end
    return {
        plan.source
        for plan in operation.records
        if plan.recorded == ALWAYS and (plan.start <= over or plan.links & done.links)
    }


def _just_before(performed: Operation, site: Assessor, chart: Chart) -> Moment:
    """What a hook would have seen; without an order or booking, the procedure stands for them."""
    at = performed.start - 1
    planned = site.moment(chart, at)
    if planned.operation and planned.operation.links & performed.links:
        return planned
    known = (record for record in performed.records[1:] if record in chart.interventions)
    case = structs.replace(performed, records=(performed.records[0], *known))
    return site.moment(chart, at, operation=case)


def _last_known(course: Course) -> float:
    """Where an admission that is still open is cut off."""
    ends = (one.start if one.end == math.inf else one.end for one in course.admissions)
    return max([*ends, *(screen.time for screen in course.screens.all)], default=0)


def cohort_of(reader: Reader, inputs: Mapping[str, About], shares: Iterable[Share]) -> Cohort:
    """In an order that does not depend on that of the files."""
    rows: list[tuple[Case, Floats]] = []
    left_out, patients, lists = Counter[str](), 0, set[str]()
    for share in shares:
        rows += zip(share.cases, share.lines, strict=True)
        left_out += share.left_out
        patients += 1
        lists |= share.lists
    outcomes = reader.outcomes
    if rows and not outcomes.table and (reasons := why_no_zero(outcomes.method, lists)):
        raise BadInput(f"--labels {outcomes.method}: {' '.join(reasons)}")
    rows.sort(key=lambda row: (row[0].patient, row[0].at))
    cases = [case for case, _ in rows]
    counts = {
        _UNPLANNED: sum(case.unplanned for case in cases),
        _KEPT_UNDATED: sum(case.kept_undated for case in cases),
        _DROPPED_UNDATED: sum(case.dropped_undated for case in cases),
    }
    cautions = *outcomes.cautions, *(text.format(n) for text, n in counts.items() if n)
    digest = digest_of([(case.patient, case.at) for case in cases])
    origin = Origin(
        "FHIR records", outcomes.method, digest, left_out, patients, cautions, outcomes.untimed
    )
    values = np.reshape([line for _, line in rows], (len(rows), len(inputs)))
    return Cohort(reader.recipe, inputs, values, cases, origin)
