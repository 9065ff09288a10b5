"""What a model says about one patient."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

BANDS = ("low", "medium", "high", "very-high")
BAND_EDGES = (0.10, 0.20, 0.35)
# Prevention steps up here, so the range is settled once it lies on one side of it.
DECISION = 0.20
UNDETERMINED = "undetermined"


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
