"""What a batch gives back."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from traceback import extract_tb
from typing import Generic, TypeVar

from cds_service.assess import Assessor
from cds_service.chart.records import Records
from cds_service.errors import BadInput

T = TypeVar("T")
Job = Callable[[Assessor, Records], T]
# Told the stage, how much of it is done, and its size.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Done(Generic[T]):
    patient: str
    value: T


@dataclass(frozen=True)
class Failed:
    patient: str
    why: str


@dataclass
class Account:
    """What could not be read. It names files and types, and never a patient."""

    patients: int = 0
    failed: int = 0
    # Counted by file and cause.
    skipped: Counter[str] = field(default_factory=Counter)
    # Each type whose list is whole for nobody, and why.
    incomplete: dict[str, str] = field(default_factory=dict)
    # Why there may be people of whom nothing was heard.
    may_miss_patients: list[str] = field(default_factory=list)


def attempt(job: Job[T], assessor: Assessor, records: Records) -> Done[T] | Failed:
    """One chart's crash must not stop the rest. Its message may quote the chart, so is left out."""
    try:
        return Done(records.patient.key, job(assessor, records))
    except (BadInput, MemoryError):
        raise
    except Exception as error:
        place = extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}:{place.lineno}"
        return Failed(records.patient.key, f"our error: {type(error).__name__} at {where}")


def quietly(_stage: str, _done: int, _total: int) -> None:
    """Progress that shows nothing."""
