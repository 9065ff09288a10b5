"""Builds the chart from one patient's resources."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import date, tzinfo
from functools import cached_property, partial
from itertools import chain
from typing import TypeVar

from cds_service.chart import diagnoses, interventions, readings
from cds_service.chart.drugs import FINISHED, Drug, Taken, drug_of
from cds_service.chart.facts import Chart, Diagnosis, Intervention, Reading, Stay
from cds_service.chart.readings import Readings
from cds_service.chart.records import Records, by_key
from cds_service.chart.stays import inpatient, stay_of
from cds_service.chart.usage import UseReader
from cds_service.fhir.datatypes import Period
from cds_service.fhir.dates import ALWAYS, NEVER, BadDate, Calendar, middle_day
from cds_service.fhir.parts import as_keys, is_malformed
from cds_service.fhir.resources import (
    Appointment,
    Condition,
    Encounter,
    MedicationRequest,
    MedicationStatement,
    Observation,
    Patient,
    Procedure,
    Record,
    ServiceRequest,
    read_quantity,
)
from cds_service.terminology.observations import MALFORMED, Meaning
from cds_service.terminology.terminology import Terminology
from cds_service.terminology.values import Part

T = TypeVar("T")
R = TypeVar("R", bound=Record)

# The name of the gap for orders being signed.
SIGNING = "draftOrders"
NAMELESS = "an entry names no drug"


def read_chart(
    records: Records, terms: Terminology, zone: tzinfo | None, inpatient_classes: Collection[str]
) -> Chart:
    reader = _Reader(records, terms, zone, inpatient_classes)
    signing, patient = records.signing, records.patient
    dead = patient.deceased_boolean or patient.deceased_date_time
    services: list[interventions.Planned] = [
        *records.of(ServiceRequest),
        *records.of(Appointment),
        *records.of(Procedure),
    ]
    drugs = reader.each(records.of(MedicationRequest), reader.drug_taken)
    drugs += reader.each(records.of(MedicationStatement), reader.drug_taken)
    return Chart(
        patient=patient.key,
        born=birthday(patient),
        sex=patient.gender,
        died=Calendar(zone).start(patient.deceased_date_time, ALWAYS if dead else NEVER),
        diagnoses=_by_concept(reader.each(records.of(Condition), reader.diagnoses)),
        readings=reader.all_readings(),
        drugs=drugs,
        # A draft in the chart is not yet an order; one that is being signed is in `signing`.
        interventions=reader.each([s for s in services if s.status != "draft"], reader.services),
        stays=reader.stays,
        signed_drugs=reader.each(signing.of(MedicationRequest), reader.drug_signed, SIGNING),
        signed_services=reader.each(signing.of(ServiceRequest), reader.services, SIGNING),
        entries=partial(reader.entries, drugs),
        gaps=reader.gaps,
        seen=records.seen,
    )


def birthday(patient: Patient) -> date | None:
    try:
        return middle_day(patient.birth_date or "")
    except BadDate:
        return None


class _Reader:
    def __init__(
        self,
        records: Records,
        terms: Terminology,
        zone: tzinfo | None,
        inpatient_classes: Collection[str],
    ) -> None:
        self._records = records
        self._terms = terms
        self._calendar = Calendar(zone)
        self._uses = UseReader(records.medications, terms)
        self._owns = records.owns
        self.gaps = dict(records.gaps)
        self.stays = self.each(inpatient(records.of(Encounter), inpatient_classes), self._stay)

    def each(self, records: Iterable[R], read: Callable[[R], list[T]], gap: str = "") -> list[T]:
        facts: list[T] = []
        calendar = self._calendar
        for record in records:
            facts += read(record)
            if calendar.met_bad_date:
                self._note_bad_date(gap or type(record).__name__)
        return facts

    def diagnoses(self, condition: Condition) -> list[Diagnosis]:
        if not (condition.code and self._owns(condition)):
            return []
        findings, illegible = self._terms.diagnoses.read(condition.code)
        if not (findings or illegible) or diagnoses.is_void(condition):
            return []
        if illegible:
            self.gaps.setdefault("Condition", illegible)
        return diagnoses.diagnoses_of(condition, findings, self._calendar, self._period_of)

    def drug_taken(self, record: Taken) -> list[Drug]:
        drug = drug_of(record, self._uses, self._calendar) if self._owns(record) else None
        if drug is None or drug.state == "draft":
            return []
        if drug.state == "active" and not drug.product.identity:
            self.gaps.setdefault(type(record).__name__, NAMELESS)
        return [drug]

    def entries(self, drugs: list[Drug]) -> Iterator[float]:
        for condition in self._records.of(Condition):
            if condition.code and self._owns(condition) and not diagnoses.is_void(condition):
                yield diagnoses.recorded_at(condition, self._calendar, self._period_of)
        # A transfer has ward orders from the first hour, and still no history.
        stays = {key for stay in self.stays for key in stay.keys}
        for drug in drugs:
            if not (drug.inpatient or drug.encounter in stays):
                yield drug.recorded

    def drug_signed(self, record: MedicationRequest) -> list[Drug]:
        drug = drug_of(record, self._uses, self._calendar) if self._owns(record) else None
        if drug is None or drug.state in FINISHED:
            return []
        if not drug.product.identified:
            self.gaps.setdefault(SIGNING, "a drug could not be identified")
        return [drug]

    def services(self, record: interventions.Planned) -> list[Intervention]:
        service = interventions.service_of(record, self._terms.operations)
        if service is None or not self._owns(record):
            return []
        return [interventions.intervention_of(record, service, self._terms, self._calendar)]

    def all_readings(self) -> Readings:
        table, calendar = self._terms.observations, self._calendar
        meaning_of = table.meaning
        read: defaultdict[str, list[Reading]] = defaultdict(list)
        put_off: defaultdict[str, list[readings.PutOff]] = defaultdict(list)

        def add(observation: Observation, part: Part, meaning: Meaning) -> None:
            if observation.status in readings.VOID or not self._owns(observation):
                return
            if meaning.measure.scale == "measured" and not meaning.stated:
                put_off[meaning.measure.concept].append((observation, part, meaning))
            elif meaning is MALFORMED or is_malformed(part.quantity_json, read_quantity):
                self.gaps.setdefault("Observation", "an entry is malformed")
            else:
                for one in readings.readings_of(observation, part, meaning, table.values, calendar):
                    read[one.concept].append(one)

        # Most of a chart is Observations that we do not use, so this loop is kept bare.
        observations = self._records.of(Observation)
        if self._records.is_sorted:
            # A batch reads whole histories, and groups them for the daily inputs anyway.
            by_code, panels, *_ = self._records.grouped_observations()
            observations = [panel for panel in panels if not meaning_of(bytes(panel.code_json))]
            observations += chain.from_iterable(
                map(by_code.__getitem__, filter(meaning_of, by_code))
            )
        meanings = map(meaning_of, as_keys([one.code_json for one in observations]))
        for observation, meaning in zip(observations, meanings, strict=True):
            if meaning:
                add(observation, observation, meaning)
            if observation.component:
                for part in observation.component:
                    if meaning := meaning_of(bytes(part.code_json)):
                        add(observation, part, meaning)
        self._note_bad_date("Observation")
        if not read.keys().isdisjoint(readings.CAM_ITEMS):
            read["delirium_screen"] += readings.screens_from_cam_items(read)
        return Readings(read, put_off, table.values, Calendar(calendar.zone))

    def _note_bad_date(self, part: str) -> None:
        """A record with a bad date is read as undated, and its list is not whole."""
        if self._calendar.met_bad_date:
            self._calendar.met_bad_date = False
            self.gaps.setdefault(part, "a date is not valid")

    def _stay(self, encounter: Encounter) -> list[Stay]:
        return [stay_of(encounter, self._calendar)] if self._owns(encounter) else []

    def _period_of(self, key: str) -> Period | None:
        return encounter.period if (encounter := self._encounters.get(key)) else None

    @cached_property
    def _encounters(self) -> dict[str, Encounter]:
        return by_key(self._records.of(Encounter))


def _by_concept(facts: list[Diagnosis]) -> dict[str, list[Diagnosis]]:
    grouped = defaultdict(list)
    for fact in facts:
        grouped[fact.concept].append(fact)
    return grouped
