"""Inputs that describe the operation."""

from msgspec.structs import replace

from cds_service.chart.facts import Intervention
from cds_service.chart.readings import EMERGENCY
from cds_service.features.inputs import Input, known, unknown
from cds_service.features.moment import Moment
from cds_service.features.operation import UNDATED
from cds_service.features.registry import OPERATIONS, feature
from cds_service.fhir.dates import ALWAYS, DAY, NEVER

UNKNOWN_KIND = "the kind of operation was not recognised"


def no_operation(moment: Moment) -> Input:
    return unknown(moment.unread(*OPERATIONS) or "no operation is planned or recent")


def _marked(moment: Moment, mark: str) -> list[Intervention]:
    chart, visible = moment.chart, moment.visible
    records = [r for r in chart.interventions if r.recorded <= visible and not r.proposed]
    return [r for r in [*records, *chart.signed_services] if mark in r.service.marks]


@feature(*OPERATIONS, live=True, per_operation=True)
def surgery_minutes(moment: Moment) -> Input:
    if not (operation := moment.operation):
        return no_operation(moment)
    timed = [(record, record.minutes) for record in operation.records if record.minutes]
    for record, minutes in timed:
        if record.is_procedure and record.state == "done" and record.end <= moment.visible:
            return replace(known(minutes, [record], "as performed"), as_of=record.end)
    for record, minutes in timed:
        if not record.is_procedure or record.state == "planned":
            return known(minutes, [record], "as booked")
    for record in operation.records:
        if average := record.service.average_minutes:
            return Input(average, (record.source,), note="this site's average for the operation")
    return unknown("no duration is booked")


@feature(*OPERATIONS, live=True, per_operation=True)
def bypass(moment: Moment) -> Input:
    if not (operation := moment.operation):
        return no_operation(moment)
    pump = [
        record
        for record in _marked(moment, "on_pump")
        if record in operation.records
        or (record in moment.chart.signed_services and operation.signing)
        or (operation.start < NEVER and abs(record.start - operation.start) < DAY)
    ]
    if pump:
        return known(True, pump)
    if operation.kind is None:
        return unknown(UNKNOWN_KIND, operation.records)
    used = "no" if "off_pump" in operation.marks else operation.kind.bypass
    note = "assumed from the kind of operation" if used == "assumed" else ""
    # Any answer knows more than the kind of operation does.
    return replace(known(used != "no", operation.records, note), as_of=ALWAYS)


@feature(*OPERATIONS, live=True, per_operation=True)
def isolation(moment: Moment) -> Input:
    def in_force(record: Intervention) -> bool:
        if record.end < NEVER:
            return record.end >= moment.at and not (record.state == "done" and not moment.is_past)
        return record.state != "done" and not ALWAYS < record.recorded < moment.at - UNDATED

    if ordered := [record for record in _marked(moment, "isolation") if in_force(record)]:
        return known(True, ordered)
    return unknown("no isolation is ordered, which does not rule it out")


@feature(*OPERATIONS, per_operation=True)
def surgical_risk(moment: Moment) -> Input:
    """The class of the European Society of Cardiology, 1 to 3."""
    if not (operation := moment.operation):
        return no_operation(moment)
    if operation.kind is None or operation.kind.esc_class is None:
        return unknown("this operation has no ESC class" if operation.kind else UNKNOWN_KIND)
    return replace(known(operation.kind.esc_class, operation.records), as_of=ALWAYS)


@feature(*OPERATIONS, per_operation=True)
def open_cavity(moment: Moment) -> Input:
    """Laparotomy or thoracotomy."""
    if not (operation := moment.operation):
        return no_operation(moment)
    if operation.kind is None:
        return unknown(UNKNOWN_KIND, operation.records)
    # "Laparoscopic, converted to open" is open.
    approach = "yes" if "open" in operation.marks else "no" if "keyhole" in operation.marks else ""
    opened = "no" if operation.kind.open_cavity == "no" else approach or operation.kind.open_cavity
    if not opened:
        return unknown("the order does not say whether it is open or keyhole", operation.records)
    return replace(known(opened == "yes", operation.records), as_of=ALWAYS)


def is_emergency(moment: Moment) -> bool:
    """By the order's priority or wording, or by an E after a fresh ASA class."""
    if not (operation := moment.operation):
        return False
    since = moment.at - min(moment.at, operation.start) + 2 * DAY
    marked = moment.readings(EMERGENCY, within=since)
    return operation.urgent or any(reading.time > operation.previous for reading in marked)
