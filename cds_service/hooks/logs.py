"""One line of JSON per event, with the id of the request that caused it."""

import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import msgspec

request_id: ContextVar[str] = ContextVar("request_id", default="")

_OURS = "cds_service", "_granian"


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # A library may quote a URL or a value, and an exception's message may quote the chart.
        ours = record.name.startswith(_OURS)
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage() if ours else f"in {record.name}.{record.funcName}",
            "pid": record.process,
        }
        if current := request_id.get():
            line["request_id"] = current
        if record.exc_info and (error := record.exc_info[1]):
            places = traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__
            line["stack"] = [f"{p.filename}:{p.lineno} {p.name}" for p in places[-20:]]
        return msgspec.json.encode(line | getattr(record, "fields", {})).decode()


def configure() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("cds_service").setLevel(logging.INFO)
    logging.captureWarnings(True)
    # No line shows these, and finding them out is half the cost of one.
    logging.logThreads = logging.logMultiprocessing = False
    # A log on a full disk must not make logging print the event some other way.
    logging.raiseExceptions = False
