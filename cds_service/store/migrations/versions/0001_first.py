"""Used tokens, assessments and feedback."""

from alembic import op
from sqlalchemy import Column, Double, LargeBinary, Text

revision = "0001"
down_revision = None


def _texts(names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names.split()]


def upgrade() -> None:
    op.create_table(
        "used_tokens",
        Column("digest", LargeBinary, primary_key=True),
        Column("expires", Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "assessments",
        Column("id", Text, primary_key=True),
        Column("at", Double, nullable=False),
        *_texts("client server patient user_id service hook_instance request_id shown quieted"),
        *_texts("versions points findings cards"),
    )
    op.create_index("assessments_by_time", "assessments", ["at"])
    op.create_table(
        "feedback",
        Column("id", Text, primary_key=True),
        Column("at", Double, nullable=False),
        Column("decided", Double, nullable=False),
        *_texts("client server patient user_id card topic outcome reason points item"),
    )
    op.create_index("feedback_by_time", "feedback", ["at"])
    op.create_index("feedback_by_patient", "feedback", ["patient"])
    op.create_index("feedback_by_card", "feedback", ["card"])
