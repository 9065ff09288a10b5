"""The prevention bundle: which items, how tailored, and as which orders."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from cds_service.advice.cards import Action, Suggestion
from cds_service.advice.factors import Factors
from cds_service.advice.text import line
from cds_service.features.moment import Moment
from cds_service.fhir.dates import ALWAYS, DAY
from cds_service.fhir.orders import draft_service_request
from cds_service.models.result import BANDS, UNDETERMINED
from cds_service.terminology.operations import ORDER_PREFIX
from cds_service.terminology.site import SiteCodes
from cds_service.terminology.systems import ORDER, URLS
from cds_service.terminology.tables import Tables

# An order that was left open for longer than this is not for the present episode.
STILL_ORDERED = 90 * DAY


class Item(NamedTuple):
    id: str
    bands: frozenset[str]
    # If not empty, one of these factors must hold.
    when: frozenset[str]
    ticked: bool
    name: str
    instructions: str
    guideline: str
    codings: tuple[dict[str, str], ...]


@dataclass(frozen=True)
class Bundle:
    suggestions: list[Suggestion]
    already_ordered: list[str]

    @property
    def paragraphs(self) -> list[str]:
        offered = [suggestion.label for suggestion in self.suggestions]
        return [line("Suggested orders", offered), line("Already ordered", self.already_ordered)]


class BundleTable:
    def __init__(self, tables: Tables, factors: set[str], site: SiteCodes) -> None:
        self._items: dict[str, Item] = {}
        columns = "item", "bands", "when", "ticked", "name", "instructions", "guideline", "snomed"
        for row in tables.checked("bundle-items", *columns):
            if empty := [c for c in ("item", "name", "instructions", "guideline") if not row[c]]:
                raise row.error(f"{empty[0]} is empty")
            item = row["item"].lower()
            # The site's code goes first: it is the one that its EHR can act on.
            codes = site.written([ORDER_PREFIX + item])
            codes += [(URLS["snomed"], row["snomed"])] if row["snomed"] else []
            self._items[item] = Item(
                item,
                row.some_of("bands", (*BANDS, UNDETERMINED)),
                row.some_of("when", factors),
                row.yes("ticked"),
                row["name"],
                row["instructions"],
                row["guideline"],
                tuple({"system": system, "code": code} for system, code in [*codes, (ORDER, item)]),
            )
        self._notes: dict[str, list[tuple[str, str]]] = {item: [] for item in self._items}
        for row in tables.checked("bundle-notes", "item", "when", "note"):
            note = row.one_of("when", factors), row["note"]
            self._notes[row.one_of("item", self._items)].append(note)

    def bundle(self, bands: Collection[str], factors: Factors, moment: Moment) -> Bundle:
        items = [
            item
            for item in self._items.values()
            if not item.bands.isdisjoint(bands)
            and (not item.when or not item.when.isdisjoint(factors))
        ]
        ordered = _ordered(moment)
        return Bundle(
            [self._offer(item, factors, moment) for item in items if item.id not in ordered],
            [item.name for item in items if item.id in ordered],
        )

    def offer(self, item: str, factors: Factors, moment: Moment) -> list[Suggestion]:
        """That one item, unless it is already ordered or the site has taken it out."""
        if item not in self._items or item in _ordered(moment):
            return []
        return [self._offer(self._items[item], factors, moment)]

    def _offer(self, item: Item, factors: Factors, moment: Moment) -> Suggestion:
        notes = [note for when, note in self._notes[item.id] if when in factors]
        text = " ".join(
            [f"{item.name}: {item.instructions}.", *dict.fromkeys(notes), f"({item.guideline})"]
        )
        order = draft_service_request(item.codings, item.name, text, moment.chart.patient)
        return Suggestion(item.name, (Action("create", text, order),), item.ticked)


def _ordered(moment: Moment) -> set[str]:
    return {
        mark.removeprefix(ORDER_PREFIX)
        for order in [*moment.chart.interventions, *moment.chart.signed_services]
        if order.state != "done"
        and order.end >= moment.at
        and order.recorded <= moment.visible
        and not ALWAYS < max(order.recorded, order.start) < moment.at - STILL_ORDERED
        and (not order.proposed or order in moment.chart.signed_services)
        for mark in order.service.marks
    }
