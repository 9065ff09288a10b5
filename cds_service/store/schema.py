"""The tables. Times are POSIX seconds, and JSON is text, so that both databases read alike."""

from typing import NamedTuple

from sqlalchemy import (
    Column,
    ColumnElement,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    bindparam,
)

# The newest file in migrations/versions.
REVISION = "0003"

metadata = MetaData()


class PatientKey(NamedTuple):
    """An id means nothing outside its client and server."""

    client: str
    server: str
    patient: str


def _texts(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]


def _time(name: str) -> Column[float]:
    return Column(name, Double[float], nullable=False)


used_tokens = Table(
    "used_tokens",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    _time("expires"),
    sqlite_with_rowid=False,
)

assessments = Table(
    "assessments",
    metadata,
    Column("id", Text, primary_key=True),
    _time("at"),
    *_texts(*PatientKey._fields, "user_id", "service", "hook_instance", "request_id"),
    # The topics of the cards, with spaces between them.
    *_texts("shown", "quieted"),
    # JSON, the longest last: SQLite reads a row only as far as it must.
    *_texts("versions", "points", "findings", "cards"),
    Index("assessments_by_time", "at"),
)

feedback = Table(
    "feedback",
    metadata,
    # A digest of the item, so that sending it again adds nothing.
    Column("id", Text, primary_key=True),
    _time("at"),
    _time("decided"),
    *_texts(*PatientKey._fields, "user_id", "card", "topic", "outcome", "reason"),
    *_texts("points", "item"),
    Index("feedback_by_time", "at"),
    Index("feedback_by_patient", "patient"),
    Index("feedback_by_card", "card"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", Text, primary_key=True),
    _time("expires"),
    # Encrypted, under a key that only the browser's secret yields.
    Column("access", LargeBinary, nullable=False),
    Column("chart", LargeBinary, nullable=False),
)

# Orders that were being signed when a card linked to the app. The id is the assessment's.
drafts = Table(
    "drafts",
    metadata,
    Column("id", Text, primary_key=True),
    _time("expires"),
    *_texts(*PatientKey._fields, "user_id", "orders"),
    Index("drafts_by_patient", "patient"),
)

# Rows are only added, so this is also the answers' history.
answers = Table(
    "answers",
    metadata,
    Column("id", Text, primary_key=True),
    _time("at"),
    *_texts(*PatientKey._fields, "user_id", "user_name"),
    *_texts("input", "value", "operation", "manner", "focus", "replaces", "seen"),
    Index("answers_by_time", "at"),
    Index("answers_by_patient", "patient"),
)

# What the app has written to an EHR.
writes = Table(
    "writes",
    metadata,
    Column("id", Text, primary_key=True),
    _time("at"),
    *_texts(*PatientKey._fields, "user_id", "topic", "digest", "reference"),
    Index("writes_by_time", "at"),
    Index("writes_by_patient", "patient"),
)

# `at` is the instant that the list describes.
census_runs = Table(
    "census_runs",
    metadata,
    Column("id", Text, primary_key=True),
    _time("at"),
    _time("began"),
    *_texts("client", "server", "state", "model", "summary"),
    Index("census_runs_by_time", "at"),
)

census_entries = Table(
    "census_entries",
    metadata,
    # The run's id, a slash and the patient's.
    Column("id", Text, primary_key=True),
    _time("at"),
    *_texts("run", "hospital", "ward"),
    Column("overdue", Integer, nullable=False),
    Column("priority", Double[float], nullable=False),
    *_texts("entry"),
    # JSON, deflated.
    Column("findings", LargeBinary, nullable=False),
    Index("census_entries_by_time", "at"),
    Index("census_entries_by_priority", "run", "priority", "overdue"),
    Index("census_entries_by_ward", "run", "ward", "hospital", "priority"),
)

# "Seen by". Rows are only added: one with `seen` 0 takes that user's tick back.
census_ticks = Table(
    "census_ticks",
    metadata,
    Column("id", Text, primary_key=True),
    _time("at"),
    *_texts(*PatientKey._fields, "user_id", "user_name"),
    Column("seen", Integer, nullable=False),
    Index("census_ticks_by_time", "at"),
    Index("census_ticks_by_patient", "patient"),
)

# The audit of the worklist. `patients` is a JSON list of the ids that were shown.
census_views = Table(
    "census_views",
    metadata,
    Column("id", Text, primary_key=True),
    _time("at"),
    *_texts("client", "server", "user_id", "user_name", "action", "run", "request_id", "patients"),
    Index("census_views_by_time", "at"),
)


def of_patient(table: Table) -> list[ColumnElement[bool]]:
    """Conditions whose values are the fields of a PatientKey."""
    return [table.c[name] == bindparam(name) for name in PatientKey._fields]
