"""Gives each request an id, a line in the log and its place in the metrics."""

import random
import time
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from cds_service.hooks import logs
from cds_service.hooks.body import discarding_rest
from cds_service.hooks.metrics import Metrics

# In the environ. The route is logged and never the path, which anyone can fill with anything.
BEGAN, CLIENT, ROUTE = "delirium_cds.began", "delirium_cds.client", "delirium_cds.route"


def observed(app: WSGIApplication, metrics: Metrics) -> WSGIApplication:
    def observe(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ[BEGAN] = began = time.monotonic()
        logs.request_id.set(request_id := random.randbytes(8).hex())
        status = 500

        def start(line: str, headers: list[tuple[str, str]], *failure: Any) -> Any:
            nonlocal status
            status = int(line[:3])
            return start_response(line, [*headers, ("X-Request-ID", request_id)], *failure)

        body = app(environ, start)
        seconds, route = time.monotonic() - began, environ.get(ROUTE, "other")
        metrics.requests(route, status).inc()
        metrics.seconds[route].observe(seconds)
        if route != "probe":
            ms = round(seconds * 1000, 1)
            logs.log_request(route=route, status=status, ms=ms, client=environ.get(CLIENT))
        return discarding_rest(environ, body) if status >= 400 else body

    return observe
