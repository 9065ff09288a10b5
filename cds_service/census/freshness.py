"""How old an export's files are."""

import re
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cds_service.errors import BadInput
from cds_service.fhir.dates import ALWAYS, HOUR, NEVER
from cds_service.sources.files import CutOff, blocks, find_files
from cds_service.sources.manifests import manifest_in

# Files that are this much older than the census's instant are an earlier day's.
STALE = 20 * HOUR

_TYPES = b"Patient", b"Encounter", b"Observation"
_TYPE = re.compile(rb'"resourceType"\s*:\s*"(%b)"' % b"|".join(_TYPES))
_BLOCKS_READ = 8
# Files that were written this close together are of one export.
_TOGETHER = HOUR


class Age(NamedTuple):
    written: float
    # The manifest or folder that makes it so old, if it is not the files as a whole.
    by: Path | None = None


def age_of(paths: Sequence[Path]) -> Age:
    """By the oldest sign. A copy has new times, and a failed download only a new manifest."""
    dated = {path: sorted((f.stat().st_mtime, f) for f in find_files([path])) for path in paths}
    files = sorted(file for some in dated.values() for file in some)
    if not files:
        return Age(NEVER)
    ages = [Age(made, file) for _, file in files if (made := _made(file)) is not None]
    ages.append(Age(_written(files)))
    # One hospital's new export must not hide another's old one.
    for path, some in dated.items():
        if len(paths) > 1 and path.is_dir():
            stays = (at for at, file in reversed(some) if b"Encounter" in _types_in(file))
            ages.append(Age(next(stays, NEVER), path))
    return min(ages, key=lambda age: age.written)


def _made(file: Path) -> float | None:
    if (manifest := manifest_in(file)) is None:
        return None
    if manifest.made == ALWAYS:
        raise BadInput(f"{file}: its transactionTime is not an instant, so its age is unknown")
    return manifest.made


def _written(files: list[tuple[float, Path]]) -> float:
    """Each type that matters is as new as its newest file, and the whole as its oldest type."""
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
