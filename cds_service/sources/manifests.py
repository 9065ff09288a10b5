"""A Bulk Data export's manifest, from the server or saved beside the files."""

import codecs
from contextlib import suppress
from datetime import UTC
from pathlib import Path
from urllib.parse import parse_qs

import msgspec

from cds_service.fhir.dates import Calendar
from cds_service.fhir.parts import NOT_JSON
from cds_service.fhir.resources import Link

_HEAD = 2**12
_LARGEST = 2**26


class Item(msgspec.Struct):
    url: str
    type: str = ""
    count: int | None = None


class Manifest(msgspec.Struct, rename="camel"):
    transaction_time: str
    request: str | None = None
    requires_access_token: bool = True
    output: list[Item] | None = None
    deleted: list[Item] | None = None
    error: list[Item] | None = None
    # Version 3's name for `error`.
    outcome: list[Item] | None = None
    link: list[Link] | None = None

    @property
    def made(self) -> float:
        """ALWAYS if it does not say."""
        return Calendar(UTC).start(self.transaction_time)

    @property
    def files(self) -> list[Item]:
        """A file that is listed twice would count each dose twice."""
        return [*{item.url: item for item in self.output or ()}.values()]

    @property
    def reports(self) -> list[Item]:
        return [*(self.error or ()), *(self.outcome or ())]

    @property
    def has_more(self) -> bool:
        return any(link.relation == "next" for link in self.link or ())

    @property
    def is_incremental(self) -> bool:
        """After a POST, `request` lacks the parameters, and only the deletions tell."""
        return bool(self.deleted) or "_since" in parse_qs((self.request or "").partition("?")[2])


def manifest_of(text: bytes) -> Manifest:
    return msgspec.json.decode(text, type=Manifest, strict=False)


def manifest_in(path: Path) -> Manifest | None:
    """None for any other file. One that is damaged is counted when it is read as FHIR."""
    with suppress(OSError, *NOT_JSON), path.open("rb") as file:
        head = file.read(_HEAD).removeprefix(codecs.BOM_UTF8)
        if b'"transactionTime"' in head or b'"output"' in head:
            return manifest_of(head + file.read(_LARGEST))
    return None
