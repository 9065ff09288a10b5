"""SMART scopes: https://hl7.org/fhir/smart-app-launch/scopes-and-launch-context.html"""

import re
from collections.abc import Collection, Iterable

CONTEXT = ("launch", "openid", "fhirUser")
# Version 2 spells out create, read, update, delete and search, in that order.
_CLINICAL = re.compile(r"patient/(\*|[A-Z][A-Za-z]+)\.(read|write|\*|(?=.)c?r?u?d?s?)")
_V1 = {"read": "rs", "write": "cud", "*": "cruds"}


def narrowed(asked: str, versions: Collection[int], writes: bool) -> tuple[str, ...]:
    """As much of what was asked as may be granted, each scope in the version it was asked in."""
    granted = []
    for scope in asked.split():
        if scope in CONTEXT:
            granted.append(scope)
        elif match := _CLINICAL.fullmatch(scope):
            kind, access = match.groups()
            is_v1 = access in _V1
            if not writes:
                reading = re.sub("[cud]", "", _V1.get(access, access))
                access = "read" if is_v1 and reading else reading
            if access and (1 if is_v1 else 2) in versions:
                granted.append(f"patient/{kind}.{access}")
    return tuple(dict.fromkeys(granted))


def permits(scopes: Iterable[str], kind: str, action: str) -> bool:
    """`action` is one letter of cruds."""
    clinical = filter(None, map(_CLINICAL.fullmatch, scopes))
    return any(s[1] in ("*", kind) and action in _V1.get(s[2], s[2]) for s in clinical)
