"""Whether delirium followed, by a labelling method or by a CSV. None is never taken as no."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property
from pathlib import Path
from typing import cast

from cds_service.assess import Assessor
from cds_service.chart.admissions import Admission
from cds_service.chart.course import Course
from cds_service.errors import BadInput
from cds_service.features import screening
from cds_service.fhir.dates import ALWAYS, DAY, NEVER, next_morning
from cds_service.models.build import WHOLE_ADMISSION
from cds_service.models.spec import LabelMethod
from cds_service.study.labels.actions import label_with
from cds_service.study.labels.evidence import Evidence, evidence_of
from cds_service.study.labels.methods import METHODS
from cds_service.study.site_labels import Assessment, SiteLabels, read_labels

_ONLY_SELECTS = (
    "The file of labels only chose the admissions. Each outcome is from the screens in the "
    "records, which say when they were taken."
)
_DATES_ALONE = (
    "Some assessments have a date and no time, and count as made after 05:00. If they were made "
    "earlier in the night, the inputs may give them away, and the results are too good."
)


@dataclass(frozen=True)
class Outcomes:
    recipe: str
    method: LabelMethod
    # It gives the outcomes.
    table: SiteLabels | None = None
    # It gives only the admissions to use.
    selection: SiteLabels | None = None

    @property
    def by_admission(self) -> bool:
        return not self.table.dated if self.table else self.method != "screen"

    @property
    def untimed(self) -> bool:
        """The labels cover a whole admission, though the recipe asks about a part of it."""
        return self.by_admission and self.recipe != "actions"

    @property
    def needs_notes(self) -> bool:
        return self.recipe == "actions" or (
            not self.table and self.method in ("keywords", "actions")
        )

    @property
    def unknown(self) -> str:
        when = {"daily": "that day", "actions": "in the admission"}.get(
            self.recipe, "in the 7 days after the operation"
        )
        if self.table:
            return "no outcome in the file of labels" + f" {when}" * self.table.dated
        if self.method != "screen":
            return "the records that would give the label are lacking"
        return f"not screened {when}" + ", or no outcome in the file" * bool(self.selection)

    @property
    def cautions(self) -> tuple[str, ...]:
        listed = self.table.outcomes.values() if self.table and self.table.dated else ()
        dates_alone = not all(one.is_timed for own in listed for one in own)
        holds = {
            WHOLE_ADMISSION: self.untimed,
            _ONLY_SELECTS: bool(self.selection),
            _DATES_ALONE: dates_alone and self.recipe == "daily",
        }
        return tuple(caution for caution, held in holds.items() if held)


class FollowUp:
    """One patient's outcomes."""

    def __init__(self, outcomes: Outcomes, course: Course, site: Assessor) -> None:
        self._method, self._table = outcomes.method, outcomes.table
        self._selection, self._course, self._site = outcomes.selection, course, site
        self._by_admission = outcomes.by_admission

    @cached_property
    def evidence(self) -> dict[Admission, Evidence]:
        return dict(zip(self._course.admissions, evidence_of(self._course), strict=True))

    @property
    def is_one_sided(self) -> bool:
        """Part of the screens can say yes and never no, which would raise the rate of delirium."""
        return (
            self._method == "screen" and not self._table and bool(self._course.gap("Observation"))
        )

    def delirious_before(self, start: float) -> bool:
        """In the day before an operation, by the screens or by the file."""
        listed = self._listed(self._table, self._course.admission_of(start), start - DAY, start)
        by_file = any(one.delirium and one.latest < start for one in listed)
        return by_file or screening.delirious_before(self._course, start)

    def label_may_be_from_before(self, admission: Admission | None, start: float) -> bool:
        """A whole admission's label would then be known already, as the history of delirium."""
        if not (self._by_admission and admission):
            return False
        return any(one.positive for one in self._course.screens.between(admission.start, start))

    def after_operation(self, start: float) -> bool | None:
        admission, latest = self._course.admission_of(start), self._course.calendar.latest(start)
        if self._table and self._table.dated:
            listed = self._listed(self._table, admission, start, latest + screening.OUTCOME_WITHIN)
            # A negative that may be from before the operation says nothing of what followed.
            return _any(one for one in listed if one.delirium or one.earliest >= latest)
        if self._method == "screen" and not self._table:
            found = screening.delirium_after(self._course, start)
            return found if self._is_selected(admission) else None
        return self.in_admission(admission) if admission else None

    def on_day(self, admission: Admission, morning: float) -> bool | None:
        if self._table and self._table.dated:
            return _any(self._of_day(admission, morning))
        if self._method == "screen":
            found = screening.delirious_on(self._course, morning)
            return found if self._is_selected(admission) else None
        return self.in_admission(admission)

    def may_be_an_input(self, admission: Admission, morning: float) -> bool:
        """An assessment with a date alone may be a screen of that night, which the model sees."""
        if all(one.is_timed for one in self._of_day(admission, morning)):
            return False
        calendar = self._course.calendar
        midnight = datetime.combine(calendar.day(morning), time.min, calendar.zone).timestamp()
        return any(one.known < morning for one in self._course.screens.between(midnight, morning))

    def in_admission(self, admission: Admission) -> bool | None:
        if self._table:
            return _any(self._listed(self._table, admission, admission.start, admission.end + 1))
        if self._method == "actions":
            return label_with(self._site.models["actions"], self.evidence[admission].counts)
        return self.evidence[admission].labels[self._method]

    def _of_day(self, admission: Admission, morning: float) -> list[Assessment]:
        end = next_morning(morning, self._course.calendar)
        listed = self._listed(self._table, admission, morning, end)
        return [one for one in listed if one.latest < end]

    def _is_selected(self, admission: Admission | None) -> bool:
        return not self._selection or bool(self._listed(self._selection, admission, ALWAYS, NEVER))

    def _listed(
        self, table: SiteLabels | None, admission: Admission | None, start: float, end: float
    ) -> list[Assessment]:
        return table.of(self._course.records.patient.key, admission, start, end) if table else []


def _any(assessments: Iterable[Assessment]) -> bool | None:
    return max((one.delirium for one in assessments), default=None)


def outcomes_of(recipe: str, labels: str | None, site: Assessor) -> Outcomes:
    """`labels` is a method's name or a CSV's path."""
    labels = labels or ("icd" if recipe == "actions" else "screen")
    if labels == "actions" and "actions" not in site.models:
        raise BadInput(
            "--labels actions: no actions model is installed. Import one, or give the CSV that "
            "`label --method actions` writes"
        )
    if labels in METHODS:
        return Outcomes(recipe, cast(LabelMethod, labels))
    if not Path(labels).exists():
        raise BadInput(f"--labels {labels}: neither a file nor one of {', '.join(METHODS)}")
    table = read_labels(Path(labels), site.calendar.zone)
    if table.method == "screen" and not table.dated and recipe != "actions":
        # As `label` writes it. A "no" there may rest on a screen from before the prediction.
        return Outcomes(recipe, "screen", selection=table)
    if recipe == "daily" and not table.dated and table.method == "site":
        raise BadInput(
            f"{labels}: an admission's outcome gives no risk for one day. Add the column date, "
            "or leave --labels out to use the screens in the records"
        )
    return Outcomes(recipe, table.method, table)
