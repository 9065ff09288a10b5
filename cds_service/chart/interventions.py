"""ServiceRequests, Appointments and Procedures to interventions."""

from cds_service.chart.facts import Intervention, Progress
from cds_service.fhir.datatypes import URGENT, Concept, Period, Quantity, Timing, codes_of, each
from cds_service.fhir.dates import ALWAYS, HOUR, MINUTE, Calendar, has_time, seconds_of
from cds_service.fhir.orders import is_only_proposed
from cds_service.fhir.resources import Appointment, Procedure, ServiceRequest
from cds_service.terminology.operations import Operations, Service
from cds_service.terminology.terminology import Terminology
from cds_service.terminology.words import words

# A longer period is a scheduling window, not an operating time.
LONGEST_OPERATION = 16 * HOUR
# A shorter one only marks when it happened.
SHORTEST_OPERATION = 5 * MINUTE

_VOID = {"entered-in-error", "cancelled", "revoked", "not-done", "noshow"}
_VISITS = {"followup", "checkup", "walkin"}
_JUST_SURGERY = {
    words(name) for name in ("surgery", "operation", "surgical procedure", "surgical case")
}
_PROCEDURE_STATES: dict[str | None, Progress] = {
    "preparation": "planned",
    "on-hold": "planned",
    "in-progress": "under way",
}

Planned = ServiceRequest | Appointment | Procedure


def service_of(record: Planned, table: Operations) -> Service | None:
    """None for a void record, and for one of no interest to us."""
    service = table.read(*descriptions_of(record))
    if service is None or is_void(record):
        return None
    return (
        None if isinstance(record, Appointment) and _is_visit(record, service, table) else service
    )


def is_void(record: Planned) -> bool:
    if isinstance(record, Procedure) and (record.not_done or record.not_performed):
        return True
    return record.status in _VOID or bool(getattr(record, "do_not_perform", None))


def _is_visit(appointment: Appointment, service: Service, table: Operations) -> bool:
    """A visit to "Orthopaedic surgery" names a clinic, and its 15 minutes are no operating time."""
    what, headings = descriptions_of(appointment)
    if "operation" in table.by_code(what + headings):
        return False
    if codes_of(appointment.appointment_type) & _VISITS:
        return True
    plainly = any(words(name) in _JUST_SURGERY for c in what + headings for name in c.names)
    return service.kind is None and not plainly


def intervention_of(
    record: Planned, service: Service, terms: Terminology, calendar: Calendar
) -> Intervention:
    state: Progress = "done" if record.status in ("completed", "fulfilled") else "planned"
    written, period = dates_of(record)
    seconds = None
    if isinstance(record, Procedure):
        state = _PROCEDURE_STATES.get(record.status, "done")
    elif isinstance(record, Appointment):
        seconds = record.minutes_duration and record.minutes_duration * MINUTE
    elif repeat := record.occurrence_timing and record.occurrence_timing.repeat:
        seconds = seconds_of(Quantity(repeat.duration, code=repeat.duration_unit))
    start, end = calendar.start(period.start or period.end), calendar.end(period.end)
    if not seconds and has_time(period.start) and has_time(period.end):
        seconds = end - start
    what, _ = descriptions_of(record)
    about = what + each(record.reason_code)
    findings = [f for concept in about for f in terms.diagnoses.read(concept).findings]
    return Intervention(
        source=record.source,
        recorded=calendar.start(written, ALWAYS),
        by_name=service.by_name,
        service=service,
        name=next((concept.name for concept in what if concept.name), ""),
        state=state,
        start=start,
        end=end,
        minutes=seconds / MINUTE
        if seconds and SHORTEST_OPERATION <= seconds <= LONGEST_OPERATION
        else None,
        urgent=getattr(record, "priority", None) in URGENT,
        is_procedure=isinstance(record, Procedure),
        reasons=frozenset(f.concept for f in findings if not (f.past or f.suspected)),
        links=frozenset(record.keys | {order.key for order in record.based_on} - {""}),
        proposed=isinstance(record, ServiceRequest) and is_only_proposed(record),
    )


def dates_of(record: Planned) -> tuple[str | None, Period]:
    """When it was written, and when it is or was to be done."""
    if isinstance(record, Appointment):
        return record.created, Period(record.start, record.end)
    if isinstance(record, Procedure):
        period = record.performed_period or Period(record.performed_date_time)
        planned = _PROCEDURE_STATES.get(record.status) == "planned"
        return None if planned else period.start or period.end, period
    timing = record.occurrence_timing or Timing()
    period = record.occurrence_period or Period(
        record.occurrence_date_time or min(timing.event, default=None)
    )
    if timing.repeat and not period.start:
        period = timing.repeat.bounds_period or period
    return record.authored_on, period


def descriptions_of(record: Planned) -> tuple[tuple[Concept, ...], tuple[Concept, ...]]:
    """What it is, and under which headings it is filed."""
    if not isinstance(record, Appointment):
        return each(record.code), each(record.category)
    described = (Concept(text=record.description),) if record.description else ()
    headings = each(record.service_category) + each(record.appointment_type)
    return described + each(record.service_type), headings
