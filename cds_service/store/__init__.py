"""What is kept: used tokens, the audit and feedback, in SQLite or PostgreSQL."""

SQLITE = "sqlite:///"
