"""What the mock EHR asks of the place that holds its patients."""

from typing import Any, Protocol

Json = dict[str, Any]

# Whoever is at the keyboard.
PRACTITIONER = {"resourceType": "Practitioner", "id": "demo", "name": [{"text": "Demo Clinician"}]}
USER = f"Practitioner/{PRACTITIONER['id']}"


class Unavailable(Exception):
    """A read, search or call failed. The message is shown in the page."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status = status

    @property
    def outcome(self) -> Json:
        code = {401: "login", 403: "forbidden", 404: "not-found"}.get(self.status, "exception")
        issue = {"severity": "error", "code": code, "diagnostics": str(self)}
        return {"resourceType": "OperationOutcome", "issue": [issue]}


class Records(Protocol):
    def patients(self, query: str) -> list[Json]:
        """Patients with this name or id; with no query, some worth opening."""

    def get(self, path: str) -> Json:
        """The answer to a relative FHIR read or search."""


def dig(value: Any, *path: str | int) -> Any:
    """The value at a path, or None: a public server holds resources of any shape."""
    for step in path:
        if isinstance(step, str) and isinstance(value, dict):
            value = value.get(step)
        elif isinstance(step, int) and isinstance(value, list) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def text(value: Any, *path: str | int) -> str:
    found = dig(value, *path)
    return str(found) if isinstance(found, str | int | float) else ""


def items(value: Any, *path: str | int) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def resources(bundle: Json, kind: str) -> list[Json]:
    found = (dig(entry, "resource") for entry in items(bundle, "entry"))
    return [resource for resource in found if dig(resource, "resourceType") == kind]


def next_page(bundle: Json) -> str:
    links = items(bundle, "link")
    return next((text(link, "url") for link in links if dig(link, "relation") == "next"), "")


def extended(bundle: Json, more: list[Json]) -> Json:
    """A search result with more matches. Its link to a next page, if any, stays."""
    if not more:
        return bundle
    entries = [{"resource": resource, "search": {"mode": "match"}} for resource in more]
    result: Json = bundle | {"entry": items(bundle, "entry") + entries}
    if isinstance(bundle.get("total"), int):
        result["total"] += len(more)
    return result
