"""The resources and fields that we read. Every field is optional; all others are skipped."""

from msgspec import Raw, Struct, field

from cds_service.fhir.datatypes import (
    Annotation,
    Coding,
    Concept,
    Concepts,
    Dosage,
    Element,
    Identifier,
    Meta,
    Period,
    Quantity,
    Reference,
    Timing,
    key_of,
)
from cds_service.fhir.parts import ABSENT, part_reader

NO_ID = "(no id)"
# The intents of a request that is only suggested, or is one choice among others.
PROPOSED = "proposal", "option"

read_concept = part_reader(Concept, "code")
read_reference = part_reader(Reference, "reference")
read_quantity = part_reader(Quantity, "valueQuantity")


class Resource(
    Struct, tag=True, tag_field="resourceType", rename="camel", gc=False, omit_defaults=True
):
    id: str | int | None = None
    # Not a FHIR field: the fullUrl of the Bundle entry, by which others may refer to it.
    full_url: str | None = None

    @property
    def key(self) -> str:
        return key_of(self.full_url or "") if self.id is None else str(self.id)

    @property
    def keys(self) -> set[str]:
        return {self.key, key_of(self.full_url or "")} - {""}

    @property
    def source(self) -> str:
        return f"{type(self).__name__}/{self.id or self.key or NO_ID}"


class Patient(Resource):
    birth_date: str | None = None
    gender: str | None = None
    deceased_boolean: bool | None = None
    deceased_date_time: str | None = None
    name_json: Raw = field(default=ABSENT, name="name")
    identifier_json: Raw = field(default=ABSENT, name="identifier")
    communication_json: Raw = field(default=ABSENT, name="communication")


class Record(Resource):
    """A resource about one patient."""

    subject: Reference | None = None
    status: str | None = None
    patient: Reference | None = None  # DSTU2's name for the subject

    @property
    def owner(self) -> str:
        subject = self.subject or self.patient
        return subject.key if subject else ""


class Condition(Record):
    code: Concept | None = None
    clinical_status: Concept | str | None = None
    verification_status: Concept | str | None = None
    encounter: Reference | None = None
    recorded_date: str | None = None
    asserted_date: str | None = None  # STU3
    date_recorded: str | None = None  # DSTU2
    context: Reference | None = None  # STU3
    abatement_boolean: bool | None = None  # STU3
    onset_date_time: str | None = None
    onset_period: Period | None = None
    onset_string: str | None = None
    onset_age: Quantity | None = None
    abatement_date_time: str | None = None
    abatement_period: Period | None = None
    abatement_string: str | None = None
    abatement_age: Quantity | None = None

    @property
    def visit(self) -> str:
        encounter = self.encounter or self.context
        return encounter.key if encounter else ""


class Component(Element, frozen=True):
    code_json: Raw = field(default=ABSENT, name="code")
    quantity_json: Raw = field(default=ABSENT, name="valueQuantity")
    value_codeable_concept: Concept | None = None
    value_string: str | float | None = None
    value_integer: float | str | None = None
    value_boolean: bool | None = None
    data_absent_reason: Concept | None = None
    interpretation: Concepts | None = None


class Observation(Record):
    code_json: Raw = field(default=ABSENT, name="code")
    effective_date_time: str | None = None
    issued: str | None = None
    quantity_json: Raw = field(default=ABSENT, name="valueQuantity")
    value_codeable_concept: Concept | None = None
    value_string: str | float | None = None
    value_integer: float | str | None = None
    value_boolean: bool | None = None
    data_absent_reason: Concept | None = None
    interpretation: Concepts | None = None
    component: tuple[Component, ...] = ()
    effective_instant: str | None = None
    effective_period: Period | None = None
    focus: tuple[Reference, ...] = ()
    based_on: tuple[Reference, ...] = ()
    part_of: tuple[Reference, ...] = ()


class Ingredient(Element, frozen=True):
    item_codeable_concept: Concept | None = None
    item_reference: Reference | None = None
    is_active: bool | None = None


class Medication(Resource):
    code: Concept | None = None
    form: Concept | None = None
    ingredient: tuple[Ingredient, ...] = ()
    identifier: tuple[Identifier, ...] = ()


class Contained(Element, frozen=True):
    """A contained resource of any type, with the fields of a Medication."""

    id: str | None = None
    code: Concepts | None = None
    form: Concepts | None = None
    ingredient: tuple[Ingredient, ...] = ()
    identifier: tuple[Identifier, ...] = ()


read_contained = part_reader(tuple[Contained, ...], "contained")


class DrugRecord(Record):
    medication_reference: Reference | None = None
    contained_json: Raw = field(default=ABSENT, name="contained")

    @property
    def drug(self) -> Concept | None:
        """Its medicationCodeableConcept."""
        raise NotImplementedError


class Prescribed(DrugRecord):
    """A drug that is to be taken, and not one dose of it."""

    medication_codeable_concept: Concept | None = None
    category: Concepts | None = None
    reason_code: Concepts | None = None
    reason_reference: tuple[Reference, ...] = ()
    note: tuple[Annotation, ...] | str = ()
    meta: Meta | None = None

    @property
    def drug(self) -> Concept | None:
        return self.medication_codeable_concept


class Dispense(Element, frozen=True):
    validity_period: Period | None = None
    expected_supply_duration: Quantity | None = None
    number_of_repeats_allowed: int | None = None


class MedicationRequest(Prescribed):
    intent: str | None = None
    do_not_perform: bool | None = None
    authored_on: str | None = None
    dosage_instruction: tuple[Dosage, ...] = ()
    dispense_request: Dispense | None = None
    encounter: Reference | None = None
    priority: str | None = None


class MedicationStatement(Prescribed):
    date_asserted: str | None = None
    effective_date_time: str | None = None
    effective_period: Period | None = None
    dosage: tuple[Dosage, ...] = ()
    taken: str | None = None  # STU3
    was_not_taken: bool | None = None  # DSTU2


class Given(Element, frozen=True):
    """The dosage of one administration."""

    dose_json: Raw = field(default=ABSENT, name="dose")
    method_json: Raw = field(default=ABSENT, name="method")
    route_json: Raw = field(default=ABSENT, name="route")


class MedicationAdministration(DrugRecord):
    drug_json: Raw = field(default=ABSENT, name="medicationCodeableConcept")
    request: Reference | None = None
    effective_date_time: str | None = None
    effective_period: Period | None = None
    dosage: Given | tuple[Given, ...] | None = None
    not_given: bool | None = None  # STU3
    was_not_given: bool | None = None  # DSTU2

    @property
    def drug(self) -> Concept | None:
        return read_concept(self.drug_json)


class Procedure(Record):
    code: Concept | None = None
    category: Concepts | None = None
    performed_date_time: str | None = None
    performed_period: Period | None = None
    not_done: bool | None = None  # STU3
    not_performed: bool | None = None  # DSTU2
    based_on: tuple[Reference, ...] = ()
    reason_code: Concepts | None = None


class ServiceRequest(Record):
    code: Concept | None = None
    category: Concepts | None = None
    intent: str | None = None
    priority: str | None = None
    do_not_perform: bool | None = None
    authored_on: str | None = None
    occurrence_date_time: str | None = None
    occurrence_period: Period | None = None
    occurrence_timing: Timing | None = None
    based_on: tuple[Reference, ...] = ()
    reason_code: Concepts | None = None
    encounter_json: Raw = field(default=ABSENT, name="encounter")

    @property
    def encounter_key(self) -> str:
        return (read_reference(self.encounter_json) or Reference()).key


class Participant(Element, frozen=True):
    actor: Reference | None = None


class Appointment(Record):
    service_type: Concepts | None = None
    service_category: Concepts | None = None
    appointment_type: Concept | None = None
    description: str | None = None
    created: str | None = None
    start: str | None = None
    end: str | None = None
    minutes_duration: float | None = None
    based_on: tuple[Reference, ...] = ()
    reason_code: Concepts | None = None
    participant: tuple[Participant, ...] = ()

    @property
    def owner(self) -> str:
        """The patient among the participants; a urn:uuid does not say its type."""
        urls = [p.actor.reference or "" for p in self.participant if p.actor]
        patients = [u for u in urls if "Patient/" in u] or [u for u in urls if u.startswith("urn:")]
        return key_of(patients[0]) if patients else ""


class Setting(Coding, frozen=True):
    """An Encounter's class. Some write it as a CodeableConcept."""

    coding: tuple[Coding, ...] = ()
    text: str | None = None


class Encounter(Record):
    setting: Setting | str | None = field(default=None, name="class")
    period: Period | None = None
    part_of_json: Raw = field(default=ABSENT, name="partOf")
    location_json: Raw = field(default=ABSENT, name="location")
    hospitalization_json: Raw = field(default=ABSENT, name="hospitalization")


class Location(Resource):
    name: str | None = None
    physical_type: Concept | None = None
    part_of: Reference | None = None
    managing_organization: Reference | None = None


class DocumentReference(Record):
    doc_status: str | None = None
    date: str | None = None
    content_json: Raw = field(default=ABSENT, name="content")
    context_json: Raw = field(default=ABSENT, name="context")
    relates_to_json: Raw = field(default=ABSENT, name="relatesTo")


class Section(Element, frozen=True):
    code: Concept | None = None
    empty_reason: Concept | None = None


class Composition(Record):
    section: tuple[Section, ...] = ()


class Issue(Element, frozen=True):
    severity: str | None = None
    code: str | None = None
    details: Concept | None = None


class OperationOutcome(Resource):
    issue: tuple[Issue, ...] = ()


class Link(Element, frozen=True):
    relation: str | None = None
    url: str | None = None


class Entry(Struct, rename="camel", gc=False):
    full_url: str | None = None
    resource: "AnyResource | None" = None


class Bundle(Resource):
    total: int | None = None
    link: tuple[Link, ...] = ()
    entry: tuple[Entry, ...] = ()


AnyResource = (
    Appointment
    | Bundle
    | Composition
    | Condition
    | DocumentReference
    | Encounter
    | Location
    | Medication
    | MedicationAdministration
    | MedicationRequest
    | MedicationStatement
    | Observation
    | OperationOutcome
    | Patient
    | Procedure
    | ServiceRequest
)

RECORD_TYPES: tuple[type[Record], ...] = (
    Condition,
    MedicationRequest,
    MedicationStatement,
    Observation,
    Procedure,
    ServiceRequest,
    Appointment,
    Encounter,
)
TYPE_NAMES = frozenset(kind.__name__ for kind in RECORD_TYPES)
# Hooks read neither doses nor notes; the daily model and the labels do.
CHART_TYPES: tuple[type[Record], ...] = (*RECORD_TYPES, MedicationAdministration, DocumentReference)
