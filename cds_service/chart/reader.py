"""Builds the chart from one patient's resources."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from cds_service.chart import diagnoses, drugs, interventions, readings
from cds_service.chart.facts import Chart, Diagnosis, Drug, Intervention, Reading, Stay
from cds_service.chart.records import Records, by_key
from cds_service.fhir.datatypes import Coding, Period
from cds_service.fhir.dates import ALWAYS, NEVER, BadDate, Calendar, middle_day
from cds_service.fhir.resources import (
    Appointment,
    Component,
    Condition,
    Encounter,
    MedicationRequest,
    MedicationStatement,
    Observation,
    Procedure,
    Record,
    ServiceRequest,
)
from cds_service.terminology.terminology import Terminology

T = TypeVar("T")
R = TypeVar("R", bound=Record)

# The name of the gap for orders being signed.
SIGNING = "draftOrders"


def read_chart(
    records: Records, terms: Terminology, calendar: Calendar, inpatient_classes: Collection[str]
) -> Chart:
    reader = _Reader(records, terms, calendar)
    signing = records.signing
    patient = records.patient
    born, died = None, ALWAYS if patient.deceased_boolean or patient.deceased_date_time else NEVER
    with suppress(BadDate):
        born = middle_day(patient.birth_date or "")
    with suppress(BadDate):
        died = calendar.start(patient.deceased_date_time, died)

    found = reader.each(records.of(Condition), reader.diagnoses)
    taken = reader.each(records.of(MedicationRequest), reader.drugs)
    taken += reader.each(records.of(MedicationStatement), reader.drugs)
    services: list[interventions.Planned] = [
        *records.of(ServiceRequest),
        *records.of(Appointment),
        *records.of(Procedure),
    ]
    # A draft in the chart is not yet an order; one that is being signed is in `signing`.
    services = [service for service in services if service.status != "draft"]
    taken = [drug for drug in taken if drug.state != "draft"]
    signed = reader.each(signing.of(MedicationRequest), reader.drugs, SIGNING)
    for drug in taken:
        if drug.product is drugs.NAMELESS and drug.state == "active":
            reader.gaps.setdefault(drug.source.partition("/")[0], "a drug's name is missing")
    if any(not drug.product.identified and drug.state in ("draft", "active") for drug in signed):
        reader.gaps.setdefault(SIGNING, "a drug could not be identified")
    return Chart(
        patient=patient.key,
        born=born,
        sex=patient.gender,
        died=died,
        diagnoses=_by_concept(found),
        readings=reader.all_readings(),
        drugs=taken,
        interventions=reader.each(services, reader.interventions),
        stays=reader.stays(inpatient_classes),
        first_entry=min([reader.first_condition, *(drug.recorded for drug in taken)]),
        signed_drugs=signed,
        signed_services=reader.each(signing.of(ServiceRequest), reader.interventions, SIGNING),
        gaps=reader.gaps,
    )


class _Reader:
    def __init__(self, records: Records, terms: Terminology, calendar: Calendar) -> None:
        self._records = records
        self._terms = terms
        self._calendar = calendar
        self.gaps = dict(records.gaps)
        self.first_condition = NEVER

    def each(
        self, records: Iterable[R], read: Callable[[R], Iterable[T]], gap: str = ""
    ) -> list[T]:
        facts: list[T] = []
        for record in records:
            try:
                facts += read(record)
            except BadDate:
                self.gaps.setdefault(
                    gap or type(record).__name__, "an entry has an impossible date"
                )
        return facts

    def diagnoses(self, condition: Condition) -> list[Diagnosis]:
        if not self._records.owns(condition) or diagnoses.is_void(condition):
            return []
        with suppress(BadDate):
            recorded = diagnoses.recorded_at(condition, self._calendar, self._period_of)
            self.first_condition = min(self.first_condition, recorded)
        if findings := condition.code and self._terms.diagnoses.read(condition.code):
            return diagnoses.diagnoses_of(condition, findings, self._calendar, self._period_of)
        return []

    def drugs(self, record: MedicationRequest | MedicationStatement) -> list[Drug]:
        if not self._records.owns(record) or drugs.is_void(record):
            return []
        return [drugs.drug_of(record, self._records.medications, self._terms, self._calendar)]

    def interventions(self, record: interventions.Planned) -> list[Intervention]:
        service = interventions.service_of(record, self._terms.operations)
        if service is None or not self._records.owns(record):
            return []
        return [interventions.intervention_of(record, service, self._calendar)]

    def all_readings(self) -> dict[str, list[Reading]]:
        meaning = self._terms.observations.meaning
        # Most of a chart is Observations that we do not use, so this pass is kept bare.
        used = [
            o
            for o in self._records.of(Observation)
            if meaning(o.code) or (o.component and any(meaning(c.code) for c in o.component))
        ]
        found = _by_concept(self.each(used, self._readings))
        found["delirium_screen"] += readings.screens_from_cam_items(found)
        return found

    def stays(self, inpatient_classes: Collection[str]) -> list[Stay]:
        admissions = [
            encounter
            for encounter in self._records.of(Encounter)
            if isinstance(encounter.setting, Coding) and encounter.setting.code in inpatient_classes
        ]
        return self.each(admissions, self._stay)

    def _readings(self, observation: Observation) -> list[Reading]:
        if observation.status in readings.VOID or not self._records.owns(observation):
            return []
        table = self._terms.observations
        parts: tuple[Observation | Component, ...] = (observation, *observation.component)
        return [
            reading
            for part in parts
            if (meaning := table.meaning(part.code))
            for reading in readings.readings_of(observation, part, meaning, table, self._calendar)
        ]

    def _stay(self, encounter: Encounter) -> list[Stay]:
        period = encounter.period or Period()
        void = encounter.status in ("planned", "cancelled", "entered-in-error")
        if void or not self._records.owns(encounter):
            return []
        end = self._calendar.end(period.end, ALWAYS if encounter.status == "finished" else NEVER)
        return [Stay(encounter.keys, self._calendar.start(period.start), end)]

    def _period_of(self, key: str) -> Period | None:
        return encounter.period if (encounter := self._encounters.get(key)) else None

    @cached_property
    def _encounters(self) -> dict[str, Encounter]:
        return by_key(self._records.of(Encounter))


F = TypeVar("F", Diagnosis, Reading)


def _by_concept(facts: list[F]) -> dict[str, list[F]]:
    grouped = defaultdict(list)
    for fact in facts:
        grouped[fact.concept].append(fact)
    return grouped
