"""The record of each assessment."""

import os
import time
from typing import Any

import msgspec
from sqlalchemy import Engine, select

from cds_service.fhir.dates import iso
from cds_service.store.engines import transaction
from cds_service.store.schema import assessments, feedback

_JSON = "versions", "findings", "cards"


def new_id() -> str:
    """A UUID whose last three digits are left for its cards and their suggestions.

    It begins with the time, as version 7 does, so that the store's index grows at one end.
    """
    h = f"{time.time_ns() // 10**6:012x}{os.urandom(8).hex()}"
    return f"{h[:8]}-{h[8:12]}-7{h[12:15]}-8{h[15:18]}-{h[18:27]}000"


def part_id(assessment: str, card: int, suggestion: int = 0) -> str:
    """Feedback names only the card, so its uuid must lead to the assessment."""
    return f"{assessment[:-3]}{card:x}{suggestion:02x}"


def assessment_of(part: str) -> str:
    return part_id(part.lower(), 0)


def find(engine: Engine, uuid: str | None, patient: str | None) -> list[dict[str, Any]]:
    """The assessment that a uuid belongs to, or all of a patient's, each with its feedback."""
    wanted = assessments.c.id == assessment_of(uuid) if uuid else assessments.c.patient == patient
    found = []
    with transaction(engine, writing=False) as connection:
        for row in connection.execute(select(assessments).where(wanted).order_by("at")).mappings():
            entry = {**row, "at": iso(row["at"])}
            entry |= {name: row[name].split() for name in ("shown", "quieted")}
            entry |= {name: msgspec.json.decode(row[name]) for name in _JSON}
            said = select(feedback.c.item).where(
                feedback.c.card.in_(list(msgspec.json.decode(entry.pop("points")))),
                feedback.c.client == row["client"],
            )
            items = connection.scalars(said.order_by(feedback.c.decided))
            found.append(entry | {"feedback": [msgspec.json.decode(item) for item in items]})
    return found
