"""The hook requests that are measured."""

import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from random import Random

import msgspec

from benchmarks import charts, datasets
from benchmarks.datasets import Json

HOOKS = "patient-view", "order-sign"
SIZES = 30, 500, 5000
CHARTS_PER_SIZE = 6
FHIR_BASE = "https://ehr.example.org/fhir"


@dataclass(frozen=True)
class Case:
    hook: str
    # Resources in prefetch, the Patient included.
    size: int
    # One per chart, each without its hookInstance.
    bodies: tuple[bytes, ...]

    def body(self, turn: int) -> bytes:
        rest = self.bodies[turn % len(self.bodies)][1:]
        return f'{{"hookInstance":"{uuid.uuid4()}",'.encode() + rest


def build(folder: Path, templates: dict[str, str], seed: int, sizes: tuple[int, ...]) -> list[Case]:
    """The templates are the prefetch of our discovery: they give the keys and their types."""
    searches = {key: query.partition("?")[0] for key, query in templates.items() if "?" in query}
    dataset = datasets.load(folder, searches.values())
    today = datetime.now(UTC).date()
    cases = []
    for hook in HOOKS:
        random = Random(seed)
        for size in sizes:
            # The Patient and the order for the operation take two places.
            built = [charts.build(dataset, size - 2, today, random) for _ in range(CHARTS_PER_SIZE)]
            bodies = (
                _request(hook, chart, searches, today, with_drug=number % 2 == 1)
                for number, chart in enumerate(built)
            )
            cases.append(Case(hook, size, tuple(map(msgspec.json.encode, bodies))))
    return cases


def _request(
    hook: str, chart: charts.Chart, searches: dict[str, str], today: date, with_drug: bool
) -> Json:
    patient_id = chart.patient["id"]
    context: Json = {"userId": "Practitioner/surgeon", "patientId": patient_id}
    operation = _order("52734007", "Total hip replacement", patient_id, today)
    if hook == "order-sign":
        drafts = [operation, _sleeping_drug(patient_id)] if with_drug else [operation]
        entries = [_entry(draft | {"status": "draft"}) for draft in drafts]
        context["draftOrders"] = {"resourceType": "Bundle", "type": "collection", "entry": entries}
        # The operation is not in the chart yet, so another order takes its place.
        order = _order("26604007", "Complete blood count", patient_id, today)
    else:
        order = operation
    records = [*chart.records, order]
    prefetch = {"patient": chart.patient} | {
        key: _searchset([record for record in records if record["resourceType"] == kind])
        for key, kind in searches.items()
    }
    return {"hook": hook, "context": context, "prefetch": prefetch}


def _order(code: str, name: str, patient_id: str, today: date) -> Json:
    return {
        "resourceType": "ServiceRequest",
        "id": f"order-{code}",
        "status": "active",
        "intent": "order",
        "code": {"coding": [{"system": "http://snomed.info/sct", "code": code}], "text": name},
        "subject": {"reference": f"Patient/{patient_id}"},
        "authoredOn": f"{today}T00:00:00Z",
        "occurrenceDateTime": f"{today + timedelta(days=3)}T08:00:00Z",
    }


def _sleeping_drug(patient_id: str) -> Json:
    coding = {"system": "http://www.nlm.nih.gov/research/umls/rxnorm", "code": "854876"}
    return {
        "resourceType": "MedicationRequest",
        "id": "order-854876",
        "intent": "order",
        "medicationCodeableConcept": {"coding": [coding], "text": "Zolpidem 5 mg tablet"},
        "subject": {"reference": f"Patient/{patient_id}"},
    }


def _searchset(records: list[Json]) -> Json:
    bundle: Json = {"resourceType": "Bundle", "type": "searchset", "total": len(records)}
    if records:
        bundle["entry"] = [_entry(record) | {"search": {"mode": "match"}} for record in records]
    return bundle


def _entry(resource: Json) -> Json:
    url = f"{FHIR_BASE}/{resource['resourceType']}/{resource['id']}"
    return {"fullUrl": url, "resource": resource}
