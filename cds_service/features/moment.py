"""A chart as it could be known at one instant."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from cds_service.chart.drugs import FINISHED, Drug
from cds_service.chart.facts import Chart, Diagnosis, Reading
from cds_service.features.inputs import Input
from cds_service.features.operation import Operation
from cds_service.features.registry import DRUGS, FEATURES, Feature
from cds_service.features.stated import newest, weighed
from cds_service.fhir.dates import DAY, NEVER, Calendar
from cds_service.fhir.resources import Condition, Record
from cds_service.terminology.drugs import NO_DRUG
from cds_service.terminology.values import Measure

PARTS = {
    "Patient": "the patient's details",
    "Condition": "the problem list",
    "MedicationRequest": "the drug orders",
    "MedicationStatement": "the reported drugs",
    "Observation": "the results and assessments",
    "Procedure": "the procedures",
    "ServiceRequest": "the orders",
    "Appointment": "the appointments",
    "Encounter": "the admissions",
    "draftOrders": "the orders being signed",
    "answers": "the saved answers",
}


@dataclass(frozen=True)
class Rules:
    """What a site sets."""

    calendar: Calendar
    measures: Mapping[str, Measure]
    windows: Mapping[str, float]


@dataclass(frozen=True)
class Moment:
    chart: Chart
    rules: Rules
    at: float
    # What was recorded after this is invisible.
    visible: float
    # Answers count up to here: after the operation, they may come late.
    answers_until: float
    # Diagnoses and reported drugs count up to here: those of the operation's day came before it.
    history_until: float
    # Statuses describe the present, so at an earlier instant they say less.
    is_past: bool
    operation: Operation | None
    # The inputs that have been asked for.
    used: dict[str, Input] = field(default_factory=dict, init=False)

    def __getitem__(self, name: str) -> Input:
        if (found := self.used.get(name)) is None:
            found = self.used[name] = self._compute(FEATURES[name])
        return found

    @property
    def before_operation(self) -> "Moment":
        operation = self.operation
        return (
            self._at_start if operation and operation.begun and operation.start < self.at else self
        )

    @cached_property
    def _at_start(self) -> "Moment":
        """Never itself: that cycle would keep the whole chart until the next collection."""
        start = self.operation.start if self.operation else self.at
        history = min(self.rules.calendar.latest(start), self.visible)
        return replace(self, at=start, visible=start, history_until=history, is_past=True)

    def model_input(self, name: str) -> Input:
        """The feature as the pre-operative models see it."""
        return (self if FEATURES[name].live else self.before_operation)[name]

    def window(self, name: str) -> float:
        return self.rules.windows.get(name, FEATURES[name].window) * DAY

    def unread(self, *types: type[Record]) -> str:
        """Why those lists cannot support a "no"; empty if they were read whole."""
        for kind in types if self.chart.gaps else ():
            if why := self.chart.gaps.get(kind.__name__):
                return f"{PARTS[kind.__name__]} could not be read whole: {why}"
        if not (self._has_lists or {Condition, *DRUGS}.isdisjoint(types)):
            return "the chart holds no diagnosis and no home drug at all"
        return ""

    @cached_property
    def _has_lists(self) -> bool:
        return any(recorded <= self.history_until for recorded in self.chart.entries())

    def diagnoses(self, *concepts: str) -> list[Diagnosis]:
        if self.chart.diagnoses.keys().isdisjoint(concepts):
            return []
        found = [d for concept in concepts for d in self.chart.diagnoses.get(concept, ())]
        # Delirium on the day of the operation is its outcome, not its history.
        until = self.visible if "delirium" in concepts else self.history_until
        return [diagnosis for diagnosis in found if diagnosis.recorded <= until]

    def readings(self, *concepts: str, within: float = NEVER) -> list[Reading]:
        if not (present := [*filter(self.chart.readings.concepts.__contains__, concepts)]):
            return []
        since = self.at - within
        return [
            reading
            for concept in present
            for reading in self.chart.readings.since(concept, since)
            if reading.latest >= since
            and max(reading.recorded, reading.time)
            # A late answer tells of the time before, unless it is about delirium now.
            <= (
                self.answers_until if reading.stated and concept != "delirium_now" else self.visible
            )
        ]

    def latest(self, concept: str, within: float) -> Reading | None:
        if concept not in self.chart.readings.concepts:
            return None
        usable = [r for r in self.readings(concept, within=within) if r.value is not None]
        return max(usable, key=newest, default=None)

    @cached_property
    def recorded_drugs(self) -> list[Drug]:
        return [drug for drug in self.chart.drugs if drug.recorded <= self.known_until(drug)]

    @cached_property
    def possible_drugs(self) -> list[Drug]:
        """Those that are current, or may be."""
        return [
            drug
            for drug in self.chart.drugs
            if drug.end >= self.at
            and self.is_current(drug) is not False
            and drug.recorded <= self.known_until(drug)
            and drug.product is not NO_DRUG
        ]

    def drugs_of_class(self, name: str) -> list[Drug]:
        """Of the possible ones."""
        return [drug for drug in self._classed_drugs if name in drug.product.classes]

    @cached_property
    def _classed_drugs(self) -> list[Drug]:
        return [drug for drug in self.possible_drugs if drug.product.classes]

    def known_until(self, drug: Drug) -> float:
        return self.history_until if drug.reported else self.visible

    def is_current(self, drug: Drug) -> bool | None:
        """Whether it is taken or still to be taken; None if the record cannot tell."""
        if drug.end < self.at:
            return False
        if drug.state not in FINISHED:
            return True
        if self.is_past and drug.updated > self.at:
            return True if drug.end < NEVER else None
        return drug.state == "completed" and drug.end < NEVER

    def _compute(self, feature: Feature) -> Input:
        derived = feature.derive(self)
        if feature.name not in self.chart.readings.concepts:
            return derived
        return weighed(self, feature, derived)
