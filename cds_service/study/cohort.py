"""The rows of a study: what was known at a moment of prediction, and what followed."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import msgspec
import numpy as np

from cds_service.models.predictor import Predictor
from cds_service.models.spec import LabelMethod, RecipeId
from cds_service.study.arrays import Flags, Floats, Patients, Rows
from cds_service.study.inputs import About


@dataclass(frozen=True, slots=True)
class Case:
    """One operation, screened day or admission."""

    patient: str
    delirium: bool
    # NaN is unknown, here and below.
    at: float = math.nan
    age: float = math.nan
    sex: str = ""
    language: str = ""
    # The least that an unknown count can be, by input.
    at_least: dict[str, int] = field(default_factory=dict)
    circumstances: frozenset[str] = frozenset()
    operation_group: str = ""
    # No order or booking came before the operation.
    unplanned: bool = False
    # Records with no date were among the inputs, or were kept out of them.
    kept_undated: bool = False
    dropped_undated: bool = False
    # The rest is about days.
    last_screen: bool | None = None
    not_delirious: bool | None = None
    never_delirious: bool | None = None

    SCREENS: ClassVar = "delirium_screen.latest", "delirium_screen.max_24h", "delirium_screen.max"

    def with_screens(self, values: Mapping[str, float]) -> "Case":
        latest, today, ever = map(values.get, self.SCREENS)
        last = bool(latest) if latest in (0, 1) else None
        return replace(self, last_screen=last, not_delirious=today != 1, never_delirious=ever != 1)


@dataclass(frozen=True)
class Origin:
    """Where the rows came from, in words that name no patient and no path."""

    source: str
    label_method: LabelMethod
    # The same whenever the same rows are read, whichever inputs are asked for.
    digest: str
    # Rows, by the reason.
    left_out: Counter[str]
    # How many were read, with a row or without.
    patients: int
    cautions: tuple[str, ...] = ()
    # Each label covers a whole admission, though the recipe asks about a part of it.
    whole_admission: bool = False
    # Headings of a CSV.
    ignored: tuple[str, ...] = ()
    # By patient, the first of their rows that --since left out.
    first_seen: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Cohort:
    recipe: RecipeId
    inputs: Mapping[str, About]
    # A line per case and a column per input.
    values: Floats
    cases: Sequence[Case]
    origin: Origin

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.inputs)

    def __len__(self) -> int:
        return len(self.cases)

    @cached_property
    def y(self) -> Flags:
        return np.array([case.delirium for case in self.cases], dtype=bool)

    @cached_property
    def patients(self) -> Patients:
        return np.unique([case.patient for case in self.cases], return_inverse=True)[1]

    @cached_property
    def instants(self) -> Floats:
        return np.array([case.at for case in self.cases])

    def take(self, rows: Rows) -> "Cohort":
        return replace(self, values=self.values[rows], cases=[self.cases[row] for row in rows])

    def with_origin(self, **changes: Any) -> "Cohort":
        return replace(self, origin=replace(self.origin, **changes))

    def since(self, instant: float) -> "Cohort":
        later = self.take(np.flatnonzero(self.instants >= instant))
        left_out = Counter(
            {
                "before the date given": int((self.instants < instant).sum()),
                "no date, which --since needs": int(np.isnan(self.instants).sum()),
            }
        )
        digest = digest_of([self.origin.digest, instant]) if +left_out else self.origin.digest
        earlier = sorted((case.at, case.patient) for case in self.cases if case.at < instant)
        return later.with_origin(
            digest=digest,
            left_out=self.origin.left_out + left_out,
            first_seen={patient: at for at, patient in reversed(earlier)},
        )

    def columns(self, names: Iterable[str]) -> Floats:
        place = {name: column for column, name in enumerate(self.names)}
        return self.values[:, [place[name] for name in names]]

    def at_least(self, names: Sequence[str]) -> Floats:
        bounds = np.zeros((len(self), len(names)))
        for row, case in enumerate(self.cases):
            if case.at_least:
                bounds[row] = [case.at_least.get(name, 0) for name in names]
        return bounds

    def served(self, model: Predictor) -> Floats:
        """The probabilities that the service would give, unknown inputs included."""
        circumstances = [case.circumstances for case in self.cases]
        return model.predict(self.columns(model.names), self.at_least(model.names), circumstances)


def digest_of(rows: object) -> str:
    return hashlib.sha256(msgspec.json.encode(rows)).hexdigest()[:16]
