"""The HTTP side of the service."""

import logging
import traceback

import msgspec
from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from cds_service.assess import Assessor
from cds_service.config import Client, Config
from cds_service.errors import BadInput
from cds_service.hooks.auth import Authenticator, Refused
from cds_service.hooks.request import BadRequest, parse
from cds_service.hooks.services import HOOKS, answer, discovery
from cds_service.sources.ehr import NoPatient, WrongPatient

log = logging.getLogger(__name__)

LARGEST_REQUEST = 64 * 2**20
_ISSUE_TYPES = {
    400: "invalid",
    404: "not-found",
    412: "required",
    413: "too-long",
    500: "exception",
}


def create_app(config: Config) -> Flask:
    if config.clients and not config.public_url:
        raise BadInput("public_url must be set: each token's audience is checked against it")
    assessor = Assessor(config)
    assessor.terms.load_all()
    authenticator = Authenticator(config.clients)
    services = discovery(assessor)
    base = (config.public_url or "").rstrip("/")
    origins = {origin.rstrip("/").lower() for origin in config.cors_origins}
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = LARGEST_REQUEST

    def caller() -> Client:
        return authenticator.client_of(
            request.headers.get("Authorization", ""), base + request.path
        )

    @app.get("/cds-services")
    def discover() -> Response:
        caller()
        return _json(services)

    @app.post("/cds-services/<service>")
    def call(service: str) -> Response:
        client = caller()
        if service not in HOOKS:
            abort(404, f"no such service; there are {' and '.join(HOOKS)}")
        hook = HOOKS[service]
        return _json({"cards": answer(assessor, client, hook, parse(_body(), hook))})

    @app.after_request
    def allow_origin(response: Response) -> Response:
        if origins:
            response.vary.add("Origin")
            if (origin := request.headers.get("Origin", "")).lower() in origins:
                response.headers["Access-Control-Allow-Origin"] = origin
                response.headers["Access-Control-Allow-Methods"] = "GET, POST"
                response.headers["Access-Control-Allow-Headers"] = (
                    "Authorization, Content-Type, X-Medplum"
                )
        return response

    app.register_error_handler(Exception, _error)
    return app


def _body() -> bytes:
    """In one read where the length is known: small reads would cost more than the decoding."""
    length = request.content_length
    if length is None or length > LARGEST_REQUEST:
        return request.get_data(cache=False)
    return request.input_stream.read(length)


def _json(body: object, status: int = 200) -> Response:
    headers = {"Cache-Control": "no-store"}
    return Response(msgspec.json.encode(body), status, headers, content_type="application/json")


def _error(error: Exception) -> Response:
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
        case HTTPException(code=413):
            return _outcome(413, f"the body is over {LARGEST_REQUEST // 2**20} MiB")
        case HTTPException(code=int(status)):
            return _outcome(status, error.description or error.name)
    # An exception's message may quote the chart, so only its type and place are logged.
    log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return _outcome(500, "the assessment failed; this says nothing about the patient's risk")


def _outcome(status: int, text: str) -> Response:
    issue = {
        "severity": "error",
        "code": _ISSUE_TYPES.get(status, "processing"),
        "diagnostics": text,
    }
    return _json({"resourceType": "OperationOutcome", "issue": [issue]}, status)
