"""What `doctor` says of one thing."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warn", "FAIL"]
    text: str
    fix: str = ""
