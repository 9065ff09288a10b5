"""ServiceRequests, Appointments and Procedures to interventions."""

from cds_service.chart.facts import Intervention, Progress
from cds_service.fhir.datatypes import Concept, Period, Quantity, Timing, each
from cds_service.fhir.dates import ALWAYS, HOUR, MINUTE, Calendar, has_time, seconds_of
from cds_service.fhir.resources import Appointment, Procedure, ServiceRequest
from cds_service.terminology.operations import Operations, Service

# A longer period is a scheduling window, not an operating time.
LONGEST_OPERATION = 16 * HOUR

_VOID = {"entered-in-error", "cancelled", "revoked", "not-done", "noshow"}
_PROCEDURE_STATES: dict[str | None, Progress] = {
    "preparation": "planned",
    "on-hold": "planned",
    "in-progress": "under way",
}

Planned = ServiceRequest | Appointment | Procedure


def service_of(record: Planned, table: Operations) -> Service | None:
    """None for a void record, and for one of no interest to us."""
    if record.status in _VOID or getattr(record, "do_not_perform", False):
        return None
    if not isinstance(record, Appointment):
        return table.read(each(record.code), each(record.category))
    return table.read(_names(record), each(record.service_category) + each(record.appointment_type))


def intervention_of(record: Planned, service: Service, calendar: Calendar) -> Intervention:
    state: Progress = "done" if record.status in ("completed", "fulfilled") else "planned"
    seconds = None
    if isinstance(record, Procedure):
        state = _PROCEDURE_STATES.get(record.status, "done")
        period = record.performed_period or Period(record.performed_date_time)
        written = None if state == "planned" else period.start or period.end
    elif isinstance(record, ServiceRequest):
        timing = record.occurrence_timing or Timing()
        period = record.occurrence_period or Period(
            record.occurrence_date_time or min(timing.event, default=None)
        )
        written = record.authored_on
        if repeat := timing.repeat:
            period = period if period.start else repeat.bounds_period or period
            seconds = seconds_of(Quantity(repeat.duration, code=repeat.duration_unit))
    else:
        period, written = Period(record.start, record.end), record.created
        seconds = record.minutes_duration and record.minutes_duration * MINUTE
    start, end = calendar.start(period.start or period.end), calendar.end(period.end)
    if not seconds and has_time(period.start) and has_time(period.end):
        seconds = end - start
    return Intervention(
        source=record.source,
        recorded=calendar.start(written, ALWAYS),
        by_name=service.by_name,
        service=service,
        name=next((concept.name for concept in _names(record) if concept.name), ""),
        state=state,
        start=start,
        end=end,
        minutes=seconds / MINUTE if seconds and MINUTE <= seconds <= LONGEST_OPERATION else None,
        urgent=getattr(record, "priority", None) in ("urgent", "asap", "stat"),
        is_procedure=isinstance(record, Procedure),
        links=frozenset(record.keys | {order.key for order in record.based_on} - {""}),
    )


def _names(record: Planned) -> tuple[Concept, ...]:
    if not isinstance(record, Appointment):
        return each(record.code)
    described = (Concept(text=record.description),) if record.description else ()
    return described + each(record.service_type)
