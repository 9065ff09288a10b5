"""The searches that make up a chart. Prefetch templates and our own requests both use them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

from cds_service.fhir.resources import DrugRecord, Observation, Record
from cds_service.terminology.systems import Code

PAGE_SIZE = 200


@dataclass(frozen=True)
class Query:
    kind: type[Record]
    filters: str = ""

    @cached_property
    def type(self) -> str:
        return self.kind.__name__

    @cached_property
    def key(self) -> str:
        return f"{self.type[0].lower()}{self.type[1:]}s"

    def plain(self, patient: str) -> str:
        """With no more than every server accepts."""
        return f"{self.type}?patient={patient}{self.filters}"

    def paged(self, patient: str) -> str:
        return f"{self.plain(patient)}&_count={PAGE_SIZE}"

    def joined(self, other: "Query") -> "Query":
        """With the other's codes too, if it is of the same type."""
        if not (self.filters and other.kind is self.kind):
            return self
        codes = ",".join(query.filters.removeprefix("&code=") for query in (other, self))
        return Query(self.kind, f"&code={','.join(dict.fromkeys(codes.split(',')))}")

    def efficient(self, patient: str) -> str:
        """Prefetch may not use _include, but our own requests can."""
        include = f"&_include={self.type}:medication" if issubclass(self.kind, DrugRecord) else ""
        return self.paged(patient) + include


def chart_queries(kinds: Iterable[type[Record]], observation_codes: Iterable[Code]) -> list[Query]:
    """Status and date are filtered here, not by the server: vendors differ too much on them."""
    tokens = dict.fromkeys(
        f"{_escape(system)}|{_escape(code)}" for system, code in observation_codes
    )
    return [
        Query(kind, f"&code={','.join(tokens)}" if kind is Observation else "") for kind in kinds
    ]


def _escape(text: str) -> str:
    return quote("".join(f"\\{c}" if c in "\\,|$" else c for c in text), safe=":/")
