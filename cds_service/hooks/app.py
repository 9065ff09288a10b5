"""The service as an application: the protocol, the probes, and room for pages."""

from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from flask import Flask, Response, g, request
from prometheus_client import CONTENT_TYPE_LATEST

from cds_service.hooks.observe import CLIENT, ROUTE, observed
from cds_service.hooks.protocol import ROOT, Protocol
from cds_service.hooks.replies import error_reply, json_reply
from cds_service.hooks.service import Service


def create_app(service: Service) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.register_error_handler(Exception, error_reply)
    _add_probes(app, service)
    protocol, rest = Protocol(service), app.wsgi_app

    def dispatch(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        chosen = protocol if environ["PATH_INFO"].startswith(ROOT) else rest
        return chosen(environ, start_response)

    @app.after_request
    def say_what_it_was(response: Response) -> Response:
        request.environ |= {ROUTE: g.get("route", "other"), CLIENT: g.get("client")}
        return response

    app.wsgi_app = observed(dispatch, service.metrics)  # type: ignore[assignment, method-assign]
    return app


def _add_probes(app: Flask, service: Service) -> None:
    @app.get("/healthz")
    def health() -> Response:
        g.route = "probe"
        return json_reply(b'{"status":"ok"}')

    @app.get("/readyz")
    def readiness() -> Response:
        """Ready without the store too: taking the service out of use would cost the cards."""
        g.route = "probe"
        store = "up" if service.keeper.is_up() else "down"
        return json_reply(msgspec.json.encode({"status": "ready", "store": store}))

    @app.get("/metrics")
    def metrics() -> Response:
        g.route = "probe"
        service.metrics.store_up.set(service.keeper.is_up())
        service.daily.measure()
        return Response(service.metrics.text(), content_type=CONTENT_TYPE_LATEST)
