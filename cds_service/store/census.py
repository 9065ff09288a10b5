"""What a census keeps: a run, and an entry for each patient."""

from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from cds_service.advice.daily import DailyRisk

# In the order of the list.
GROUPS = {
    "not-assessed": "Not assessed",
    "delirium": "Possible delirium",
    "high": "High risk",
    "unread": "Chart incomplete",
    "raised": "Risk factors",
    "other": "No flag",
}
Screen = Literal["positive", "negative", "none", "unknown"]
RUNNING, WHOLE, FAILED = "running", "whole", "failed"


class Owner(NamedTuple):
    """Whose patients a census lists."""

    client: str
    server: str


class Entry(Struct, omit_defaults=True, gc=False):
    patient: str
    group: str
    # Orders the patients of one group, from 0 to 1. It is not a risk.
    score: float = 0
    name: str = ""
    number: str = ""
    age: int | None = None
    sex: str = ""
    hospital: str = ""
    ward: str = ""
    bed: str = ""
    admitted: float | None = None
    # The last screen of this stay.
    screen: Screen = "unknown"
    screened: float | None = None
    overdue: bool = False
    reasons: tuple[str, ...] = ()
    drugs: tuple[str, ...] = ()
    # What could not be read, or why the patient was not assessed.
    unread: tuple[str, ...] = ()
    daily: DailyRisk | None = None

    @property
    def priority(self) -> float:
        """The lowest comes first."""
        return 2 * list(GROUPS).index(self.group) - self.score


class Ward(Struct, array_like=True):
    hospital: str
    name: str
    patients: int = 0
    # Those in the groups from "not-assessed" to "unread".
    flagged: int = 0
    overdue: int = 0


class Summary(Struct):
    # The kind of source, and for files their paths.
    source: str = ""
    versions: dict[str, Any] = {}
    groups: dict[str, int] = {}
    overdue: int = 0
    wards: list[Ward] = []
    # What could not be read, and how often.
    damage: dict[str, int] = {}
    # Whether patients may be missing, because the admissions were not read whole.
    partial: bool = False
    # Why a run failed.
    error: str = ""

    @property
    def patients(self) -> int:
        return sum(self.groups.values())


class Run(NamedTuple):
    id: str
    at: float
    began: float
    state: str
    # Identifies the daily model and its threshold; empty without one.
    model: str
    summary: Summary


entry_of = msgspec.json.Decoder(Entry).decode
summary_of = msgspec.json.Decoder(Summary).decode


def entry_id(run: str, patient: str) -> str:
    return f"{run}/{as_key(patient)}"


def as_key(text: str) -> str:
    """PostgreSQL takes no NUL in a text, and no long one in an index."""
    return text.replace("\0", "\ufffd")[:200]
