"""An input is a value with its evidence, or unknown with a reason."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct

from cds_service.chart.facts import Fact
from cds_service.fhir.dates import ALWAYS

BY_NAME = "matched by name, not by code"


class Input(Struct, frozen=True):
    value: bool | float | None
    evidence: tuple[str, ...] = ()
    why: str = ""
    note: str = ""
    # Of an unknown count: what the readable part of the chart adds up to.
    at_least: int = 0
    # When the newest evidence was recorded; an earlier answer yields to it.
    as_of: float = ALWAYS
    # A clinician answered "cannot assess", so it is not asked again.
    declined: bool = False
    # Of a "no" that was stated: the records that say yes.
    against: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        found: dict[str, Any] = {"value": self.value}
        if self.evidence or self.value is not None:
            found["evidence"] = self.evidence
        if self.why:
            found["why"] = self.why
        if self.note:
            found["note"] = self.note
        if self.at_least:
            found["at_least"] = self.at_least
        if self.against:
            found["against"] = self.against
        return found


def known(value: bool | float, facts: Collection[Fact] = (), note: str = "") -> Input:
    if not facts:
        return Input(value, note=note)
    if any(fact.by_name for fact in facts):
        note = f"{note}; {BY_NAME}" if note else BY_NAME
    return Input(value, _sources(facts), note=note, as_of=_newest(facts))


def unknown(why: str, facts: Collection[Fact] = (), at_least: int = 0) -> Input:
    if not facts:
        return Input(None, (), why, at_least=at_least)
    return Input(None, _sources(facts), why, at_least=at_least, as_of=_newest(facts))


def _sources(facts: Collection[Fact]) -> tuple[str, ...]:
    return tuple(sorted({fact.source for fact in facts}))


def _newest(facts: Collection[Fact]) -> float:
    return max([fact.recorded for fact in facts])
