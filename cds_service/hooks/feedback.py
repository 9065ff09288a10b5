"""What became of a card: https://cds-hooks.hl7.org/2.0/#feedback"""

from datetime import UTC
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from cds_service.fhir.dates import ALWAYS, Calendar, has_time
from cds_service.fhir.parts import allowing_cut_text
from cds_service.hooks.request import BadRequest, Name, naming_faults
from cds_service.store.decisions import Decision

MOST_ITEMS = 1000
_LONGEST_REASON = 200
# Epic may give the reason only in these.
_EPIC = [
    f"com.epic.cdshooks.feedback.overrideReason.reason{part}"
    for part in ("Display", "Title", "Category")
]


class _Coding(Struct):
    code: str | int | None = None
    display: str | None = None


class _Override(Struct):
    reason: _Coding | None = None
    extension: dict[str, Any] | None = None


class _Item(Struct, rename="camel"):
    card: Name
    outcome: Annotated[str, Meta(pattern=r"^(accepted|overridden)\Z")]
    outcome_timestamp: str
    override_reason: _Override | None = None
    # Epic's spelling.
    override_reasons: _Override | list[_Override] | None = None


class _Feedback(Struct):
    feedback: Annotated[list[_Item], Meta(max_length=MOST_ITEMS)]


def parse_feedback(body: bytes) -> list[Decision]:
    with naming_faults():
        sent = allowing_cut_text(msgspec.json.decode, body)
        items = msgspec.convert(sent, _Feedback).feedback
        texts = [msgspec.json.encode(item, order="sorted").decode() for item in sent["feedback"]]
    return [
        Decision(
            item.card.lower().removeprefix("urn:uuid:"),
            item.outcome,
            _reason(item) if item.outcome == "overridden" else "",
            _instant(item.outcome_timestamp, number),
            text,
        )
        for number, (item, text) in enumerate(zip(items, texts, strict=True))
    ]


def _instant(text: str, number: int) -> float:
    if not has_time(text) or (instant := Calendar(UTC).start(text.upper())) == ALWAYS:
        raise BadRequest(f"feedback[{number}].outcomeTimestamp must be like 2027-01-04T09:00:00Z")
    return instant


def _reason(item: _Item) -> str:
    """Never the clinician's comment: reports show this, and a comment may name the patient."""
    given = item.override_reason or item.override_reasons
    for override in given if isinstance(given, list) else filter(None, [given]):
        coding, extension = override.reason or _Coding(), override.extension or {}
        for said in (coding.code, coding.display, *map(extension.get, _EPIC)):
            if said and isinstance(said, str | int):
                return "".join(filter(str.isprintable, str(said)[:_LONGEST_REASON]))
    return ""
