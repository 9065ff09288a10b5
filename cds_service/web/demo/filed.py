"""What has been added to the charts in the demo. It is only ever held in memory."""

import threading

from cds_service.web.demo.records import Json, Records, extended
from cds_service.web.demo.search import matching, patient_in


class Filed:
    def __init__(self) -> None:
        # For a writer that looks before it writes.
        self.lock = threading.Lock()
        self._held: dict[tuple[str, str, str], Json] = {}

    def put(self, patient: str, resource: Json) -> None:
        self._held[patient, resource["resourceType"], resource["id"]] = resource

    def of(self, patient: str, kind: str) -> list[Json]:
        return [held for key, held in self._held.copy().items() if key[:2] == (patient, kind)]

    def clear(self) -> None:
        self._held.clear()

    def added_to(self, records: Records, path: str) -> Json:
        """The answer to a read or search, with the matches that are held here."""
        kind, _, query = path.partition("?")
        return extended(records.get(path), matching(self.of(patient_in(query), kind), query))
