"""The HTTP side of the service."""

import logging
import os
import time

import msgspec
from flask import Flask, Response, abort, g, request
from prometheus_client import CONTENT_TYPE_LATEST

from cds_service.hooks import logs
from cds_service.hooks.auth import Caller
from cds_service.hooks.body import MIB, discard_rest, read_body
from cds_service.hooks.discovery import HOOKS, discovery
from cds_service.hooks.feedback import parse_feedback
from cds_service.hooks.replies import error_reply, json_reply
from cds_service.hooks.request import parse
from cds_service.hooks.service import WAITING_PER_SERVER, Service
from cds_service.hooks.slots import Slots

log = logging.getLogger(__name__)

LARGEST_CALL = 128 * MIB
LARGEST_FEEDBACK = MIB
_ROUTES = {"discover": "discovery", "feedback": "feedback"}
_ROUTES |= dict.fromkeys(("health", "readiness", "metrics"), "probe")


def most_calls(servers: int) -> int:
    """How many calls of one client a worker takes at once."""
    return WAITING_PER_SERVER * (servers + 1)


def create_app(service: Service) -> Flask:
    app = Flask(__name__, static_folder=None)
    _add_hooks(app, service)
    _add_probes(app, service)
    _add_observation(app, service)
    if service.config.cors_origins:
        _add_cors(app, {origin.rstrip("/").lower() for origin in service.config.cors_origins})
    app.register_error_handler(Exception, error_reply)
    return app


def _add_hooks(app: Flask, service: Service) -> None:
    services = msgspec.json.encode(discovery(service.assessor.queries))
    base = (service.config.public_url or "").rstrip("/")
    in_flight = {c.name: Slots(most_calls(len(c.fhir_servers))) for c in service.config.clients}

    def caller(path: str) -> Caller:
        authorization = request.environ.get("HTTP_AUTHORIZATION", "")
        found = service.authenticator.caller_of(authorization, f"{base}/cds-services{path}")
        g.client = found.client.name
        return found

    def hook_of(name: str) -> str:
        return HOOKS.get(name) or abort(404, f"no such service; there are {' and '.join(HOOKS)}")

    @app.get("/cds-services")
    def discover() -> Response:
        caller("")
        return json_reply(services)

    @app.post("/cds-services/<name>")
    def call(name: str) -> Response:
        g.route = hook = hook_of(name)
        who = caller(f"/{name}")
        with in_flight[who.client.name] as free:
            if not free:
                abort(503, "this client has too many calls in flight")
            cards = service.answer(who, parse(read_body(request, LARGEST_CALL), hook), g.began)
        return json_reply(b'{"cards":%b}' % cards)

    @app.post("/cds-services/<name>/feedback")
    def feedback(name: str) -> Response:
        hook_of(name)
        who = caller(f"/{name}/feedback")
        with in_flight[who.client.name] as free:
            if not free:
                abort(503, "this client has too many calls in flight")
            items = parse_feedback(read_body(request, LARGEST_FEEDBACK))
            service.keeper.add_feedback(who.name, items)
        return json_reply(b"{}")


def _add_probes(app: Flask, service: Service) -> None:
    @app.get("/healthz")
    def health() -> Response:
        return json_reply(b'{"status":"ok"}')

    @app.get("/readyz")
    def readiness() -> Response:
        """Ready without the store too: taking the service out of use would cost the cards."""
        store = "up" if service.keeper.is_up() else "down"
        return json_reply(msgspec.json.encode({"status": "ready", "store": store}))

    @app.get("/metrics")
    def metrics() -> Response:
        service.metrics.store_up.set(service.keeper.is_up())
        return Response(service.metrics.text(), content_type=CONTENT_TYPE_LATEST)


def _add_observation(app: Flask, service: Service) -> None:
    @app.before_request
    def begin() -> None:
        g.began = time.monotonic()
        logs.request_id.set(os.urandom(8).hex())

    @app.after_request
    def end(response: Response) -> Response:
        """The route is logged and never the path, which anyone can fill with anything."""
        seconds, status = time.monotonic() - g.began, response.status_code
        route = g.get("route") or _ROUTES.get(request.endpoint or "", "other")
        response.headers.add("X-Request-ID", logs.request_id.get())
        service.metrics.requests.labels(route, status).inc()
        service.metrics.seconds[route].observe(seconds)
        if status >= 400:
            discard_rest(request, response)
        if route != "probe":
            fields = {"route": route, "status": status, "ms": round(seconds * 1000, 1)}
            log.info("request", extra={"fields": fields | {"client": g.get("client")}})
        return response


def _add_cors(app: Flask, origins: set[str]) -> None:
    @app.after_request
    def allow_origin(response: Response) -> Response:
        if not request.path.startswith("/cds-services"):
            return response
        response.vary.add("Origin")
        if (origin := request.headers.get("Origin", "")).lower() in origins:
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Allow-Methods"] = "GET, POST"
            response.headers["Access-Control-Allow-Headers"] = (
                "Authorization, Content-Type, X-Medplum"
            )
        return response
