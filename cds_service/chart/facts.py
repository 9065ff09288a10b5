"""The facts of a chart. Times are POSIX seconds; an open end is infinite."""

from collections.abc import Callable, Iterator, Mapping
from datetime import date
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from cds_service.chart.drugs import Drug
from cds_service.chart.records import Seen
from cds_service.fhir.dates import ALWAYS, NEVER
from cds_service.terminology.operations import Service

if TYPE_CHECKING:
    from cds_service.chart.readings import Readings

Progress = Literal["planned", "under way", "done"]


class _Fact(Struct, gc=False):
    source: str
    # Before this, nobody could have known it.
    recorded: float
    by_name: bool


class Diagnosis(_Fact):
    concept: str
    # When it began or was diagnosed, if the record tells.
    dated: float
    ended: float
    # Written as "history of", or coded so.
    past: bool
    provisional: bool
    encounter: str


class Reading(_Fact):
    concept: str
    # None is the answer "cannot assess", or a screen's result that was not understood.
    value: float | None
    positive: bool
    time: float
    # The last instant that it can have been taken: later than `time` if only a day is given.
    latest: float
    stated: bool = False
    # The orders, appointments and procedures that it refers to.
    about: frozenset[str] = frozenset()


class Intervention(_Fact):
    """An order, an appointment or a procedure."""

    service: Service
    name: str
    state: Progress
    start: float = ALWAYS
    end: float = NEVER
    minutes: float | None = None
    urgent: bool = False
    is_procedure: bool = False
    # The present diagnoses that it is for.
    reasons: frozenset[str] = frozenset()
    # Its own keys, and those of the orders that it fulfils.
    links: frozenset[str] = frozenset()
    # Nobody has decided on it, unless it is being signed.
    proposed: bool = False


Fact = Diagnosis | Drug | Intervention | Reading


class Stay(Struct, gc=False):
    keys: set[str]
    start: float
    end: float
    # By its status. Then the end is only expected.
    under_way: bool = False


class Chart(Struct):
    patient: str
    born: date | None
    sex: str | None
    died: float
    diagnoses: dict[str, list[Diagnosis]]
    readings: "Readings"
    drugs: list[Drug]
    interventions: list[Intervention]
    stays: list[Stay]
    # When each Condition and home drug was recorded. Before the first, no list is known to be kept.
    entries: Callable[[], Iterator[float]]
    gaps: dict[str, str]
    signed_drugs: list[Drug]
    signed_services: list[Intervention]
    seen: Mapping[str, Seen]
