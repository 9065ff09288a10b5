"""One patient's records from an EHR: its prefetch first, then its FHIR server."""

import re
from collections.abc import Mapping, Sequence
from contextlib import closing

from cds_service.chart.reader import SIGNING
from cds_service.chart.records import Records, by_key
from cds_service.fhir.decode import Page
from cds_service.fhir.resources import (
    DrugRecord,
    Medication,
    MedicationRequest,
    MedicationStatement,
    Patient,
)
from cds_service.sources.fetch import Fetcher
from cds_service.sources.prefetch import Prefetched, sort_prefetch
from cds_service.sources.queries import Query
from cds_service.sources.search import Search
from cds_service.sources.server import Server, Unreadable

# Longer than FHIR allows, because Epic's are. Dots alone would climb the URL's path.
FHIR_ID = re.compile(r"(?!\.+$)[A-Za-z0-9._\-]{1,256}")
MOST_MEDICATION_READS = 500
_DRUG_TYPES = MedicationRequest, MedicationStatement


class NoPatient(Exception):
    """The Patient is neither prefetched nor obtainable."""


class WrongPatient(Exception):
    """The Patient that came is not the one that was asked for."""


def gather(
    patient_id: str,
    queries: Sequence[Query],
    prefetch: Mapping[str, Page | None],
    signing: Page,
    server: Server | None,
) -> Records:
    given = sort_prefetch(prefetch, queries)
    patient = _the_patient(given.patients, patient_id)
    if server is None:
        if patient is None:
            raise NoPatient("it is not in prefetch, and there is no FHIR server that we may ask")
        return _assemble(patient, queries, given, signing)
    with closing(Fetcher(server)) as fetcher:
        patient = _fetch(fetcher, patient_id, patient, queries, given)
        records = _assemble(patient, queries, given, signing)
        _fetch_medications(fetcher, records)
        return records


def _the_patient(patients: list[Patient], patient_id: str) -> Patient | None:
    found = next((patient for patient in patients if patient.key == patient_id), None)
    if patients and found is None:
        raise WrongPatient
    return found


def _fetch(
    fetcher: Fetcher,
    patient_id: str,
    patient: Patient | None,
    queries: Sequence[Query],
    given: Prefetched,
) -> Patient:
    coming = patient or fetcher.start_read("Patient", patient_id)
    searches = [Search(query) for query in queries if query.type not in given.answered]
    searches += [search for search in given.answered.values() if search.next_url]
    running = [(s, len(s.pages), fetcher.start_search(s, patient_id)) for s in searches]
    if not isinstance(coming, Patient):
        try:
            patient = _the_patient(fetcher.finish_read(coming).of(Patient), patient_id)
        except Unreadable as error:
            raise NoPatient(str(error)) from None
    if patient is None:
        raise NoPatient("the server's reply is not a readable Patient")
    for search, had, future in running:
        finished = fetcher.finish_search(search, future)
        given.answered[search.query.type] = finished
        given.pages += finished.pages[had:]
    return patient


def _assemble(
    patient: Patient, queries: Sequence[Query], given: Prefetched, signing: Page
) -> Records:
    records = Records(patient, signing=signing)
    for page in given.pages:
        records.add(page)
    records.medications |= by_key([*records.of(Medication), *signing.of(Medication)])
    for query in queries:
        if why := _gap(query, given, records):
            records.gaps[query.type] = why
    if any(
        damaged.type in ("", "MedicationRequest", "ServiceRequest") for damaged in signing.damaged
    ):
        records.gaps[SIGNING] = "an entry is malformed"
    return records


def _gap(query: Query, given: Prefetched, records: Records) -> str:
    ours, others = given.answered.get(query.type), given.others.get(query.type, [])
    searches = [ours] if ours else others
    if not searches:
        return "not sent by the EHR"
    if given.other_failed and not ours:
        return "the EHR reported an error"
    if why := next(filter(None, (search.gap for search in searches)), ""):
        return why
    pages = [page for search in [*searches, *others] for page in search.pages]
    if any(damaged.type in (query.type, "") for page in pages for damaged in page.damaged):
        return "an entry is malformed"
    found = records.of(query.kind)
    return "every entry is another patient's" if found and not any(map(records.owns, found)) else ""


def _fetch_medications(fetcher: Fetcher, records: Records) -> None:
    """Servers may ignore _include. A mixture's ingredients take a second round."""
    drugs: list[DrugRecord] = [r for kind in _DRUG_TYPES for r in records.signing.of(kind)]
    drugs += [r for kind in _DRUG_TYPES for r in records.of(kind) if records.owns(r)]
    references = [drug.medication_reference for drug in drugs]
    medications = records.medications
    for _ in range(2):
        keys = {r.key: None for r in references if r and "Medication/" in (r.reference or "")}
        missing = [key for key in keys if key not in medications and FHIR_ID.fullmatch(key)]
        for page in fetcher.read_all("Medication", missing[:MOST_MEDICATION_READS]):
            medications |= by_key(page.of(Medication))
        references = [i.item_reference for m in medications.values() for i in m.ingredient]
