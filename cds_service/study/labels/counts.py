"""How often each clinician action was taken in each of a patient's admissions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

from cds_service.chart.admissions import Admission
from cds_service.chart.course import Course
from cds_service.chart.interventions import is_void
from cds_service.chart.notes import notes_of
from cds_service.chart.readings import taken_at
from cds_service.fhir.datatypes import Period
from cds_service.fhir.dates import ALWAYS
from cds_service.fhir.resources import PROPOSED, Procedure, ServiceRequest
from cds_service.terminology.actions import Action, action_inputs

Tally = defaultdict[Admission | None, Counter[str]]

# Of notes: how many were read, and how many could not be.
READ, UNREAD = "(read)", "(unread)"
_LISTS = {
    "keyword": ("DocumentReference",),
    "order": ("ServiceRequest", "Procedure", "Observation"),
    "drug": ("MedicationRequest", "MedicationAdministration"),
}


class Counts:
    """Orders are counted. Where an admission has none of a kind, what was done stands for them."""

    def __init__(self, course: Course) -> None:
        self.course = course
        self._actions = action_inputs(course.terms.tables).values()
        self._by_key = {key: one for one in course.admissions for key in one.keys}

    def during(self, encounters: Collection[str], time: float) -> Admission | None:
        """The admission that a record names; else the one that it falls in."""
        named = next((self._by_key[key] for key in sorted(encounters) if key in self._by_key), None)
        return named or (self.course.admission_of(time) if time > ALWAYS else None)

    def of(self, admission: Admission) -> dict[str, float]:
        """By input. A zero from a list that was not read whole is unknown, and so absent."""
        counts = {action: self.count(admission, action) for action in self._actions}
        whole = {kind: self.is_whole(admission, kind) for kind in _LISTS}
        return {a.name: float(n) for a, n in counts.items() if n or whole[a.kind]}

    def count(self, admission: Admission, action: Action) -> int:
        if action.kind == "keyword":
            return self.notes[admission][action.concept]
        if action.kind == "drug":
            return self._drug(admission, action)
        return self._ordered[admission][action.concept] or self._done[admission][action.concept]

    def _drug(self, admission: Admission, action: Action) -> int:
        """Its orders; without any, the days on which it was given."""
        orders = self._prescribed[admission]
        if ordered := sum(action.concept in o and not action.unless & o for o in orders):
            return ordered
        given = self._given[action.concept] - sum(
            (self._given[c] for c in action.unless), Counter()
        )
        during = (time for time in given if admission.covers(time))
        return len(set(map(self.course.calendar.day, during)))

    def is_whole(self, admission: Admission, kind: str) -> bool:
        if any(map(self.course.gap, _LISTS[kind])):
            return False
        if kind != "keyword":
            return True
        return self.notes[admission][READ] > 0 and not self.notes[admission][UNREAD]

    @cached_property
    def notes(self) -> Tally:
        """Those that affirm each keyword."""
        found: Tally = defaultdict(Counter)
        keywords = self.course.terms.keywords
        for note in notes_of(self.course.records, keywords.languages):
            if admission := self.during(note.encounters, self.course.times.start(note.date)):
                said = [READ, *keywords.affirmed(note.text)] if note.text else [UNREAD]
                found[admission].update(said)
        return found

    @cached_property
    def _prescribed(self) -> dict[Admission, list[frozenset[str]]]:
        """The ingredients and classes of each order."""
        found = defaultdict(list)
        for drug in self.course.chart.drugs:
            if drug.reported:
                continue
            time = drug.recorded if drug.recorded > ALWAYS else drug.start
            if admission := self.during([drug.encounter], time):
                found[admission].append(self.course.terms.doses.concepts(drug.product))
        return found

    @cached_property
    def _given(self) -> dict[str, Counter[float]]:
        """The times of each drug's doses."""
        drugs = sorted(
            {c for a in self._actions if a.kind == "drug" for c in (a.concept, *a.unless)}
        )
        numbers, _, times, _ = self.course.administered.points(drugs)
        return {drug: Counter(times[numbers == n].tolist()) for n, drug in enumerate(drugs)}

    @cached_property
    def _ordered(self) -> Tally:
        found: Tally = defaultdict(Counter)
        records = self.course.records
        for order in records.owned(records.of(ServiceRequest)):
            proposed = order.status == "draft" or order.intent in PROPOSED
            if order.code and not (proposed or is_void(order)):
                period, encounter = order.occurrence_period or Period(), order.encounter_key
                date = order.authored_on or order.occurrence_date_time or period.start
                admission = self.during([encounter], self.course.times.start(date))
                found[admission].update(self.course.terms.work_up.tests(order.code))
        return found

    @cached_property
    def _done(self) -> Tally:
        """The results of one panel share their time, and so count once."""
        found: Tally = defaultdict(Counter)
        for test, time in {
            (test, self.course.times.start(date)) for test, date in self._tests_done()
        }:
            found[self.during((), time)][test] += 1
        return found

    def _tests_done(self) -> Iterator[tuple[str, str | None]]:
        records, measured = self.course.records, self.course.measured
        work_up = self.course.terms.work_up
        for code, group in measured.by_code.items():
            for test in work_up.of_result(code):
                yield from ((test, taken_at(result)) for result in group)
        for done in records.owned(records.of(Procedure)):
            if done.code and not is_void(done):
                date = done.performed_date_time or (done.performed_period or Period()).start
                yield from ((test, date) for test in work_up.tests(done.code))
