"""How old an export's files are."""

import re
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from cds_service.fhir.dates import HOUR, NEVER
from cds_service.sources.files import CutOff, blocks, find_files

# Files that are this much older than the census's instant are an earlier day's.
STALE = 20 * HOUR

_TYPES = b"Patient", b"Encounter", b"Observation"
_TYPE = re.compile(rb'"resourceType"\s*:\s*"(%b)"' % b"|".join(_TYPES))
_BLOCKS_READ = 8
# Files that were written this close together are of one export.
_TOGETHER = HOUR


def written_at(paths: Sequence[Path]) -> float:
    """Each type that matters is as new as its newest file, and the whole as its oldest type."""
    files = sorted((file.stat().st_mtime, file) for file in find_files(paths))
    if not files:
        return NEVER
    if files[-1][0] - files[0][0] <= _TOGETHER:
        return files[0][0]
    newest: dict[bytes, float] = {}
    for written, file in reversed(files):
        newest = dict.fromkeys(_types_in(file), written) | newest
        if len(newest) == len(_TYPES):
            break
    # The changes since a full export, whose Encounters are still there, may hold no Patient.
    if len(newest) > 1 and (patients := newest.get(b"Patient")):
        beside = (file for written, file in files if abs(written - patients) <= _TOGETHER)
        if any(b"Encounter" in _types_in(file) for file in beside):
            del newest[b"Patient"]
    return min(newest.values(), default=files[0][0])


def _types_in(file: Path) -> set[bytes]:
    """By its beginning. Damage is counted when the file is read."""
    found: set[bytes] = set()
    with suppress(CutOff), closing(blocks(file)) as text:
        for block in islice(text, _BLOCKS_READ):
            found.update(_TYPE.findall(block))
    return found
