"""Answers a hook call: reads the chart, assesses it, quiets what was overridden, and audits."""

import logging
from itertools import chain
from pathlib import Path

import msgspec

from cds_service.advice.cards import Card
from cds_service.advice.daily import bands_reached
from cds_service.advice.interview import Interview
from cds_service.advice.quieting import is_quiet, points_of
from cds_service.answered import ANSWERS, assess_answered
from cds_service.assess import Assessment, Assessor
from cds_service.chart.reader import SIGNING
from cds_service.chart.records import Records
from cds_service.config import Config
from cds_service.errors import BadInput
from cds_service.fhir.encode import encode
from cds_service.hooks import logs
from cds_service.hooks.auth import Authenticator, Caller
from cds_service.hooks.daily import DailyResults
from cds_service.hooks.keeper import Keeper
from cds_service.hooks.links import Links
from cds_service.hooks.metrics import Metrics
from cds_service.hooks.replay import ReplayGuard, TokenMemory
from cds_service.hooks.request import Call
from cds_service.hooks.slots import Slots
from cds_service.sources.addresses import is_same
from cds_service.sources.ehr import gather
from cds_service.sources.server import Server
from cds_service.store.audit import new_id, part_id
from cds_service.store.database import Database
from cds_service.store.schema import PatientKey
from cds_service.versions import versions_of

log = logging.getLogger(__name__)

# In each worker. Further calls are answered from their prefetch alone.
WAITING_PER_SERVER = 64

# By topic.
Points = dict[str, list[str]]

_encode = msgspec.json.encode


class Service:
    """All that one worker holds."""

    def __init__(self, config: Config, token_file: Path | None = None) -> None:
        if config.clients and not config.public_url:
            raise BadInput("public_url must be set: each token's audience is checked against it")
        self.config = config
        self.assessor = Assessor(config)
        self.assessor.require_fit()
        self.assessor.terms.load_all()
        self.metrics = Metrics([client.name for client in config.clients])
        self.keeper = Keeper(Database(config.store), self.metrics)
        replay = ReplayGuard(TokenMemory(token_file), self.keeper)
        self.authenticator = Authenticator(config.clients, replay)
        apps = [client.app for client in config.clients if client.app]
        # Read here, so that a missing secret or a bad table stops the start.
        for pages in [*apps, *(client.worklist for client in config.clients if client.worklist)]:
            pages.secret()
        self.interview = Interview(self.assessor.terms) if apps else None
        self._links = Links(config)
        versions = versions_of(self.assessor)
        self._versions = _encode(versions).decode()
        self.daily = DailyResults(self.assessor, versions, self.keeper, self.metrics)
        self._waiting = {
            (client.name, base): Slots(WAITING_PER_SERVER)
            for client in config.clients
            for base in client.fhir_servers
        }

    def answer(self, caller: Caller, call: Call, began: float) -> bytes:
        """The cards, in JSON. `began` is on the monotonic clock."""
        if not call.by_clinician:
            return b"[]"
        base = _listed_server(caller, call)
        key = PatientKey(caller.name, (base or call.fhir_server or "").rstrip("/"), call.patient_id)
        records = self._gather(caller, call, base, began + self.config.deadline_seconds)
        app_key = _app_key(caller, call, base)
        answers = self.keeper.answers(app_key) if app_key else []
        if answers is None:
            records.gaps[ANSWERS] = "this service's store is not available"
        elif caller.client.app and not app_key:
            records.gaps[ANSWERS] = "the call's FHIR server or tenant is not set up for the app"
        signing = call.hook == "order-sign"
        assessment = assess_answered(self.assessor, records, answers or (), signing)
        for part in assessment.moment.chart.gaps:
            self.metrics.unread.labels(part).inc()
        daily = self.daily.model and not signing and self._add_daily(caller, key, assessment)
        points = points_of(assessment.cards, assessment.situation)
        if daily:
            points[daily[0].topic] += bands_reached(daily[0])
        shown = self._not_quieted(assessment.cards, points, key, call.user_id)
        audit_id = new_id()
        for number, card in enumerate(shown, 1):
            card.uuid = part_id(audit_id, number)
            card.links = self._links.of(card, app_key.client if app_key else None, bool(answers))
            for place, suggestion in enumerate(card.suggestions, 1):
                suggestion.uuid = part_id(audit_id, number, place)
            if app_key and signing and card.topic == "deliriumRisk":
                orders = chain.from_iterable(call.draft_orders.resources.values())
                drafts = encode(orders, whole=SIGNING not in records.gaps)
                self.keeper.add_drafts(app_key, call.user_id, audit_id, drafts)
        findings = assessment.findings() | {"census": daily[1]} if daily else assessment.findings()
        return self._audited(audit_id, assessment, findings, shown, points, key, call)

    def _add_daily(
        self, caller: Caller, key: PatientKey, assessment: Assessment
    ) -> tuple[Card, str] | None:
        if found := self.daily.card(caller.client, key, assessment.situation):
            # The card that only says what could not be read gives way to one that says so too.
            others = [card for card in assessment.cards if card.topic != "deliriumUnassessed"]
            assessment.cards[:] = [*others, found[0]]
        return found

    def _gather(self, caller: Caller, call: Call, base: str | None, deadline: float) -> Records:
        given = call.patient_id, self.assessor.queries, call.prefetch, call.draft_orders
        if base is None:
            return gather(*given, None)
        name = caller.client.name
        with self._waiting[name, base] as free:
            server = Server(
                base.rstrip("/"),
                deadline,
                call.token,
                observe=lambda outcome: self.metrics.fhir.labels(name, outcome).inc(),
                why_not="" if free else "too many calls are waiting for the server",
            )
            return gather(*given, server)

    def _not_quieted(
        self, cards: list[Card], points: Points, key: PatientKey, user: str
    ) -> list[Card]:
        # With no user named, one clinician's override would silence the card for all.
        overridden = self.keeper.overridden(key, user) if user and cards else set()
        shown = []
        for card in cards:
            quiet = is_quiet(points[card.topic], overridden)
            self.metrics.cards(card.topic, "quieted" if quiet else "shown").inc()
            if not quiet:
                shown.append(card)
        return shown

    def _audited(
        self,
        audit_id: str,
        assessment: Assessment,
        findings: dict[str, object],
        shown: list[Card],
        points: Points,
        key: PatientKey,
        call: Call,
    ) -> bytes:
        cards = _encode(shown)
        by_uuid = {card.uuid: (card.topic, points[card.topic]) for card in shown}
        self.keeper.add_assessment(
            {
                "id": audit_id,
                "at": assessment.moment.at,
                **key._asdict(),
                "user_id": call.user_id,
                "service": call.hook,
                "hook_instance": call.hook_instance,
                "request_id": logs.request_id.get(),
                "shown": " ".join([card.topic for card in shown]),
                "quieted": " ".join([card.topic for card in assessment.cards if not card.uuid]),
                "versions": self._versions,
                "points": _encode(by_uuid).decode(),
                "findings": _encode(findings).decode(),
                "cards": cards.decode(),
            }
        )
        return cards


def _app_key(caller: Caller, call: Call, base: str | None) -> PatientKey | None:
    """Under which key a launch would find this patient; None where the app cannot be used."""
    client = caller.client
    if client.app is None:
        return None
    if caller.name != client.name:
        log.warning("the tokens of %s name a tenant; set `tenant` to use the app", client.name)
        return None
    if not call.fhir_server and len(client.fhir_servers) == 1:
        base = client.fhir_servers[0]
    return PatientKey(client.name, base.rstrip("/"), call.patient_id) if base else None


def _listed_server(caller: Caller, call: Call) -> str | None:
    if not call.fhir_server:
        return None
    for base in caller.client.fhir_servers:
        if call.fhir_server == base or is_same(call.fhir_server, base):
            return base
    log.warning(
        "fhirServer is not among the fhir_servers of %s, so it is not called", caller.client.name
    )
    return None
