"""What the app may say of the risk. It follows the card, so it never says more than that does."""

from dataclasses import dataclass
from functools import cached_property

from cds_service.advice.advisor import cards_for
from cds_service.advice.cards import Card
from cds_service.advice.situation import Prediction, Situation
from cds_service.advice.text import listed, percent
from cds_service.models.result import RISING, Result, band_of

_TOPICS = "deliriumPresent", "deliriumRisk"


@dataclass(frozen=True)
class Verdict:
    situation: Situation
    card: Card | None

    @classmethod
    def of(cls, situation: Situation, cards: list[Card] | None = None) -> "Verdict":
        cards = cards_for(situation) if cards is None else cards
        return cls(situation, next((card for card in cards if card.topic in _TOPICS), None))

    @property
    def headline(self) -> str:
        return self.card.summary if self.card else "No delirium risk estimate for this patient"

    @property
    def is_delirious(self) -> bool:
        return self.card is not None and self.card.topic == "deliriumPresent"

    @cached_property
    def result(self) -> Result | None:
        """The leading model's, if the card's summary gives its percentages."""
        lead = next((prediction.result for prediction in self.situation.predictions), None)
        return lead if isinstance(lead, Result) and "%" in self.headline else None

    @cached_property
    def grave(self) -> list[str]:
        return self.situation.factors.leading_to("high_bundle")

    @cached_property
    def unseen(self) -> list[str]:
        return self.situation.unseen

    @cached_property
    def outranked(self) -> Prediction | None:
        """Another model, whose percentage calls for more than the leading model does."""
        highest = self.situation.highest
        is_other = highest and highest is not self.situation.predictions[0] and highest.result.band
        return highest if is_other else None

    @property
    def span(self) -> tuple[int, int] | None:
        result = self.result
        return (_whole(result.range[0]), _whole(result.range[1])) if result else None

    @property
    def in_100(self) -> int | None:
        """Only where nothing suggests that people like this one fare worse."""
        figure = self.result.figure if self.result else None
        return None if figure is None or self.may_be_higher else _whole(figure)

    @property
    def may_be_higher(self) -> bool:
        return bool(self.unseen or self.outranked) or self._is_partial

    @property
    def band(self) -> str:
        """The highest that the card names; empty if it names none that can be relied on."""
        result = self.result
        band = result.band if result else ""
        if result and band == "low":
            band = band_of(result.range[1])
        if other := self.outranked:
            band = max(band or other.level, other.level, key=RISING.index)
        elif result and band == "low" and result.above_threshold:
            band = "medium"
        if self.card and not self.is_delirious and self.grave and band != "very-high":
            return "high"
        return "" if self._is_partial and band in ("low", "medium") else band

    @property
    def estimate(self) -> str:
        if (result := self.result) is None:
            return f"still high, because of {listed(self.grave)}" if self.grave else "no percentage"
        return (
            percent(*result.range) if result.figure is None else f"about {percent(result.figure)}"
        )

    @property
    def _is_partial(self) -> bool:
        return bool(self.situation.moment.chart.gaps)


def _whole(probability: float) -> int:
    return int(percent(probability).removesuffix("%"))
