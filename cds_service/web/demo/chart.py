"""Gathers one patient's chart for the page."""

from concurrent.futures import ThreadPoolExecutor

from cds_service.web.demo.filed import Filed
from cds_service.web.demo.records import Json, Records, Unavailable, next_page, resources, text
from cds_service.web.demo.rows import banner, row

_SECTIONS = {
    "Problems": ("Condition",),
    "Drugs": ("MedicationRequest", "MedicationStatement"),
    "Orders and procedures": ("ServiceRequest", "Appointment", "Procedure"),
    "Results": ("RiskAssessment", "Observation"),
}
_PARAMETERS = {
    "MedicationRequest": "&_include=MedicationRequest:medication",
    "MedicationStatement": "&_include=MedicationStatement:medication",
    "Observation": "&_sort=-date",
}


def chart(records: Records, patient: str, filed: Filed) -> Json:
    with ThreadPoolExecutor(len(_SECTIONS)) as pool:
        sections = pool.map(lambda title: _section(records, patient, filed, title), _SECTIONS)
        return {"patient": banner(records.get(f"Patient/{patient}")), "sections": list(sections)}


def _section(records: Records, patient: str, filed: Filed, title: str) -> Json:
    kinds = _SECTIONS[title]
    rows: list[Json] = []
    gaps = set()
    for kind in kinds:
        try:
            bundle = records.get(f"{kind}?patient={patient}&_count=100{_PARAMETERS.get(kind, '')}")
        except Unavailable as error:
            gaps.add(str(error))
            continue
        if next_page(bundle):
            gaps.add("The server holds more than is listed here.")
        medications = {text(found, "id"): found for found in resources(bundle, "Medication")}
        rows += [row(resource, medications) for resource in resources(bundle, kind)]
    # What is current comes before what is resolved, stopped or done; then the latest first.
    rows.sort(key=lambda entry: (entry["status"] in ("", "inpatient"), entry["date"]), reverse=True)
    new = [row(held, {}) | {"new": True} for kind in kinds for held in filed.of(patient, kind)]
    return {"title": title, "rows": new + rows, "gaps": sorted(gaps)}
