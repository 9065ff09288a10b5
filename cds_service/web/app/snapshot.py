"""The chart as a session read it, so that an answer needs no request to the EHR."""

import math
import time
from collections.abc import Iterator
from datetime import date
from itertools import chain
from urllib.parse import quote

import msgspec

from cds_service.advice.text import sentence
from cds_service.answered import assess_answered, copies_in, kind_of
from cds_service.assess import Assessment, Assessor
from cds_service.chart.records import Records, Seen, by_key
from cds_service.features.registry import FEATURES
from cds_service.fhir.datatypes import Concept
from cds_service.fhir.dates import Calendar
from cds_service.fhir.decode import NotFhir, Page, decode
from cds_service.fhir.encode import encode
from cds_service.fhir.resources import (
    Condition,
    Medication,
    Observation,
    Patient,
    Resource,
    read_concept,
)
from cds_service.sources.ehr import WrongPatient, gather
from cds_service.sources.server import Unreadable
from cds_service.sources.smart import allows
from cds_service.sources.transfer import Request
from cds_service.store.answers import Answer
from cds_service.web.app.people import Person, person_in
from cds_service.web.app.session import OPEN_AGAIN, Session, digest_of
from cds_service.web.pages import Problem


class Snapshot(msgspec.Struct):
    read_at: float
    person: Person
    born: str
    # Bundles.
    chart: bytes
    drafts: bytes
    gaps: dict[str, str]
    # The operation's kind and manner, and a reference to its leading record.
    operation: str
    manner: str
    focus: str
    # The name and date of each record that an input rests on.
    sources: dict[str, tuple[str, str]]
    # Each input as the chart alone has it.
    charted: dict[str, Seen]
    # By input, a digest of what an answer to it would be given against.
    basis: dict[str, str]

    def records(self) -> Records:
        page = decode(self.chart)
        signing = decode(self.drafts) if self.drafts else Page()
        records = Records(page.of(Patient)[0], page.resources, gaps=self.gaps, signing=signing)
        records.medications |= by_key(page.of(Medication))
        return records


_snapshot = msgspec.msgpack.Decoder(Snapshot).decode


def snapshot_of(session: Session) -> Snapshot | None:
    return _snapshot(session.chart) if session.chart else None


def take_snapshot(session: Session, history: list[Answer]) -> Snapshot:
    """Reads the chart and keeps it. If that fails, the session keeps the one that it had."""
    assessor, read_at = session.service.assessor, time.time()
    person, records = _read(session)
    # With every answer replaced, their copies are set aside and nothing is added.
    alone = assess_answered(assessor, records, [a._replace(replaces=a.id) for a in history])
    operation = alone.moment.operation
    resources = list(_needed(assessor, records, alone, history))
    kind, manner = kind_of(operation), operation.manner if operation else ""
    charted = {name: Seen(it.value, frozenset(it.evidence)) for name, it in alone.features.items()}
    snapshot = Snapshot(
        read_at,
        person,
        _born(records.patient.birth_date or ""),
        encode(resources),
        (session.access.drafts or "").encode(),
        alone.moment.chart.gaps,
        kind,
        manner,
        operation.records[0].source if operation else "",
        _sources(alone, [*resources, *chain(*records.signing.resources.values())], assessor),
        charted,
        {name: _basis(name, seen, kind, manner) for name, seen in charted.items()},
    )
    session.row.set_chart(msgspec.msgpack.encode(snapshot))
    return snapshot


def _basis(name: str, seen: Seen, kind: str, manner: str) -> str:
    """An operation stays the same while its records change from draft to order to booking."""
    about = [kind, manner] if FEATURES[name].per_operation else sorted(seen.evidence)
    return digest_of(seen.value, about)[:8]


def _read(session: Session) -> tuple[Person, Records]:
    access, server, queries = session.access, session.server(), session.service.assessor.queries
    patient = access.key.patient
    try:
        body = server.send(f"Patient/{quote(patient, safe='')}", Request()).body
        if not (page := decode(body)).of(Patient):
            raise NotFhir
        signing = decode(access.drafts.encode()) if access.drafts else Page()
        records = gather(patient, queries, {"patient": page}, signing, server)
    except (NotFhir, WrongPatient):
        raise _unread("its reply is not this patient's record", "Try again.") from None
    except Unreadable as error:
        raise _unread(str(error), OPEN_AGAIN if error.status == 401 else "Try again.") from None
    # A server answers such a search without a word about what it left out.
    for kind in (query.type for query in queries):
        if allows(access.scope, kind, "s") and not allows(access.scope, kind, "s", filtered=False):
            records.gaps.setdefault(kind, "the EHR grants the app only some of them")
    return person_in(body), records


def _born(text: str) -> str:
    """A year or a month alone stays as it is written."""
    try:
        return _written(date.fromisoformat(text))
    except ValueError:
        return text[:10]


def _unread(cause: str, advice: str) -> Problem:
    return Problem(502, "The chart could not be read from the EHR", f"The cause: {cause}. {advice}")


def _needed(
    assessor: Assessor, records: Records, alone: Assessment, history: list[Answer]
) -> Iterator[Resource]:
    """Most of a chart is Observations that no input reads."""
    observations = records.of(Observation)
    read = {r.source for readings in alone.moment.chart.readings.values() for r in readings}
    read |= {copy.source for _, copy in copies_in(assessor, observations, history)}
    yield records.patient
    yield from (observation for observation in observations if observation.source in read)
    yield from {id(drug): drug for drug in records.medications.values()}.values()
    for kind, resources in records.resources.items():
        if kind not in (Patient, Observation, Medication):
            yield from resources


def _sources(
    alone: Assessment, resources: list[Resource], assessor: Assessor
) -> dict[str, tuple[str, str]]:
    chart = alone.moment.chart
    inputs = *alone.features.values(), *(alone.moment[name] for name in alone.features)
    wanted = {source for given in inputs for source in given.evidence}
    names = {r.source: code.name for r in resources if r.source in wanted and (code := _code(r))}
    measures, calendar = assessor.terms.observations.measures, assessor.calendar
    found = {f"Patient/{chart.patient}": ("Date of birth", "")}

    def add(source: str, name: str, *times: float) -> None:
        if source in wanted:
            when = next(filter(math.isfinite, times), None)
            found[source] = sentence(name[:100]), "" if when is None else day_of(calendar, when)

    for diagnosis in chain(*chart.diagnoses.values()):
        name = names.get(diagnosis.source) or diagnosis.concept.replace("_", " ")
        add(diagnosis.source, name, diagnosis.dated, diagnosis.recorded)
    for reading in chain(*chart.readings.values()):
        measure = measures.get(reading.concept)
        if measure and reading.value is not None and measure.scale != "yes_no":
            name = f"{measure.name} {reading.value:.3g} {measure.unit}".strip()
        else:
            name = names.get(reading.source) or (measure.name if measure else "")
        if measure:
            add(reading.source, name, reading.time)
    for drug in [*chart.drugs, *chart.signed_drugs]:
        add(drug.source, drug.product.identity or drug.name, drug.start, drug.recorded)
    for order in [*chart.interventions, *chart.signed_services]:
        name = order.name or (order.service.kind.name if order.service.kind else "order")
        add(order.source, name, order.start, order.recorded)
    return found


def _code(resource: Resource) -> Concept | None:
    if isinstance(resource, Observation):
        return read_concept(resource.code_json)
    return resource.code if isinstance(resource, Condition) else None


def day_of(calendar: Calendar, instant: float) -> str:
    return _written(calendar.day(instant))


def _written(day: date) -> str:
    return f"{day.day} {day:%b %Y}"
