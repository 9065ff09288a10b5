"""What a census keeps: a run, and an entry for each patient."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from cds_service.advice.daily import DailyRisk
from cds_service.fhir.dates import HOUR

# In the order of the list.
GROUPS = {
    "not-assessed": "Not assessed",
    "delirium": "Possible delirium",
    "high": "High risk",
    "unread": "Chart incomplete",
    # With a daily model; with one that only ranks.
    "below": "Below alert level",
    "ranked": "In the model’s order",
    # Without one.
    "raised": "Risk factors",
    "other": "No flag",
}
FLAGGED = "not-assessed", "delirium", "high", "unread"
Screen = Literal["positive", "negative", "none", "unknown"]
RUNNING, WHOLE, FAILED = "running", "whole", "failed"
# Files that are this much older than the instant lack too much of the past day.
_AGING = 6 * HOUR


class Owner(NamedTuple):
    """Whose patients a census lists."""

    client: str
    server: str


class Entry(Struct, omit_defaults=True, gc=False):
    patient: str
    group: str
    # Orders the patients of one group, from 0 to just under 2. It is not a risk.
    score: float = 0
    name: str = ""
    number: str = ""
    age: int | None = None
    sex: str = ""
    hospital: str = ""
    ward: str = ""
    bed: str = ""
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
    groups: dict[str, int] = {}
    overdue: int = 0

    @property
    def patients(self) -> int:
        return sum(self.groups.values())

    def count(self, entry: Entry) -> None:
        self.groups[entry.group] = self.groups.get(entry.group, 0) + 1
        self.overdue += entry.overdue


def counts_of(wards: Sequence[Ward]) -> str:
    """In words, leaving out the groups that need no attention."""
    total = sum(ward.patients for ward in wards)
    counts = {GROUPS[g].lower(): sum(ward.groups.get(g, 0) for ward in wards) for g in FLAGGED}
    said = [f"{total:,} patient{'s' * (total != 1)}"]
    said += [f"{count:,} {label}" for label, count in counts.items() if count]
    return " · ".join([*said, f"{sum(ward.overdue for ward in wards):,} overdue for screening"])


class Summary(Struct):
    # The kind of source, and for files their paths.
    source: str = ""
    versions: dict[str, Any] = {}
    wards: list[Ward] = []
    # What could not be read, and how often.
    damage: dict[str, int] = {}
    # Who was left off, and why. Most hospitals have some every day, so they set off no alert.
    notes: list[str] = []
    # Whether patients may be missing.
    partial: bool = False
    # The types whose list is whole for nobody.
    incomplete: list[str] = []
    # When its files were written, if that is before its instant.
    exported: float | None = None
    # Why the daily model that the site asked for scored nobody.
    unscored: str = ""
    # Why a run failed.
    error: str = ""

    @property
    def patients(self) -> int:
        return sum(ward.patients for ward in self.wards)


class Run(NamedTuple):
    id: str
    at: float
    began: float
    state: str
    # Identifies the daily model and its threshold; empty without one.
    model: str
    summary: Summary

    @property
    def data_age(self) -> float:
        return self.at - (self.summary.exported or self.at)


entry_of = msgspec.json.Decoder(Entry).decode
summary_of = msgspec.json.Decoder(Summary).decode


def is_aged(exported: float | None, at: float) -> bool:
    return exported is not None and exported < at - _AGING


def stamp_of(versions: Mapping[str, Any], threshold: float | None) -> str:
    """A Run's `model`."""
    version = versions["models"].get("daily")
    return f"{version} {threshold}" if version else ""


def entry_id(run: str, patient: str) -> str:
    return f"{run}/{as_key(patient)}"


def as_key(text: str) -> str:
    """PostgreSQL takes no NUL in a text, and no long one in an index."""
    return text.replace("\0", "\ufffd")[:200]
