"""When an override keeps a card quiet.

A card makes points: each thing that it is about, with each ground for worry. It stays quiet only
while the user has overridden every one of them, so anything new brings it back.
"""

from collections.abc import Collection

from cds_service.advice.cards import Card
from cds_service.advice.drugs import culprits
from cds_service.advice.risk import bundle_bands
from cds_service.advice.situation import Situation
from cds_service.features.cognition import SCREENS, current_delirium
from cds_service.fhir.dates import DAY, HOUR
from cds_service.models.result import RISING

QUIET_FOR = 72 * HOUR


def is_quiet(points: Collection[str], overridden: set[str]) -> bool:
    return bool(points) and overridden.issuperset(points)


def points_of(cards: list[Card], situation: Situation) -> dict[str, list[str]]:
    """By topic."""
    grounds = ["", *_grounds(situation)] if cards else []
    return {
        topic: [f"{topic}|{it}|{why}" for it in _subjects(topic, situation) for why in grounds]
        for topic in [card.topic for card in cards]
    }


def _subjects(topic: str, situation: Situation) -> list[str]:
    if topic == "deliriumParkinsonism":
        # With no points, it is never quiet.
        return []
    if topic == "deliriumDrug":
        return culprits(situation)
    operation = situation.moment.operation
    if topic == "deliriumPresent" or operation is None:
        return [""]
    # A draft, its order and its booking differ in id and date. A second one follows the first.
    what = operation.kind.id if operation.kind else operation.records[0].name[:200].lower()
    return [f"{what} after {operation.previous:.0f}"]


def _grounds(situation: Situation) -> list[str]:
    moment = situation.moment
    highest = max(map(RISING.index, bundle_bands(situation)))
    screens = moment.readings(*SCREENS, within=QUIET_FOR + DAY)
    return [
        *RISING[1 : highest + 1],
        *situation.factors.leading_to("high_bundle"),
        *(f"{screen.source} at {screen.time:.0f}" for screen in screens if screen.positive),
        *(diagnosis.source for diagnosis in current_delirium(moment)),
        *(f"unread {part}" for part in moment.chart.gaps),
    ]
