"""MedicationAdministrations to the doses of each drug."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby
from operator import attrgetter

from cds_service.chart.medications import describe
from cds_service.chart.records import Records, by_key
from cds_service.chart.series import UNKNOWN, Point, Times
from cds_service.fhir.datatypes import Reference, each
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
        self._given: dict[Product, list[tuple[float, float, bytes]]] = {}

    def any_before(self, at: float) -> bool:
        """Until a first dose of anything, nothing shows that doses are recorded at all."""
        while self._first >= at and (record := next(self._unread, None)):
            if record.status not in _VOID and (known := self._placed(record)[0]) > ALWAYS:
                self._first = min(self._first, known)
        return self._first < at

    def has(self, concept: str) -> bool:
        return concept in self._by_concept

    def points(self, concept: str) -> Iterator[Point]:
        """Of an ingredient or a class."""
        amount_of = self._terms.doses.amount
        for product, group in self._by_concept.get(concept, ()):
            if product not in self._given:
                self._given[product] = [*self._doses(group)]
            # The dose of a combination does not tell how much of it is this ingredient.
            mixed = len(product.ingredients) > 1
            for known, time, dose in self._given[product]:
                if (amount := amount_of(concept, dose)) != 0:
                    yield known, time, UNKNOWN if amount is None or mixed else amount

    def _doses(self, group: Group) -> Iterator[tuple[float, float, bytes]]:
        is_withheld = self._terms.doses.is_withheld
        for record in group:
            given, (known, time) = _dosage(record), self._placed(record)
            void = record.status in _VOID or record.not_given or record.was_not_given
            if not (void or time == ALWAYS or is_withheld(bytes(given.method_json))):
                yield known, time, bytes(given.dose_json)

    def _placed(self, record: MedicationAdministration) -> tuple[float, float]:
        """An infusion counts once it has ended, since only then is its dose known."""
        if period := record.effective_period:
            running = record.status == "in-progress"
            return self._times.placed(period.end or (None if running else period.start))
        return self._times.placed(record.effective_date_time)

    @cached_property
    def _by_concept(self) -> dict[str, list[tuple[Product, Group]]]:
        by_product: dict[Product, Group] = defaultdict(list)
        for product, group in self._products():
            by_product[product] += group
        found = defaultdict(list)
        for product, group in by_product.items():
            for concept in self._terms.doses.concepts(product):
                found[concept].append((product, group))
        return dict(found)

    def _products(self) -> Iterator[tuple[Product, Group]]:
        alike: dict[object, Group] = defaultdict(list)
        for record in self._all:
            alike[_drug_in(record), bytes(_dosage(record).route_json)].append(record)
        for group in alike.values():
            route = bytes(_dosage(group[0]).route_json)
            if (product := self._product(group[0], route)).ingredients:
                yield product, group
            else:
                yield from self._as_ordered(group, route)

    def _as_ordered(self, group: Group, route: bytes) -> Iterator[tuple[Product, Group]]:
        """A dose that is known only by a formulary code is the drug that was ordered."""
        alike: dict[object, tuple[MedicationRequest, Group]] = {}
        for reference, doses in groupby(group, attrgetter("request")):
            if reference and (order := self._order(reference)):
                alike.setdefault(_drug_in(order), (order, []))[1].extend(doses)
        return ((self._product(order, route), doses) for order, doses in alike.values())

    def _order(self, reference: Reference) -> MedicationRequest | None:
        return self._by_source.get(reference.reference) or self._by_key.get(reference.key)

    def _product(self, record: DrugRecord, route: bytes) -> Product:
        whole, parts, form = describe(record, self._records.medications)
        return self._terms.drugs.product(whole, parts, form + each(read_concept(route)))

    @cached_property
    def _by_source(self) -> Mapping[str | None, MedicationRequest]:
        """The usual form of a reference, which is quicker to look up."""
        return {f"MedicationRequest/{o.id}": o for o in self._records.of(MedicationRequest)}

    @cached_property
    def _by_key(self) -> Mapping[str, MedicationRequest]:
        return by_key(self._records.of(MedicationRequest))


def _drug_in(record: DrugRecord) -> object:
    """Equal for records that describe their drug alike."""
    if reference := record.medication_reference:
        return record.medication_codeable_concept, reference, bytes(record.contained_json)
    return record.medication_codeable_concept


def _dosage(record: MedicationAdministration) -> Given:
    dosage = record.dosage or _NO_DOSAGE
    return dosage[0] if isinstance(dosage, tuple) else dosage
