"""What a model says about one patient."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any, NamedTuple

BANDS = ("low", "medium", "high", "very-high")
BAND_EDGES = (0.10, 0.20, 0.35)
# Prevention steps up here, so the range is settled once it lies on one side of it.
DECISION = 0.20
UNDETERMINED = "undetermined"
RISING = "low", "medium", UNDETERMINED, "high", "very-high"


def band_of(probability: float) -> str:
    return BANDS[bisect_right(BAND_EDGES, probability)]


@dataclass(frozen=True)
class Result:
    id: str
    # With the paper's defaults for what is unknown. Show `figure` to people instead.
    probability: float
    # What the unknown inputs leave open; not a confidence interval.
    range: tuple[float, float]
    ask: tuple[str, ...]
    contributions: dict[str, float]
    # An input is unknown whose answer would change the picture altogether.
    divided: bool
    # Above the model's own threshold, if it has one.
    above_threshold: bool = False

    @property
    def band(self) -> str:
        low, high = self.range
        return UNDETERMINED if low < DECISION <= high else band_of(self._held)

    @property
    def figure(self) -> float | None:
        """The one number that may be shown to a clinician, if any."""
        return None if self.divided or self.band == UNDETERMINED else self._held

    @property
    def _held(self) -> float:
        return min(max(self.probability, self.range[0]), self.range[1])

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "probability": self.probability,
            "range": self.range,
            "band": self.band,
            "ask": self.ask,
            "contributions": self.contributions,
        }


@dataclass(frozen=True)
class Ranking:
    """From a model that only ranks. It holds no probability, so none can reach a clinician."""

    id: str
    # The share of the site's patients who score lower.
    rank: float
    ask: tuple[str, ...]
    contributions: dict[str, float]
    above_threshold: bool

    @property
    def band(self) -> None:
        return None

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "probability": None,
            "range": None,
            "band": None,
            "rank": self.rank,
            "ask": self.ask,
            "contributions": self.contributions,
        }


class Driver(NamedTuple):
    # The measure or drug. The label and value are of its statistic that weighs most.
    name: str
    label: str
    value: float | None
    # What it adds to the log odds.
    share: float


@dataclass(frozen=True)
class Daily:
    """The risk of a positive screen in the next 24 hours."""

    id: str
    # Neither is given by a model that only ranks.
    probability: float | None
    threshold: float | None
    above_threshold: bool
    # The share of the site's screened days that score lower.
    rank: float | None
    # For sorting patients. It is not to be shown.
    order: float
    # What raises the score most.
    drivers: tuple[Driver, ...]
    # Those that are known.
    inputs: dict[str, float]

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "probability": self.probability,
            "rank": self.rank,
            "threshold": self.threshold,
            "above_threshold": self.above_threshold,
            "contributions": {driver.name: driver.share for driver in self.drivers},
            "drivers": [driver.label for driver in self.drivers],
        }
