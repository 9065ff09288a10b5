"""A chart as it could be known at one instant."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from msgspec import structs

from cds_service.chart.drugs import FINISHED, Drug
from cds_service.chart.facts import Chart, Diagnosis, Reading
from cds_service.chart.records import Seen
from cds_service.features.inputs import Input, known
from cds_service.features.operation import Operation
from cds_service.features.registry import DRUGS, FEATURES, Feature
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
            <= (self.answers_until if reading.stated else self.visible)
        ]

    def latest(self, concept: str, within: float) -> Reading | None:
        if concept not in self.chart.readings.concepts:
            return None
        usable = [r for r in self.readings(concept, within=within) if r.value is not None]
        return max(usable, key=_newest, default=None)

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
        """What the chart shows, unless the input was stated directly and no evidence is newer."""
        derived = feature.derive(self)
        if feature.name not in self.chart.readings.concepts:
            return derived
        readings = self.readings(feature.name, within=self.window(feature.name))
        if feature.per_operation:
            readings = [reading for reading in readings if self.is_for_operation(reading)]
        if not readings:
            return derived
        reading = self._leading(readings)
        said_no = self.rules.measures[feature.name].scale == "yes_no" and reading.value == 0
        if self._reopens(derived, reading) if said_no else self._outdates(derived, reading):
            return derived
        if said_no and derived.value and not feature.per_operation:
            return structs.replace(known(False, [reading]), against=derived.evidence)
        if reading.value is not None:
            return known(self._typed(reading), [reading])
        # An empty list does not outweigh a clinician who could not tell.
        if derived.value is not None and derived.evidence:
            return derived
        why = "answered: cannot assess"
        return Input(None, (reading.source,), why, at_least=derived.at_least, declined=True)

    def _leading(self, readings: list[Reading]) -> Reading:
        """The newest, unless it is an answer and a result of that day was charted unseen."""
        newest, answers = max(readings, key=_newest), self.chart.seen
        if (seen := answers.get(newest.source)) is None:
            return newest
        charted = [r for r in readings if r.source not in answers and r.value is not None]
        other = max(charted, key=_newest, default=newest)
        is_news = other.source not in seen.evidence and other.latest > newest.time - DAY
        return other if is_news and self._typed(other) is not False else newest

    def _reopens(self, derived: Input, no: Reading) -> bool:
        """A doubt, such as a dementia drug, is enough. Dates alone cannot show what is new."""
        if (seen := self.chart.seen.get(no.source)) is None:
            return self.rules.calendar.latest(derived.as_of) > no.time
        is_news = self._has_unseen(derived, seen) or derived.value != seen.value
        return derived.as_of > no.time or (
            is_news and bool(derived.evidence) and derived.value is not False
        )

    def _outdates(self, derived: Input, stated: Reading) -> bool:
        if derived.value is None:
            return False
        seen = self.chart.seen.get(stated.source)
        return derived.as_of > stated.latest or (
            seen is not None
            and derived.value is not False
            and derived.value != seen.value
            and self._has_unseen(derived, seen)
        )

    def _has_unseen(self, derived: Input, seen: Seen) -> bool:
        answers = self.chart.seen
        return any(it not in seen.evidence and it not in answers for it in derived.evidence)

    def _typed(self, reading: Reading) -> bool | float:
        scale = self.rules.measures[reading.concept].scale
        value = reading.value or 0
        return {"yes_no": reading.positive, "score": int(value)}.get(scale, value)

    def is_for_operation(self, reading: Reading) -> bool:
        if not reading.stated or self.operation is None:
            return True
        if reading.about & self.operation.links:
            return True
        others = (r.links for r in self.chart.interventions if r.service.is_operation)
        for_another = any(reading.about & links for links in others)
        return not for_another and reading.time > self.operation.previous + DAY


def _newest(reading: Reading) -> tuple[float, float, float, str]:
    """Ties are broken by content, so that the order of entries changes nothing."""
    return reading.time, reading.recorded, reading.value or 0, reading.source
