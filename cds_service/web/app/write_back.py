"""Copies saved answers, and the result, to the EHR. Doing it again adds nothing."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import msgspec

from cds_service.answered import copies_in, observation_of
from cds_service.chart.readings import VOID
from cds_service.fhir import written
from cds_service.fhir.dates import iso
from cds_service.fhir.decode import Page, page_of
from cds_service.fhir.parts import NOT_JSON
from cds_service.fhir.resources import NO_ID, Observation, Patient
from cds_service.fhir.written import IDENTIFIER, Json
from cds_service.sources.ehr import FHIR_ID, gather
from cds_service.sources.server import Unreadable
from cds_service.sources.smart import allows
from cds_service.sources.transfer import Request
from cds_service.store.answers import Answer, Write, add_write, standing, writes_of
from cds_service.web.app.screen import Screen
from cds_service.web.app.session import digest_of

_STRUCK = "entered-in-error"
_FHIR_JSON = {"Content-Type": "application/fhir+json"}


class WriteBack:
    def __init__(self, screen: Screen) -> None:
        self._screen, self._sheet = screen, screen.sheet
        session = screen.sheet.session
        self._access, self._assessor = session.access, session.service.assessor
        self._database, self._server = session.service.keeper.database, session.server()
        self._last = {w.topic: w for w in writes_of(self._database, self._access.key)}
        self.done = 0
        # By cause, what was not written.
        self.failures: dict[str, list[str]] = {}

    def run(self) -> None:
        sheet, copies = self._sheet, self._copies()
        references = {topic: write.reference for topic, write in self._last.items()}
        references |= {topic: copy.source for topic, copy in copies.items()}
        struck = {topic for topic, write in self._last.items() if write.digest == _STRUCK}
        struck |= {topic for topic, copy in copies.items() if copy.status in VOID}
        kept = standing(sheet.history)
        for answer in sheet.history:
            if answer.id in references.keys() - struck and answer not in kept:
                label = sheet.questions[answer.input].label
                with self._trying(f"the removal of an earlier answer on {label}"):
                    self._strike(answer, references[answer.id])
        # Other readers go by dates, and could take an outweighed answer for the last word.
        current = [*filter(sheet.is_used, sheet.current.values())]
        for answer in current:
            if answer.id not in references:
                with self._trying(sheet.questions[answer.input].label):
                    references[answer.id] = self._add(answer)
        with self._trying("the risk assessment"):
            self._assess(sorted(filter(None, (references.get(answer.id) for answer in current))))

    @contextmanager
    def _trying(self, what: str) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            self.failures.setdefault(str(error), []).append(what)

    def _copies(self) -> dict[str, Observation]:
        """A write whose reply was lost is in the EHR, though not in our record of writes."""
        patient = self._access.key.patient
        queries = [query for query in self._assessor.queries if query.kind is Observation]
        known = {"patient": page_of(Patient(id=patient))}
        records = gather(patient, queries, known, Page(), self._server)
        found = [o for o in records.of(Observation) if records.owns(o)]
        return {a.id: copy for a, copy in copies_in(self._assessor, found, self._sheet.history)}

    def _add(self, answer: Answer) -> str:
        # A draft may never reach the chart, and servers refuse a reference to nothing.
        charted = {record.source for record in self._screen.moment.chart.interventions}
        focused = answer.focus in charted and NO_ID not in answer.focus
        resource = observation_of(self._assessor, answer, self._access.key.patient, focused)
        reference = self._create(
            resource | {"performer": [{"reference": answer.user_id}]}, answer.id
        )
        self._record(answer.id, "final", reference)
        return reference

    def _strike(self, answer: Answer, reference: str) -> None:
        self._update(reference, {"status": _STRUCK})
        self._record(answer.id, _STRUCK, reference)

    def _assess(self, basis: list[str]) -> None:
        """One for each operation, kept up to date where the EHR allows that."""
        screen, verdict, access = self._screen, self._screen.verdict, self._access
        operation = screen.moment.operation
        topic = (
            f"{self._sheet.snapshot.operation} after {operation.previous:.0f}" if operation else "-"
        )
        prediction = {}
        if verdict.card and not verdict.is_delirious:
            span = None if verdict.may_be_higher else verdict.span
            why = f"{verdict.headline}." + " The risk may be higher." * verdict.may_be_higher
            prediction = written.prediction(why, verdict.band, verdict.in_100, span)
        model = screen.model
        method = f"{model.name} {model.version}" if model else "Risk factors from guidelines"
        resource = written.risk_assessment(
            access.key.patient, access.user, method, prediction, basis, screen.note
        )
        digest, last = digest_of(prediction, basis, screen.note), self._last.get(topic)
        if last and last.digest == digest:
            return
        resource["occurrenceDateTime"] = iso(time.time())
        reference = ""
        if last and last.reference and allows(access.scope, "RiskAssessment", "u"):
            try:
                self._put(last.reference, resource | {"status": "amended"}, last.id)
                reference = last.reference
            except Unreadable as error:
                # It has gone, or this server only creates.
                if error.status not in (404, 405, 410):
                    raise
        identifier = digest_of(access.key, topic, digest, last and last.id)
        self._record(topic, digest, reference or self._create(resource, identifier))

    def _create(self, resource: Json, identifier: str) -> str:
        """The reference to it; empty if the server does not say."""
        kind = resource["resourceType"]
        self._need(kind, "c")
        condition = {"If-None-Exist": urlencode({"identifier": f"{IDENTIFIER}|{identifier}"})}
        body = msgspec.json.encode(_identified(resource, identifier))
        reply = self._server.send(kind, Request("POST", _FHIR_JSON | condition, body))
        found = re.search(rf"(?:^|/){kind}/([^/]+)(/_history/[^/]*)?$", reply.location)
        key = found[1] if found else str(_object(reply.body).get("id", ""))
        return f"{kind}/{key}" if FHIR_ID.fullmatch(key) else ""

    def _update(self, reference: str, changes: Json) -> None:
        """The rest stays as the EHR has it."""
        self._need("Observation", "u")
        if not FHIR_ID.fullmatch(reference.partition("/")[2]):
            raise Unreadable("the server did not say where it keeps it")
        if not (resource := _object(self._server.send(reference, Request()).body)):
            raise Unreadable("the server's reply is not FHIR JSON")
        self._put(reference, resource | changes)

    def _put(self, reference: str, resource: Json, identifier: str = "") -> None:
        resource = _identified(resource, identifier) if identifier else resource
        body = msgspec.json.encode(resource | {"id": reference.partition("/")[2]})
        self._server.send(reference, Request("PUT", _FHIR_JSON, body))

    def _need(self, kind: str, action: str) -> None:
        if not allows(self._access.scope, kind, action):
            raise Unreadable("the EHR does not grant the app that right")

    def _record(self, topic: str, digest: str, reference: str) -> None:
        access, now = self._access, time.time()
        write = Write(digest_of(access.key, topic, now), now, access.user, topic, digest, reference)
        add_write(self._database, access.key, write)
        self.done += 1


def _identified(resource: Json, identifier: str) -> Json:
    return resource | {"identifier": [{"system": IDENTIFIER, "value": identifier}]}


def _object(body: bytes) -> Json:
    with suppress(*NOT_JSON):
        return msgspec.json.decode(body, type=Json)
    return {}
