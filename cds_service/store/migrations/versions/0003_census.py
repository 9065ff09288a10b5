"""The census's runs and entries, and the worklist's ticks and audit."""

from typing import Any

from alembic import op
from sqlalchemy import Column, Double, Integer, LargeBinary, Text

revision = "0003"
down_revision = "0002"


def _table(name: str, **types: Any) -> None:
    columns = (Column(column, kind, nullable=False) for column, kind in types.items())
    op.create_table(name, Column("id", Text, primary_key=True), *columns)
    op.create_index(f"{name}_by_time", name, ["at"])


def _texts(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), Text)


def upgrade() -> None:
    _table("census_runs", at=Double, began=Double, **_texts("client server state model summary"))
    _table(
        "census_entries",
        at=Double,
        **_texts("run hospital ward"),
        overdue=Integer,
        priority=Double,
        entry=Text,
        findings=LargeBinary,
    )
    whose = _texts("client server patient user_id user_name")
    _table("census_ticks", at=Double, **whose, seen=Integer)
    viewed = _texts("client server user_id user_name action run request_id patients")
    _table("census_views", at=Double, **viewed)
    for name, columns in {"priority": "priority overdue", "ward": "ward hospital priority"}.items():
        op.create_index(f"census_entries_by_{name}", "census_entries", ["run", *columns.split()])
    op.create_index("census_ticks_by_patient", "census_ticks", ["patient"])
