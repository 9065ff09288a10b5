"""What a file's name says of the types that it should hold."""

import re
from difflib import get_close_matches
from functools import lru_cache
from pathlib import PurePath

from cds_service.fhir.resources import CHART_TYPES

NAMES = [*(kind.__name__ for kind in CHART_TYPES), "Patient", "Location", "Medication"]
_BY_LOWER = {name.lower(): name for name in NAMES}
_ANY = "|".join(NAMES)
# At the start of a word, or in CamelCase.
_NAMED = re.compile(rf"((?<![A-Za-z])(?i:{_ANY})|{_ANY})(?!(?i:dispense|knowledge|response))")
_NOT_NAME = re.compile(r"\.(?:nd)?json.*|[^a-z]")


def types_named(path: str) -> list[str]:
    """As in "night-Observation-a1.ndjson"."""
    return sorted({_BY_LOWER[found.lower()] for found in _NAMED.findall(PurePath(path).name)})


def type_called(path: str) -> str:
    return _BY_LOWER.get(word_of(path), "")


def word_of(path: str) -> str:
    """The name's letters: "observation" for "Observation.002.ndjson"."""
    return _NOT_NAME.sub("", PurePath(path).name.lower())


@lru_cache(256)
def misspelt(name: str) -> str:
    """The type that was meant. Of FHIR's other types, only one is this like any of ours."""
    if name in (*NAMES, "DeviceRequest"):
        return ""
    close = get_close_matches(name.strip().lower(), _BY_LOWER, 1, 0.85)
    return _BY_LOWER[close[0]] if close else ""
