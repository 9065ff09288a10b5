"""What an export lacks, by our own account or by its error files."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from cds_service.fhir.decode import decode_lines
from cds_service.fhir.resources import CHART_TYPES
from cds_service.sources.files import CutOff, blocks
from cds_service.sources.search import issues, withholds

_NAMES = "|".join([*(kind.__name__ for kind in CHART_TYPES), "Location", "Medication"])
# "Encounter/1" says where something failed, and not what.
_TYPE = re.compile(rf"(?<![\w-])({_NAMES})s?\b(?!/)")
_PATIENT = re.compile(r"\bPatient/([A-Za-z0-9_\-]+(?:\.[A-Za-z0-9_\-]+)*)")
# Any other error may have stopped the export at the patient whom it names.
_PERSONAL = {"forbidden", "security", "suppressed", "not-found", "deleted", "business-rule"}


class Lost(NamedTuple):
    name: str
    # Empty if it could be of any type; None if no record is lost.
    type: str | None
    why: str
    entries: int = 1
    # The id of the only patient whom it concerns.
    patient: str = ""


def reported_in(path: Path, name: str, among_records: bool = False) -> list[Lost]:
    """The server's words may hold patient data, so they are searched and not repeated."""
    found: Counter[tuple[str, str]] = Counter()
    try:
        for block in blocks(path):
            for line in block.splitlines():
                if not among_records or b'"OperationOutcome"' in line:
                    found.update(_concerned(line))
    except CutOff:
        found["", ""] += 1
    return [
        Lost(name, kind, f"the server reports an error{kind and f' with {kind}'}", count, patient)
        for (kind, patient), count in found.items()
    ]


def _concerned(line: bytes) -> Iterator[tuple[str, str]]:
    """The types and patients that an error names. If it names none, or is a crash, all."""
    if not line.strip():
        return
    found = issues(decode_lines([line]))
    errors = list(filter(withholds, found))
    if errors or not found:
        text = line.decode(errors="replace").replace("\\/", "/") if errors else ""
        stopped = any(e.severity == "fatal" or e.code == "exception" for e in errors)
        personal = not stopped and all(error.code in _PERSONAL for error in errors)
        names = [] if stopped else sorted(set(_TYPE.findall(text)))
        patients = sorted(set(_PATIENT.findall(text))) if personal else []
        yield from product(names or [""], patients or [""])
