"""Answers FHIR reads and searches from the fictional patients."""

from datetime import UTC, datetime
from functools import lru_cache

from cds_service.web.demo import fixtures
from cds_service.web.demo.records import Json, Unavailable, extended
from cds_service.web.demo.rows import name_of
from cds_service.web.demo.search import matching, patient_in


class FixtureRecords:
    def __init__(self) -> None:
        self._tour = fixtures.tour()

    def patients(self, query: str) -> list[Json]:
        everyone = [self._chart(patient)[0] for patient in self._tour]
        return [p for p in everyone if query == p["id"] or query.lower() in name_of(p).lower()]

    def get(self, path: str) -> Json:
        """Searches always fit one page."""
        if path.startswith("Patient/"):
            return self._chart(path.removeprefix("Patient/"))[0]
        kind, _, query = path.partition("?")
        patient = patient_in(query)
        found = matching([r for r in self._chart(patient) if r["resourceType"] == kind], query)
        if kind in self._tour[patient].refused:
            raise Unavailable("The EHR refuses access to this list (HTTP 403).", 403)
        return extended({"resourceType": "Bundle", "type": "searchset", "total": 0}, found)

    def _chart(self, patient: str) -> list[Json]:
        if patient not in self._tour:
            raise Unavailable("There is no such patient.", 404)
        # Dated anew each hour: a screen from "three hours ago" stays so in a demo left running.
        return _charts(datetime.now(UTC).replace(minute=0, second=0, microsecond=0))[patient]


@lru_cache(maxsize=1)
def _charts(hour: datetime) -> dict[str, list[Json]]:
    """Each patient's resources, the Patient first."""
    charts = [[entry["resource"] for entry in bundle["entry"]] for bundle in fixtures.load(hour)]
    return {chart[0]["id"]: chart for chart in charts}
