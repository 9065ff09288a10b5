"""The endpoints under /cds-services. They are plain WSGI: Flask would be a fifth of a call."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from werkzeug.exceptions import MethodNotAllowed, NotFound, ServiceUnavailable

from cds_service.hooks.auth import Caller
from cds_service.hooks.body import MIB, read_body
from cds_service.hooks.discovery import HOOKS, discovery
from cds_service.hooks.feedback import parse_feedback
from cds_service.hooks.observe import BEGAN, CLIENT, ROUTE
from cds_service.hooks.replies import JSON_HEADERS, error_reply
from cds_service.hooks.request import parse
from cds_service.hooks.service import WAITING_PER_SERVER, Service
from cds_service.hooks.slots import Slots

ROOT = "/cds-services"
LARGEST_CALL = 128 * MIB
LARGEST_FEEDBACK = MIB


class _Endpoint(NamedTuple):
    route: str
    method: str
    answer: Callable[[Caller, WSGIEnvironment], bytes]


def most_calls(servers: int) -> int:
    """How many calls of one client a worker takes at once."""
    return WAITING_PER_SERVER * (servers + 1)


class Protocol:
    def __init__(self, service: Service) -> None:
        config = service.config
        self._service = service
        self._base = (config.public_url or "").rstrip("/")
        self._origins = {origin.rstrip("/").lower() for origin in config.cors_origins}
        self._in_flight = {c.name: Slots(most_calls(len(c.fhir_servers))) for c in config.clients}
        services = msgspec.json.encode(discovery(service.assessor.queries))
        self._endpoints = {ROOT: _Endpoint("discovery", "GET", lambda *_: services)}
        for name, hook in HOOKS.items():
            self._endpoints |= {
                f"{ROOT}/{name}": _Endpoint(hook, "POST", partial(self._call, hook)),
                f"{ROOT}/{name}/feedback": _Endpoint("feedback", "POST", self._feedback),
            }

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        cors = self._cors(environ.get("HTTP_ORIGIN", "")) if self._origins else []
        try:
            body = self._answer(environ)
        except Exception as error:
            reply = error_reply(error)
            reply.headers.extend(cors)
            return reply(environ, start_response)
        start_response("200 OK", [*JSON_HEADERS, ("Content-Length", str(len(body))), *cors])
        return [body]

    def _answer(self, environ: WSGIEnvironment) -> bytes:
        path, method = environ["PATH_INFO"], environ["REQUEST_METHOD"]
        if (endpoint := self._endpoints.get(path)) is None:
            raise NotFound(f"no such service; there are {' and '.join(HOOKS)}")
        environ[ROUTE] = endpoint.route
        # A browser's preflight carries no token.
        if method == "OPTIONS":
            return b""
        if method != endpoint.method:
            raise MethodNotAllowed([endpoint.method], f"the method must be {endpoint.method}")
        authorization = environ.get("HTTP_AUTHORIZATION", "")
        caller = self._service.authenticator.caller_of(authorization, self._base + path)
        environ[CLIENT] = name = caller.client.name
        with self._in_flight[name] as free:
            if not free:
                raise ServiceUnavailable("this client has too many calls in flight")
            return endpoint.answer(caller, environ)

    def _call(self, hook: str, caller: Caller, environ: WSGIEnvironment) -> bytes:
        call = parse(read_body(environ, LARGEST_CALL), hook)
        return b'{"cards":%b}' % self._service.answer(caller, call, environ[BEGAN])

    def _feedback(self, caller: Caller, environ: WSGIEnvironment) -> bytes:
        items = parse_feedback(read_body(environ, LARGEST_FEEDBACK))
        self._service.keeper.add_feedback(caller.name, items)
        return b"{}"

    def _cors(self, origin: str) -> list[tuple[str, str]]:
        allowed = [
            ("Access-Control-Allow-Origin", origin),
            ("Access-Control-Allow-Methods", "GET, POST"),
            ("Access-Control-Allow-Headers", "Authorization, Content-Type, X-Medplum"),
        ]
        return [("Vary", "Origin"), *(allowed if origin.lower() in self._origins else ())]
