"""Replies, and what each failure becomes on the wire."""

import logging

import msgspec
from flask import Response
from werkzeug.exceptions import HTTPException

from cds_service.hooks.auth import Refused
from cds_service.hooks.request import BadRequest
from cds_service.sources.ehr import NoPatient, WrongPatient
from cds_service.store.engines import Unavailable

log = logging.getLogger(__name__)

JSON_HEADERS = [("Content-Type", "application/json"), ("Cache-Control", "no-store")]
_ISSUE_TYPES = {
    400: "invalid",
    404: "not-found",
    412: "required",
    413: "too-long",
    500: "exception",
    503: "transient",
}


def json_reply(body: bytes, status: int = 200) -> Response:
    return Response(body, status, JSON_HEADERS)


def error_reply(error: Exception) -> Response:
    match error:
        case Refused():
            log.warning("refused a call: %s", error)
            return Response(status=401, headers={"WWW-Authenticate": "Bearer"})
        case BadRequest():
            return _outcome(400, str(error))
        case WrongPatient():
            return _outcome(400, "the Patient is not the one named in context.patientId")
        case NoPatient():
            return _outcome(412, f"the Patient is missing: {error}")
        case Unavailable():
            return _outcome(503, "the store is not available; send this again, with a new token")
        case HTTPException(code=int(status)):
            return _outcome(status, error.description or error.name)
    log.error("the request failed", exc_info=error)
    return _outcome(500, "the assessment failed; this says nothing about the patient's risk")


def _outcome(status: int, text: str) -> Response:
    log.warning("answered %d: %s", status, text)
    issue = {
        "severity": "error",
        "code": _ISSUE_TYPES.get(status, "processing"),
        "diagnostics": text,
    }
    body = msgspec.json.encode({"resourceType": "OperationOutcome", "issue": [issue]})
    reply = json_reply(body, status)
    if status == 503:
        reply.headers["Retry-After"] = "5"
    return reply
