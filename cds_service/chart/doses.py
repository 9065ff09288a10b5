"""MedicationAdministrations to the doses of each drug."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from cds_service.chart.medications import describe
from cds_service.chart.records import Records, by_key
from cds_service.chart.series import UNKNOWN, Point, Times
from cds_service.fhir.datatypes import each
from cds_service.fhir.dates import ALWAYS, NEVER
from cds_service.fhir.resources import (
    DrugRecord,
    Given,
    MedicationAdministration,
    MedicationRequest,
    read_concept,
)
from cds_service.terminology.drugs import Product
from cds_service.terminology.terminology import Terminology

_VOID = {"entered-in-error", "not-done", "on-hold", "cancelled"}
_NO_DOSAGE = Given()

Group = list[MedicationAdministration]


class Administered:
    """A drug is looked up once for all its doses, and those are read only if it is asked for."""

    def __init__(self, records: Records, terms: Terminology, times: Times) -> None:
        self._records, self._terms, self._times = records, terms, times
        self._all = records.owned(records.of(MedicationAdministration))
        self._first = NEVER
        self._unread = iter(self._all)

    def any_before(self, at: float) -> bool:
        """Until a first dose of anything, nothing shows that doses are recorded at all."""
        while self._first >= at and (record := next(self._unread, None)):
            if record.status not in _VOID and (known := self._placed(record)[0]) > ALWAYS:
                self._first = min(self._first, known)
        return self._first < at

    def points(self, concept: str) -> Iterator[Point]:
        """Of an ingredient or a class."""
        doses = self._terms.doses
        for product, group in self._by_concept.get(concept, ()):
            for record in group:
                given, (known, time) = _dosage(record), self._placed(record)
                void = record.status in _VOID or record.not_given or record.was_not_given
                if void or time == ALWAYS or doses.is_withheld(bytes(given.method_json)):
                    continue
                amount = doses.amount(concept, bytes(given.dose_json))
                # The dose of a combination does not tell how much of it is this ingredient.
                unsized = amount is None or len(product.ingredients) > 1
                if amount != 0:
                    yield known, time, UNKNOWN if unsized else amount or 0

    def _placed(self, record: MedicationAdministration) -> tuple[float, float]:
        """An infusion counts once it has ended, since only then is its dose known."""
        if period := record.effective_period:
            running = record.status == "in-progress"
            return self._times.placed(period.end or (None if running else period.start))
        return self._times.placed(record.effective_date_time)

    @cached_property
    def _by_concept(self) -> dict[str, list[tuple[Product, Group]]]:
        found = defaultdict(list)
        for product, group in self._products():
            for concept in self._terms.doses.concepts(product):
                found[concept].append((product, group))
        return dict(found)

    def _products(self) -> Iterator[tuple[Product, Group]]:
        alike: dict[object, Group] = defaultdict(list)
        for record in self._all:
            route, drug = bytes(_dosage(record).route_json), record.medication_codeable_concept
            if reference := record.medication_reference:
                alike[route, drug, reference, bytes(record.contained_json)].append(record)
            else:
                alike[route, drug].append(record)
        for group in alike.values():
            route = bytes(_dosage(group[0]).route_json)
            if (product := self._product(group[0], route)).ingredients:
                yield product, group
            else:
                yield from self._as_ordered(group, route)

    def _as_ordered(self, group: Group, route: bytes) -> Iterator[tuple[Product, Group]]:
        """A dose that is known only by a formulary code is the drug that was ordered."""
        by_order = defaultdict(list)
        for record in group:
            by_order[record.request].append(record)
        for reference, doses in by_order.items():
            if reference and (order := self._orders.get(reference.key)):
                yield self._product(order, route), doses

    def _product(self, record: DrugRecord, route: bytes) -> Product:
        whole, parts, form = describe(record, self._records.medications)
        return self._terms.drugs.product(whole, parts, form + each(read_concept(route)))

    @cached_property
    def _orders(self) -> Mapping[str, MedicationRequest]:
        return by_key(self._records.of(MedicationRequest))


def _dosage(record: MedicationAdministration) -> Given:
    dosage = record.dosage or _NO_DOSAGE
    return dosage[0] if isinstance(dosage, tuple) else dosage
