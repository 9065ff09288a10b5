"""One version of each resource, where a later export repeats those of an earlier one."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC

import msgspec

from cds_service.batch.heads import line_of, page_of_line
from cds_service.fhir.datatypes import Meta
from cds_service.fhir.dates import ALWAYS, Calendar
from cds_service.fhir.decode import Page
from cds_service.fhir.parts import NOT_JSON
from cds_service.fhir.resources import Record, Resource


class _Stamped(msgspec.Struct):
    meta: Meta = Meta()


_stamped = msgspec.json.Decoder(_Stamped).decode


def document_line(resource: Resource) -> bytes:
    """Documents reuse ids for different things, so theirs are marked: by having a fullUrl."""
    resource.full_url = resource.full_url or ""
    return line_of(resource)


def kept_line(resource: Resource, page: Page, line: bytes) -> bytes:
    """For one of the resources of a line. The line itself has their `meta`."""
    if b'"Bundle"' in line:
        return document_line(resource)
    is_alone = not page.damaged and sum(map(len, page.resources.values())) == 1
    return line if is_alone else line_of(resource)


def latest(lines: Sequence[bytes]) -> int:
    """By meta.lastUpdated if all have it, and else the last."""
    times = list(map(_updated, lines))
    return len(lines) - 1 if ALWAYS in times else max(zip(times, range(len(lines)), strict=True))[1]


def current(kind: type[Record], records: list[Record], text: bytes) -> list[Record]:
    """Of the records that were decoded from the lines. A document's lose only exact copies."""
    lines = text.split(b"\n")[:-1]
    if len(lines) != len(records):
        lines = [line for line in lines for _ in page_of_line(line).of(kind)]
    places: defaultdict[object, list[int]] = defaultdict(list)
    for place, (record, line) in enumerate(zip(records, lines, strict=True)):
        same = str(record.id) if record.full_url is None else line
        places[place if record.id in (None, "") else same].append(place)
    kept = (p[latest([lines[n] for n in p])] if p[1:] else p[0] for p in places.values())
    return [records[place] for place in sorted(kept)]


def _updated(line: bytes) -> float:
    with suppress(*NOT_JSON):
        return Calendar(UTC).start(_stamped(line).meta.last_updated)
    return ALWAYS
