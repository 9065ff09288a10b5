"""A patient's course in hospital: admissions, measurements, screens and doses over time."""

from collections.abc import Collection
from datetime import tzinfo
from functools import cached_property

from cds_service.chart.admissions import Admission, admission_at, admissions_of
from cds_service.chart.doses import Administered
from cds_service.chart.facts import Chart
from cds_service.chart.measured import Measured
from cds_service.chart.reader import read_chart
from cds_service.chart.records import Records
from cds_service.chart.screens import Screens
from cds_service.chart.series import Series, Times
from cds_service.fhir.dates import ALWAYS, Calendar
from cds_service.fhir.resources import Encounter
from cds_service.terminology.terminology import Terminology


class Course:
    """Each part is read when it is first needed, and then kept. Hooks never build one."""

    def __init__(
        self,
        records: Records,
        terms: Terminology,
        zone: tzinfo | None,
        inpatient_classes: Collection[str],
        now: float = ALWAYS,
    ) -> None:
        self.records, self.terms = records, terms
        self.calendar = Calendar(zone)
        self.times = Times(self.calendar)
        self._classes, self._now = inpatient_classes, now
        self._values: dict[tuple[str, ...], Series] = {}
        self._doses: dict[tuple[str, ...], Series] = {}

    @cached_property
    def chart(self) -> Chart:
        return read_chart(self.records, self.terms, self.calendar.zone, self._classes)

    @cached_property
    def admissions(self) -> list[Admission]:
        encounters = self.records.owned(self.records.of(Encounter))
        patient, zone = self.records.patient, self.calendar.zone
        return admissions_of(encounters, patient, zone, self._classes, self._now)

    def admission_at(self, at: float) -> Admission | None:
        return admission_at(self.admissions, at)

    def admission_of(self, start: float) -> Admission | None:
        """Of something that began then, or at some hour of that day if it is midnight."""
        last = self.calendar.latest(start)
        later = (one for one in self.admissions if start <= one.start < last)
        return self.admission_at(start) or next(later, None)

    @cached_property
    def measured(self) -> Measured:
        return Measured(self.records, self.terms.daily, self.times)

    @cached_property
    def screens(self) -> Screens:
        return Screens(self.measured, self.terms.daily.values, self.times)

    @cached_property
    def administered(self) -> Administered:
        return Administered(self.records, self.terms, self.times)

    def gap(self, type_name: str) -> str:
        """Why that list is not whole; empty if it is."""
        if why := self.records.gaps.get(type_name):
            return why
        if type_name == "MedicationAdministration":
            return self.administered.gap
        return self.screens.gap if type_name == "Observation" else ""

    def screened(self, start: float, end: float) -> bool | None:
        """Whether any screen then was positive. None if there was none, or one may be missing."""
        found = self.screens.verdict(start, end)
        return found if found or not self.gap("Observation") else None

    def values_of(self, concepts: tuple[str, ...]) -> Series:
        if concepts not in self._values:
            numbers = {concept: number for number, concept in enumerate(concepts)}
            # This one stands for the screens of every tool.
            screen = numbers.pop("delirium_screen", None)
            screens = [] if screen is None else [self.screens.points(screen)]
            self._values[concepts] = Series(len(concepts), self.measured.points(numbers), *screens)
        return self._values[concepts]

    def doses_of(self, concepts: tuple[str, ...]) -> Series:
        if concepts not in self._doses:
            self._doses[concepts] = Series(len(concepts), self.administered.points(concepts))
        return self._doses[concepts]
