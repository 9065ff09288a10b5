"""What clinicians did with the cards."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import bindparam, select

from cds_service.store.audit import assessment_of
from cds_service.store.database import Database
from cds_service.store.schema import PatientKey, assessments, feedback

_CARDS = select(*assessments.c["server", "patient", "user_id", "points"]).where(
    assessments.c.id == bindparam("id"), assessments.c.client == bindparam("client")
)
_DECISIONS = (
    select(*feedback.c["card", "outcome", "points"])
    .where(
        *(feedback.c[name] == bindparam(name) for name in (*PatientKey._fields, "user_id")),
        feedback.c.decided > bindparam("since"),
    )
    .order_by("decided", "at")
)
_cards = msgspec.json.Decoder(dict[str, tuple[str, msgspec.Raw]]).decode


class Decision(NamedTuple):
    card: str
    outcome: str
    reason: str
    decided: float
    # As the EHR sent it, in JSON.
    item: str


def keep(database: Database, client: str, decisions: Sequence[Decision], now: float) -> None:
    """One on a card that this client was not given is kept too, with no topic and no patient."""
    rows = []
    for decision in decisions:
        found = database.read(_CARDS, id=assessment_of(decision.card), client=client)
        server, patient, user, cards = found[0] if found else ("", "", "", "{}")
        topic, points = _cards(cards).get(decision.card, ("", b"[]"))
        rows.append(
            decision._asdict()
            | PatientKey(client, server, patient)._asdict()
            | {
                "id": hashlib.sha256(f"{client}\n{decision.item}".encode()).hexdigest()[:32],
                "at": now,
                # A clock that runs ahead must not lengthen the quiet.
                "decided": min(decision.decided, now),
                "user_id": user,
                "topic": topic,
                "points": bytes(points).decode(),
            }
        )
    database.add_durably(feedback, rows)


def overridden(database: Database, key: PatientKey, user: str, since: float) -> set[str]:
    """The points of this patient's cards on which the user's last word was an override."""
    rows = database.read(_DECISIONS, **key._asdict(), user_id=user, since=since)
    last = {card: points if outcome == "overridden" else "[]" for card, outcome, points in rows}
    return {point for points in last.values() for point in msgspec.json.decode(points)}
