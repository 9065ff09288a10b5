"""Clinicians' answers, and what of them was written to the EHR."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Engine, select

from cds_service.fhir.dates import iso
from cds_service.store.database import Database
from cds_service.store.engines import transaction
from cds_service.store.schema import PatientKey, answers, of_patient, writes

TAKEN_BACK = "taken-back"


class Answer(NamedTuple):
    id: str
    # A whole second, later than the patient's previous answer for that input.
    at: float
    user_id: str
    user_name: str
    input: str
    # A number in the input's unit, "cannot-assess", or TAKEN_BACK.
    value: str
    # For an answer about the operation: its kind and manner, and its leading record.
    operation: str = ""
    manner: str = ""
    focus: str = ""
    # The id of the answer that this one corrects or takes back.
    replaces: str = ""
    # In JSON, the input's value and evidence in the chart as the clinician had it.
    seen: str = "[null,[]]"

    @property
    def source(self) -> str:
        return f"Observation/{self.id}"


class Write(NamedTuple):
    id: str
    at: float
    user_id: str
    # An answer's id, or the operation that a RiskAssessment is about.
    topic: str
    # Of the content, to tell whether it has changed since.
    digest: str
    reference: str


_ANSWERS = select(*answers.c[Answer._fields]).where(*of_patient(answers)).order_by("at", "id")
_WRITES = select(*writes.c[Write._fields]).where(*of_patient(writes)).order_by("at")


def answers_of(database: Database, key: PatientKey) -> list[Answer]:
    """The oldest first, with those that no longer count."""
    return list(map(Answer._make, database.read(_ANSWERS, **key._asdict())))


def answers_until(engine: Engine, client: str, server: str, at: float) -> dict[str, list[Answer]]:
    """By patient, as they stood at that instant."""
    query = select(*answers.c["patient", *Answer._fields]).filter_by(client=client, server=server)
    found: dict[str, list[Answer]] = {}
    with transaction(engine, writing=False) as connection:
        for row in connection.execute(query.where(answers.c.at <= at).order_by("at", "id")):
            found.setdefault(row[0], []).append(Answer._make(row[1:]))
    return found


def standing(history: Sequence[Answer]) -> list[Answer]:
    replaced = {answer.replaces for answer in history}
    return [a for a in history if a.id not in replaced and a.value != TAKEN_BACK]


def add_answers(database: Database, key: PatientKey, new: Sequence[Answer]) -> None:
    database.add_durably(answers, [key._asdict() | answer._asdict() for answer in new])


def writes_of(database: Database, key: PatientKey) -> list[Write]:
    return list(map(Write._make, database.read(_WRITES, **key._asdict())))


def add_write(database: Database, key: PatientKey, write: Write) -> None:
    database.add_durably(writes, [key._asdict() | write._asdict()])


def history_of(engine: Engine, patient: str) -> dict[PatientKey, dict[str, list[Any]]]:
    """For the audit: the answers and writes under each key that has that patient id."""
    found: dict[PatientKey, dict[str, list[Any]]] = {}
    with transaction(engine, writing=False) as connection:
        for table in (answers, writes):
            query = select(table).where(table.c.patient == patient).order_by("at")
            for row in map(dict, connection.execute(query).mappings()):
                key = PatientKey(*map(row.pop, PatientKey._fields))
                entry = {name: value for name, value in row.items() if value}
                entries = found.setdefault(key, {}).setdefault(table.name, [])
                entries.append(entry | {"at": iso(row["at"])})
    return found
