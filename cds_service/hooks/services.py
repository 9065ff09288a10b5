"""The two services: what discovery says of them, and how they answer."""

import logging
import time
import uuid
from typing import Any

from cds_service.advice.cards import Card
from cds_service.assess import Assessor
from cds_service.config import Client
from cds_service.hooks.request import Call
from cds_service.sources.addresses import is_same
from cds_service.sources.ehr import gather
from cds_service.sources.server import Server

log = logging.getLogger(__name__)

HOOKS = {"delirium-patient-view": "patient-view", "delirium-order-sign": "order-sign"}
_ABOUT = {
    "patient-view": (
        "Delirium risk on opening a chart",
        "Shows possible delirium, or the risk around an operation, with a prevention bundle.",
    ),
    "order-sign": (
        "Delirium risk on signing an order",
        "Shows the risk and a prevention bundle for an operation, and warns of drugs that can "
        "cause delirium or worsen parkinsonism.",
    ),
}


def discovery(assessor: Assessor) -> dict[str, Any]:
    token = "{{context.patientId}}"
    prefetch = {"patient": f"Patient/{token}"} | {q.key: q.paged(token) for q in assessor.queries}
    return {
        "services": [
            {
                "id": name,
                "hook": hook,
                "title": _ABOUT[hook][0],
                "description": _ABOUT[hook][1],
                "prefetch": prefetch,
            }
            for name, hook in HOOKS.items()
        ]
    }


def answer(assessor: Assessor, client: Client, hook: str, call: Call) -> list[Card]:
    if not call.by_clinician:
        return []
    server = _server(client, call, assessor.config.deadline_seconds)
    records = gather(call.patient_id, assessor.queries, call.prefetch, call.draft_orders, server)
    cards = assessor.assess(records, signing=hook == "order-sign").cards
    for card in cards:
        card.uuid = str(uuid.uuid4())
        for suggestion in card.suggestions:
            suggestion.uuid = str(uuid.uuid4())
    return cards


def _server(client: Client, call: Call, seconds: float) -> Server | None:
    if not call.fhir_server:
        return None
    for base in client.fhir_servers:
        if is_same(call.fhir_server, base):
            return Server(base.rstrip("/"), time.monotonic() + seconds, call.token)
    log.warning(
        "fhirServer is not among the fhir_servers of %s, so it is not called", client.issuer
    )
    return None
