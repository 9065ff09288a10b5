"""A small ward as an export, and jobs that show what a batch read."""

import json
import random
from collections import defaultdict

from cds_service.batch.results import Done
from cds_service.batch.run import Batch
from cds_service.census.patient import InHospital
from cds_service.fhir.resources import Encounter, MedicationRequest
from tests.support import charts
from tests.support.assessing import default_assessor

AT = charts.NOW.timestamp() - 3600
IN_HOSPITAL = InHospital(AT)


def of(patient):
    return {"subject": {"reference": f"Patient/{patient}"}}


def ward(count=4, prefix="p"):
    """Those with even numbers are in hospital."""
    drug, ingredient, place = (f"{prefix}-{name}" for name in ("drug", "ingredient", "ward"))
    resources = [
        {"resourceType": "Location", "id": place, "name": "Ward 7"},
        {"resourceType": "Medication", "id": ingredient, "code": charts.coded(*charts.LORAZEPAM)},
        {
            "resourceType": "Medication",
            "id": drug,
            "ingredient": [{"itemReference": {"reference": f"Medication/{ingredient}"}}],
        },
    ]
    named = {"medicationReference": {"reference": f"Medication/{drug}"}}
    placed = {"location": [{"location": {"reference": f"Location/{place}"}}]}
    for number in range(count):
        key, left = f"{prefix}{number}", charts.ago(5) if number % 2 else None
        dose = {"status": "completed", "effectiveDateTime": charts.ago(hours=5)}
        records = [
            charts.admission(charts.ago(9), left, **placed),
            charts.condition(charts.ALZHEIMER if number % 4 else charts.PARKINSON),
            charts.drug(None, **named),
            charts.resource("MedicationAdministration", dose | named, {}),
            charts.observation(charts.CAM, number % 4 == 0, when=charts.ago(hours=4)),
            charts.observation((charts.LOINC, "8867-4"), 80 + number % 40, "/min"),
        ]
        resources.append(charts.patient(70 + number % 20, id=key))
        resources += (r | of(key) | {"id": f"{key}-{n}"} for n, r in enumerate(records))
    return resources


def ndjson(*resources):
    return "".join(f"{json.dumps(resource)}\n" for resource in resources).encode()


def by_type(resources):
    """Each type's NDJSON. Only the Patients keep their order."""
    lists = defaultdict(list)
    for resource in resources:
        lists[resource["resourceType"]].append(resource)
    for name in lists.keys() - {"Patient"}:
        random.Random(name).shuffle(lists[name])
    return {name: ndjson(*found) for name, found in lists.items()}


def write_export(folder, resources):
    folder.mkdir(exist_ok=True)
    for name, text in by_type(resources).items():
        (folder / f"{name}.ndjson").write_bytes(text)
    return folder


def contents(assessor, records):
    """A job: the ids of all that the chart holds, what they refer to, and the gaps."""
    held = (r for kind, found in records.resources.items() if hasattr(kind, "owner") for r in found)
    chart = assessor.chart(records) if records.of(MedicationRequest) else None
    stay = assessor.course(records).admission_at(AT) if records.of(Encounter) else None
    return {
        "ids": sorted(str(record.id) for record in held),
        "drugs": [drug.product.identity for drug in chart.drugs] if chart else [],
        "ward": stay and stay.place(AT, records.locations).ward,
        "gaps": dict(records.gaps),
    }


def read(source, job=contents, assessor=None, **options):
    """From a folder or a Remote: each patient's value or Failed, and the account."""
    batch = Batch(assessor or default_assessor(), job, **options)
    with batch.server(source, AT) if hasattr(source, "server") else batch.files([source]) as found:
        results = {r.patient: r.value if isinstance(r, Done) else r for r in found}
    return results, batch.account


def gaps_in(results):
    return {key: sorted(value["gaps"]) for key, value in results.items() if value["gaps"]}
