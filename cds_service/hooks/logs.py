"""One line of JSON per event, with the id of the request that caused it."""

import logging
import os
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime

import msgspec

request_id: ContextVar[str] = ContextVar("request_id", default="")

_OURS = "cds_service", "_granian"
_ours = logging.getLogger("cds_service")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # A library may quote a URL or a value, and an exception's message may quote the chart.
        ours = record.name.startswith(_OURS)
        message = record.getMessage() if ours else f"in {record.name}.{record.funcName}"
        line = _line(record.levelname.lower(), message)
        if record.exc_info and (error := record.exc_info[1]):
            places = traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__
            line["stack"] = [f"{p.filename}:{p.lineno} {p.name}" for p in places[-20:]]
        return msgspec.json.encode(line | getattr(record, "fields", {})).decode()


def _line(level: str, message: str) -> dict[str, object]:
    line = {"time": datetime.now(UTC), "level": level, "message": message, "pid": os.getpid()}
    return line | {"request_id": current} if (current := request_id.get()) else line


def log_request(**fields: object) -> None:
    """Written directly, since `logging` would cost as much as verifying the token."""
    if _ours.isEnabledFor(logging.INFO):
        with suppress(OSError):
            os.write(2, msgspec.json.encode(_line("info", "request") | fields) + b"\n")


def configure() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], force=True)
    _ours.setLevel(logging.INFO)
    logging.captureWarnings(True)
    # A log on a full disk must not make logging print the event some other way.
    logging.raiseExceptions = False
