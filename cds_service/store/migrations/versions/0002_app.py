"""The app's sessions, drafts, answers, and what it wrote to the EHR."""

from alembic import op
from sqlalchemy import Column, Double, LargeBinary, Text

revision = "0002"
down_revision = "0001"


def _table(name: str, time: str, texts: str) -> None:
    op.create_table(
        name,
        Column("id", Text, primary_key=True),
        Column(time, Double, nullable=False),
        *(Column(text, Text, nullable=False) for text in f"client server patient {texts}".split()),
    )
    op.create_index(f"{name}_by_patient", name, ["patient"])


def upgrade() -> None:
    op.create_table(
        "sessions",
        Column("id", Text, primary_key=True),
        Column("expires", Double, nullable=False),
        Column("access", LargeBinary, nullable=False),
        Column("chart", LargeBinary, nullable=False),
    )
    _table("drafts", "expires", "user_id orders")
    _table("answers", "at", "user_id user_name input value operation manner focus replaces seen")
    _table("writes", "at", "user_id topic digest reference")
    op.create_index("answers_by_time", "answers", ["at"])
    op.create_index("writes_by_time", "writes", ["at"])
