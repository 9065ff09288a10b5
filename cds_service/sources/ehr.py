"""One patient's records from an EHR: its prefetch first, then its FHIR server."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial

from cds_service.chart.reader import SIGNING
from cds_service.chart.records import Records, by_key
from cds_service.fhir.decode import Page
from cds_service.fhir.resources import Medication, Patient
from cds_service.sources.fetch import (
    FHIR_ID,
    FOR_HOOKS,
    Fetcher,
    Limits,
    Reply,
    missing_medications,
)
from cds_service.sources.prefetch import Prefetched, sort_prefetch
from cds_service.sources.queries import Query
from cds_service.sources.search import Search
from cds_service.sources.server import Server, Unreadable

__all__ = ["FHIR_ID", "NoPatient", "WrongPatient", "gather"]


class NoPatient(Exception):
    """The Patient is not prefetched, and there is no server or it has no such patient."""


class WrongPatient(Exception):
    """The Patient that came is not the one that was asked for."""


def gather(
    patient_id: str,
    queries: Sequence[Query],
    prefetch: Mapping[str, Page | None],
    signing: Page,
    server: Server | None,
    limits: Limits = FOR_HOOKS,
) -> Records:
    given = sort_prefetch(prefetch, queries)
    patient = _the_patient(given.patients, patient_id)
    if server is None:
        if patient is None:
            raise NoPatient("it is not in prefetch, and there is no FHIR server that we may ask")
        return _assemble(patient, queries, given, signing)
    known = _assemble(patient or Patient(id=patient_id), queries, given, signing)
    searches = [Search(query) for query in queries if query.type not in given.answered]
    if known.gaps:
        searches += [search for search in given.answered.values() if search.next_url]
    medications = missing_medications(signing, known) + missing_medications(known, known)
    if patient and not searches and not medications:
        return known

    with closing(Fetcher(server, known, limits)) as fetcher:
        if patient is None:
            fetcher.read("Patient", patient_id, partial(_take_patient, known))
        for search in searches:
            given.answered[search.query.type] = search
            fetcher.complete(search, patient_id)
        fetcher.read_medications(medications)
        fetcher.run()
    given.pages += fetcher.pages
    records = _assemble(known.patient, queries, given, signing)
    records.medications = known.medications | records.medications
    if why := known.gaps.get("Patient"):
        records.gaps["Patient"] = why
    return records


def _the_patient(patients: list[Patient], patient_id: str) -> Patient | None:
    found = next((patient for patient in patients if patient.key == patient_id), None)
    if patients and found is None:
        raise WrongPatient
    return found


def _take_patient(known: Records, reply: Reply) -> None:
    """A server's failure is a gap and not an error, after which clients would show "all clear"."""
    if isinstance(reply, Unreadable):
        if reply.status in (404, 410):
            raise NoPatient(str(reply))
        known.gaps["Patient"] = str(reply)
    elif patient := _the_patient(reply.of(Patient), known.patient.key):
        known.patient = patient
    else:
        known.gaps["Patient"] = "the server's reply is not a readable Patient"


def _assemble(
    patient: Patient, queries: Sequence[Query], given: Prefetched, signing: Page
) -> Records:
    records = Records(patient, signing=signing)
    for page in given.pages:
        records.add(page)
    if medications := records.of(Medication) + signing.of(Medication):
        records.medications |= by_key(medications)
    for query in queries:
        if why := _gap(query, given, records):
            records.gaps[query.type] = why
    if any(
        damaged.type in ("", "MedicationRequest", "ServiceRequest") for damaged in signing.damaged
    ):
        records.gaps[SIGNING] = "an entry is malformed"
    return records


def _gap(query: Query, given: Prefetched, records: Records) -> str:
    ours = given.answered.get(query.type)
    is_usual = ours and not given.others and ours.is_plainly_whole()
    if not is_usual and (why := _missing(ours, given.others.get(query.type, []), given)):
        return why
    found = records.resources.get(query.kind)
    return "every entry is another patient's" if found and not any(map(records.owns, found)) else ""


def _missing(ours: Search | None, others: list[Search], given: Prefetched) -> str:
    searches = [ours] if ours else others
    if not searches:
        return "not sent by the EHR"
    if given.other_failed and not ours:
        return "the EHR reported an error"
    for search in searches:
        if why := search.gap:
            return why
    return "an entry is malformed" if any(search.damaged for search in searches + others) else ""
