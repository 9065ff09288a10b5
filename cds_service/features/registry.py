"""The list of features, and the data that each needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cds_service.features.inputs import Input
from cds_service.fhir.resources import (
    Appointment,
    Condition,
    Encounter,
    MedicationRequest,
    MedicationStatement,
    Procedure,
    Record,
    ServiceRequest,
)

if TYPE_CHECKING:
    from cds_service.features.moment import Moment

Derive = Callable[["Moment"], Input]
Types = tuple[type[Record], ...]

DIAGNOSES: Types = (Condition, Encounter)
DRUGS: Types = (MedicationRequest, MedicationStatement)
OPERATIONS: Types = (ServiceRequest, Appointment, Procedure)


@dataclass(frozen=True)
class Feature:
    name: str
    derive: Derive
    types: Types
    # Concepts of the measures table that it reads, beside its own.
    measures: tuple[str, ...]
    # For how many days a reading or an answer holds.
    window: float
    # Read from the present chart even after the operation has begun.
    live: bool
    # An answer belongs to one operation.
    per_operation: bool


FEATURES: dict[str, Feature] = {}


def feature(
    *types: type[Record],
    measures: tuple[str, ...] = (),
    window: float = 30,
    live: bool = False,
    per_operation: bool = False,
) -> Callable[[Derive], Derive]:
    def register(derive: Derive) -> Derive:
        name = derive.__name__
        FEATURES[name] = Feature(name, derive, types, measures, window, live, per_operation)
        return derive

    return register
