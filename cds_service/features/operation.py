"""Which operation the assessment is about."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from cds_service.chart.facts import Chart, Intervention
from cds_service.fhir.dates import ALWAYS, DAY, NEVER, Calendar
from cds_service.terminology.operations import Kind

AFTERWARDS = 7 * DAY
AHEAD = 90 * DAY
UNDATED = 180 * DAY
# Records of one kind that are dated this close together are one case.
SAME_CASE = 7 * DAY
SAME_SITTING = DAY / 2


class Operation(Struct, frozen=True, dict=True):
    """One case: its order, appointment and procedure, the leading record first."""

    records: tuple[Intervention, ...]
    signing: bool
    # When it began or is to begin; NEVER without a date.
    start: float
    begun: bool
    # When the last major operation before it began.
    previous: float

    @cached_property
    def kind(self) -> Kind | None:
        return next((r.service.kind for r in self.records if r.service.kind), None)

    @cached_property
    def marks(self) -> set[str]:
        return {mark for record in self.records for mark in record.service.marks}

    @cached_property
    def links(self) -> set[str]:
        return {link for record in self.records for link in record.links}

    @property
    def manner(self) -> str:
        """What tells two operations of one kind apart."""
        marks = sorted(self.marks & {"keyhole", "off_pump", "on_pump", "open"})
        return " ".join([*marks, "urgent"] if self.urgent else marks)

    @property
    def urgent(self) -> bool:
        return "emergency" in self.marks or any(record.urgent for record in self.records)


def find_operation(chart: Chart, at: float, visible: float) -> Operation | None:
    records = [
        r
        for r in chart.interventions
        if r.service.is_operation and r.recorded <= visible and not r.proposed
    ]
    performed = [r for r in records if _has_begun(r, visible)]
    planned = [r for r in records if _is_planned(r, at, visible)]
    recent = [r for r in performed if r.start >= at - AFTERWARDS or r.start == ALWAYS]
    planned = [r for r in planned if not any(_closes(done, r) for done in performed)]
    signed = [r for r in chart.signed_services if r.service.is_operation and r.state == "planned"]

    if signed:
        lead = max(signed, key=lambda r: (_weight(r), r.source))
    elif recent or planned:
        lead = max([*recent, *planned], key=lambda r: _rank(r, _has_begun(r, visible)))
    else:
        return None
    begun = not signed and lead in recent
    return _case_of(lead, records if begun else planned, performed, bool(signed), begun)


def performed_cases(chart: Chart, calendar: Calendar) -> list[Operation]:
    """Every dated operation that has begun, once, oldest first."""
    records = [r for r in chart.interventions if r.service.is_operation and not r.proposed]
    performed = [r for r in records if r.start > ALWAYS and _has_begun(r, NEVER)]
    cases: list[Operation] = []
    taken: set[str] = set()
    # Each procedure code of one day is billed apart, so the weightiest stands for them all.
    for lead in sorted(performed, key=lambda r: _rank(r, True), reverse=True):
        if lead.source not in taken and not any(_same_sitting(lead, c.records[0]) for c in cases):
            cases.append(_case_of(lead, records, performed, False, True))
            taken.update(record.source for record in cases[-1].records)
    timed = [r for r in performed if r.is_procedure and calendar.latest(r.start) == r.start]
    cases = [_from_first_cut(case, timed, performed) for case in cases]
    return sorted(cases, key=lambda case: case.start)


def _from_first_cut(
    case: Operation, timed: list[Intervention], performed: list[Intervention]
) -> Operation:
    """The weightiest procedure of a sitting may have begun hours after the first."""
    lead = case.records[0]
    parts = [r for r in timed if r in case.records or (_same_sitting(lead, r) and not _minor(r))]
    start = min([case.start, *(part.start for part in parts)])
    return replace(case, start=start, previous=_previous(case.records, start, performed))


def _same_sitting(one: Intervention, other: Intervention) -> bool:
    return abs(one.start - other.start) < SAME_SITTING


def _case_of(
    lead: Intervention,
    others: list[Intervention],
    performed: list[Intervention],
    signing: bool,
    begun: bool,
) -> Operation:
    case = [lead, *sorted((r for r in others if r is not lead and _same_case(lead, r)), key=_order)]
    start = next((r.start for r in case if r.start > ALWAYS), NEVER)
    return Operation(tuple(case), signing, start, begun, _previous(case, start, performed))


def _previous(case: Sequence[Intervention], start: float, performed: list[Intervention]) -> float:
    sources = {record.source for record in case}
    earlier = [
        r.start for r in performed if r.source not in sources and not _minor(r) and r.start < start
    ]
    return max(earlier, default=ALWAYS)


def _has_begun(record: Intervention, visible: float) -> bool:
    if record.start == ALWAYS:
        return record.state == "under way"
    return record.state != "planned" and record.start <= visible


def _is_planned(record: Intervention, at: float, visible: float) -> bool:
    if record.start == ALWAYS:
        return record.state == "planned" and not ALWAYS < record.recorded < at - UNDATED
    # An order whose day has just passed is still the operation: delayed, or done and not charted.
    last_day = record.start if record.end == NEVER else record.end
    due = at - AFTERWARDS <= last_day and record.start <= at + AHEAD
    return due and not _has_begun(record, visible)


def _rank(record: Intervention, begun: bool) -> tuple[object, ...]:
    """Begun, then next, then undated; but yesterday's endoscopy must not hide a colectomy."""
    dated = record.start > ALWAYS
    if begun:
        within = (_weight(record), record.is_procedure, record.start)
        return not _minor(record), 2, within, record.source
    soonest = -(record.start // DAY) if dated else 0
    return (
        not _minor(record),
        int(dated),
        (soonest, _weight(record), record.recorded),
        record.source,
    )


def _closes(done: Intervention, plan: Intervention) -> bool:
    return _same_case(done, plan) or (
        # Performed earlier than booked.
        done.service.kind == plan.service.kind
        and ALWAYS < plan.recorded <= done.start
        and plan.start <= done.start
    )


def _same_case(one: Intervention, other: Intervention) -> bool:
    if one.links & other.links:
        return True
    kinds = one.service.kind, other.service.kind
    if one.start > ALWAYS and other.start > ALWAYS:
        apart = abs(one.start - other.start)
        # A record that only says "surgery" joins the operation of its day.
        return (
            apart < DAY
            if None in kinds
            else kinds[0] == kinds[1] and apart < SAME_CASE and not _redo(one, other)
        )
    dated, undated = (one, other) if one.start > ALWAYS else (other, one)
    if dated.state == "planned":
        # A booking that only says "surgery" is for the operation that was ordered.
        booked = dated.start > ALWAYS and dated.service.kind is None and not _minor(undated)
        return booked or kinds[0] == kinds[1]
    return kinds[0] == kinds[1] and ALWAYS < undated.recorded <= dated.start + _slack(dated)


def _redo(one: Intervention, other: Intervention) -> bool:
    """A plan written after an operation, for a later day, is a second operation."""
    first, second = sorted((one, other), key=lambda record: record.start)
    later = second.recorded > first.start and second.start - first.start > DAY
    return first.state != "planned" and later


def _slack(record: Intervention) -> float:
    """A procedure dated by its day alone starts at midnight, before that day's order."""
    return DAY if record.end == NEVER and record.state == "done" else 0


def _order(record: Intervention) -> tuple[bool, float, str]:
    return not record.is_procedure, -record.recorded, record.source


def _minor(record: Intervention) -> bool:
    return record.service.kind is not None and record.service.kind.minor


def _weight(record: Intervention) -> tuple[bool, int, bool]:
    """An operation of unknown kind weighs more than a minor one, and less than any other."""
    return record.service.kind.weight if record.service.kind else (True, -1, False)
