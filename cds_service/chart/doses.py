"""MedicationAdministrations to the doses of each drug."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby
from operator import attrgetter

import numpy as np

from cds_service.chart.medications import describe
from cds_service.chart.records import Records, by_key
from cds_service.chart.series import UNKNOWN, Floats, Times
from cds_service.fhir.datatypes import Period, Reference, each
from cds_service.fhir.dates import ALWAYS, NEVER
from cds_service.fhir.parts import as_keys, is_malformed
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
            known, _ = self._times.placed(record.effective_date_time or _end_of(record))
            if record.status not in _VOID and known > ALWAYS:
                self._first = min(self._first, known)
        return self._first < at

    def points(self, concepts: Sequence[str]) -> Floats:
        """Of those ingredients and classes, numbered in that order."""
        doses, numbers = self._terms.doses, {name: n for n, name in enumerate(concepts)}
        points: list[list[float]] = [[], [], [], []]
        for product, group in self._by_product.items():
            if not (wanted := numbers.keys() & doses.concepts(product)):
                continue
            known, times, sizes = self._given(group)
            for concept in wanted:
                amounts = map(partial(doses.amount, concept), sizes)
                # The dose of a combination does not tell how much of it is this ingredient.
                mixed = len(product.ingredients) > 1
                points[0] += [numbers[concept]] * len(sizes)
                points[1] += known
                points[2] += times
                points[3] += [UNKNOWN if a is None or (a and mixed) else a for a in amounts]
        found = np.array(points, float)
        return found[:, (found[2] > ALWAYS) & (found[3] != 0)]

    def _given(self, group: Group) -> tuple[list[float], list[float], list[bytes]]:
        """When each dose that is not void was known, when it was given, and its size."""
        is_withheld, dosages = self._terms.doses.is_withheld, _dosages(group)
        methods = as_keys([dosage.method_json for dosage in dosages])
        given = [
            (record, dosage)
            for record, dosage, method in zip(group, dosages, methods, strict=True)
            if not (record.status in _VOID or record.not_given or record.was_not_given)
            and not is_withheld(method)
        ]
        dates = [record.effective_date_time or _end_of(record) for record, _ in given]
        known = times = [*map(self._times.__getitem__, dates)]
        if math.isnan(sum(times)):
            known, times = map(list, zip(*map(self._times.placed, dates), strict=True))
        return known, times, as_keys([dosage.dose_json for _, dosage in given])

    @cached_property
    def _by_product(self) -> dict[Product, Group]:
        found: dict[Product, Group] = defaultdict(list)
        for _, product, group in self._described:
            if product.ingredients:
                found[product] += group
        return found

    @cached_property
    def _alike(self) -> dict[tuple[bytes, bytes, Reference | None, bytes], Group]:
        """By all that says which drug it is."""
        drugs = as_keys([record.drug_json for record in self._all])
        contained = as_keys([record.contained_json for record in self._all])
        routes = as_keys([dosage.route_json for dosage in _dosages(self._all)])
        references = [record.medication_reference for record in self._all]
        keys, found = zip(drugs, routes, references, contained, strict=True), defaultdict(list)
        for key, record in zip(keys, self._all, strict=True):
            found[key].append(record)
        return found

    @cached_property
    def gap(self) -> str:
        malformed = any(
            is_malformed(drug, read_concept) for drug in {key[0] for key in self._alike}
        )
        if malformed:
            return "an entry is malformed"
        unnamed = any(
            not product.ingredients and self._lacks_medication(record)
            for record, product, _ in self._described
        )
        return "an entry's Medication is missing" if unnamed else ""

    def _lacks_medication(self, record: DrugRecord) -> bool:
        """Some exports leave them out, and the dose must not pass for none."""
        reference = record.medication_reference
        if not reference or (reference.reference or "#").startswith("#"):
            return False
        return not self._records.medications.get(reference.key)

    @cached_property
    def _described(self) -> list[tuple[DrugRecord, Product, Group]]:
        """Doses of one drug, with a record that says which."""
        found: list[tuple[DrugRecord, Product, Group]] = []
        for (_, route, *_), group in self._alike.items():
            found.append((group[0], product := self._product(group[0], route), group))
            if not product.ingredients:
                found += (
                    (order, self._product(order, route), doses)
                    for order, doses in self._by_order(group)
                )
        return found

    def _by_order(self, group: Group) -> Iterable[tuple[MedicationRequest, Group]]:
        """A dose that is known only by a formulary code is the drug that was ordered."""
        alike: dict[object, tuple[MedicationRequest, Group]] = {}
        for reference, doses in groupby(group, attrgetter("request")):
            if reference and (order := self._order(reference)):
                key = order.drug, order.medication_reference, bytes(order.contained_json)
                alike.setdefault(key, (order, []))[1].extend(doses)
        return alike.values()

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


def _dosages(records: Group) -> list[Given]:
    dosages = [record.dosage or _NO_DOSAGE for record in records]
    return [dosage if isinstance(dosage, Given) else dosage[0] for dosage in dosages]


def _end_of(record: MedicationAdministration) -> str | None:
    """An infusion counts once it has ended, since only then is its dose known."""
    period = record.effective_period or Period()
    return period.end or (None if record.status == "in-progress" else period.start)
