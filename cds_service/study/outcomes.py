"""Whether delirium followed, by a labelling method or by a CSV. None is never taken as no."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import cast

from cds_service.assess import Assessor
from cds_service.chart.admissions import Admission
from cds_service.chart.course import Course
from cds_service.errors import BadInput
from cds_service.features import screening
from cds_service.models.safety import ASSESSED
from cds_service.models.spec import LabelMethod
from cds_service.study.labels.actions import label_with
from cds_service.study.labels.evidence import Evidence, evidence_of
from cds_service.study.labels.methods import METHODS
from cds_service.study.site_labels import SiteLabels, read_labels

_WHOLE_ADMISSION = (
    "Each label is for a whole admission, so it cannot tell when delirium began. It may have "
    "begun before the prediction, and drugs given for it may be among the inputs."
)


@dataclass(frozen=True)
class Outcomes:
    recipe: str
    method: LabelMethod
    table: SiteLabels | None = None

    @property
    def by_admission(self) -> bool:
        return not self.table.dated if self.table else self.method != "screen"

    @property
    def needs_notes(self) -> bool:
        return self.recipe == "actions" or (
            not self.table and self.method in ("keywords", "actions")
        )

    @property
    def unknown(self) -> str:
        if self.table:
            return "no outcome in the file of labels"
        if self.method != "screen":
            return "the records that would give the label are lacking"
        when = {"daily": "that day", "actions": "in the admission"}
        return f"not screened {when.get(self.recipe, 'in the 7 days after the operation')}"

    @property
    def cautions(self) -> tuple[str, ...]:
        return (_WHOLE_ADMISSION,) if self.by_admission and self.recipe != "actions" else ()


class FollowUp:
    """One patient's outcomes."""

    def __init__(self, outcomes: Outcomes, course: Course, site: Assessor) -> None:
        self._method, self._table = outcomes.method, outcomes.table
        self._course, self._site = course, site

    @cached_property
    def evidence(self) -> dict[Admission, Evidence]:
        return dict(zip(self._course.admissions, evidence_of(self._course), strict=True))

    @property
    def is_one_sided(self) -> bool:
        """Part of the screens can say yes and never no, which would raise the rate of delirium."""
        return (
            self._method == "screen" and not self._table and bool(self._course.gap("Observation"))
        )

    def after_operation(self, start: float) -> bool | None:
        admission = self._course.admission_of(start)
        if self._table:
            return self._listed(self._table, admission, start, start + screening.OUTCOME_WITHIN)
        if self._method == "screen":
            return screening.delirium_after(self._course, start)
        return self.in_admission(admission) if admission else None

    def on_day(self, admission: Admission, morning: float) -> bool | None:
        if self._table:
            return self._listed(self._table, admission, morning, morning)
        if self._method == "screen":
            return screening.delirious_on(self._course, morning)
        return self.in_admission(admission)

    def in_admission(self, admission: Admission) -> bool | None:
        if self._table:
            return self._listed(self._table, admission, admission.start, admission.end)
        if self._method == "actions":
            return label_with(self._site.models["actions"], self.evidence[admission].counts)
        return self.evidence[admission].labels[self._method]

    def _listed(
        self, table: SiteLabels, admission: Admission | None, start: float, end: float
    ) -> bool | None:
        first, last = map(self._course.calendar.day, (start, end))
        days = (first + timedelta(later) for later in range((last - first).days + 1))
        return table.of(self._course.records.patient.key, admission, days)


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
    table = read_labels(Path(labels))
    if recipe == "daily" and not table.dated and table.method in ASSESSED:
        raise BadInput(
            f"{labels}: an admission's outcome gives no risk for one day. Add the column date, "
            "or leave --labels out to use the screens in the records"
        )
    return Outcomes(recipe, table.method, table)
