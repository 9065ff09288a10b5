"""The card that repeats this morning's result of the daily model."""

from typing import Any

from msgspec import Struct

from cds_service.advice.cards import Card, card
from cds_service.advice.risk import EXTENSION
from cds_service.advice.situation import Situation
from cds_service.advice.text import line, percent, place, quoted
from cds_service.fhir.dates import NEVER
from cds_service.models.result import BANDS, Daily, band_of

_MOST_DRIVERS = 3
# A lower rank is not spelt out: the labels behind it miss most delirium.
_LOWEST_RANK_SHOWN = 0.5


class DailyRisk(Struct, omit_defaults=True, gc=False):
    """What may be shown of the daily model's result."""

    # None for a model that only ranks.
    probability: float | None = None
    # Among the days that the model was fitted on, from 0 to 1.
    rank: float | None = None
    drivers: tuple[str, ...] = ()
    # The site's threshold and the entry of `models`, only if the risk is above the former.
    above: float | None = None
    result: dict[str, Any] = {}
    # When the data end, if that is before the census's instant.
    exported: float | None = None

    @classmethod
    def of(cls, daily: Daily) -> "DailyRisk":
        drivers = tuple(driver.label for driver in daily.drivers[:_MOST_DRIVERS])
        if daily.probability is None:
            rank = daily.rank if (daily.rank or 0) >= _LOWEST_RANK_SHOWN else None
            return cls(rank=rank, drivers=drivers)
        if not daily.above_threshold:
            return cls(daily.probability, drivers=drivers)
        result = {k: value for k, value in daily.to_json().items() if value not in (None, [], {})}
        return cls(daily.probability, None, drivers, daily.threshold, result)

    @property
    def words(self) -> str:
        if self.probability is not None:
            return f"about {percent(self.probability)} in 24 h"
        return "" if self.rank is None else f"ranks {place(self.rank)}"


def daily_card(situation: Situation, risk: DailyRisk, at: float) -> Card | None:
    """`at` is the census's instant."""
    if risk.above is None or risk.probability is None or not _still_holds(situation, at):
        return None
    when, known = map(situation.moment.rules.calendar.show, (at, risk.exported or at))
    lead = f"Delirium risk about {percent(risk.probability)} in the 24 hours from {when}"
    shown = card(
        "deliriumDaily",
        "info",
        [*(f"{lead}. {driver}" for driver in risk.drivers[:1]), lead],
        [
            line("What raises it", map(quoted, risk.drivers)),
            line("Risk factors", situation.factors.leading_to("at_risk", "high_bundle")),
            line("Drugs to review", situation.risky_drugs),
            "Screen for delirium today, and check that preventive care is in place.",
            f"*This site's daily model: the chance of a positive screen, shown from "
            f"{risk.above * 100:.3g}%. It knows nothing that was recorded after {known}. "
            "What raises it need not be a cause.*",
        ],
    )
    shown.extension = {EXTENSION: risk.result}
    return shown


def bands_reached(shown: Card) -> list[str]:
    """Further points of the card, so that a higher band ends its quiet."""
    band = band_of(shown.extension[EXTENSION]["probability"])
    return [f"{shown.topic}|{name}" for name in BANDS[: BANDS.index(band) + 1]]


def _still_holds(situation: Situation, at: float) -> bool:
    moment = situation.moment
    if moment.chart.died <= moment.at or moment["delirium_now"].value:
        return False
    stays = [stay for stay in moment.chart.stays if stay.start <= moment.at]
    if any(stay.under_way or stay.end >= moment.at for stay in stays):
        # An earlier stay must have lasted until this one began: a transfer, and no readmission.
        reached = at
        for stay in sorted(stays, key=lambda stay: stay.start):
            end = NEVER if stay.under_way else stay.end
            reached = max(reached, end) if stay.start <= reached else reached
        return reached >= moment.at
    # Admissions that could not be read show no discharge, unless one is among those that could.
    return "Encounter" in moment.chart.gaps and not any(stay.end >= at for stay in stays)
