"""Decoded resources back to JSON that `decode` reads as the same."""

from collections.abc import Iterable

import msgspec

from cds_service.fhir.resources import Resource

# No assessment reads these, and what is encoded is stored.
_LEFT_OUT = {
    "Patient": ("name", "identifier", "communication"),
    "Encounter": ("partOf", "location", "hospitalization"),
}


def encode(resources: Iterable[Resource], whole: bool = True) -> bytes:
    """A Bundle, with only the fields that we read. One that is not whole gets a damaged entry."""
    entries = [_entry(resource) for resource in resources]
    if not whole:
        entries.append({"resource": {}})
    return msgspec.json.encode({"resourceType": "Bundle", "entry": entries})


def _entry(resource: Resource) -> dict[str, object]:
    kind = type(resource).__name__
    fields = {"resourceType": kind} | _fields(resource)
    for name in _LEFT_OUT.get(kind, ()):
        fields.pop(name, None)
    # A reference to the patient may hold their name.
    for name in ("subject", "patient"):
        if isinstance(reference := fields.get(name), dict):
            reference.pop("display", None)
    url = {"fullUrl": fields.pop("fullUrl")} if "fullUrl" in fields else {}
    return url | {"resource": fields}


def _fields(struct: msgspec.Struct) -> dict[str, object]:
    pairs = zip(struct.__struct_encode_fields__, msgspec.structs.astuple(struct), strict=True)
    return {
        name: _plain(value)
        for name, value in pairs
        if value is not None and (not isinstance(value, tuple | msgspec.Raw) or len(value))
    }


def _plain(value: object) -> object:
    if isinstance(value, msgspec.Struct):
        return _fields(value)
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
