"""The little of FHIR search that the mock EHR understands."""

from urllib.parse import parse_qsl

from cds_service.web.demo.records import Json, items, text


def matching(found: list[Json], query: str) -> list[Json]:
    """Honours `code`, `identifier` and `_id`. Like most servers, it ignores other parameters."""
    for name, wanted in parse_qsl(query):
        if name in ("code", "identifier", "_id"):
            tokens = set(wanted.split(","))
            found = [resource for resource in found if tokens & _tokens(resource, name)]
    return found


def patient_in(query: str) -> str:
    return dict(parse_qsl(query)).get("patient", "").removeprefix("Patient/")


def _tokens(resource: Json, name: str) -> set[str]:
    """Every search token that matches the resource on this parameter."""
    if name == "_id":
        return {text(resource, "id")}
    if name == "code":
        pairs = [(text(c, "system"), text(c, "code")) for c in items(resource, "code", "coding")]
    else:
        pairs = [(text(i, "system"), text(i, "value")) for i in items(resource, "identifier")]
    return {token for system, code in pairs for token in (f"{system}|{code}", f"{system}|", code)}
