"""Runs the service on gunicorn."""

import gc
import socket

from flask import Flask
from gunicorn.app.base import BaseApplication

from cds_service.errors import BadInput

# Most of a call's time can be spent waiting for the EHR's server.
THREADS = 16


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    def __init__(self, app: Flask, settings: dict[str, object]) -> None:
        self._app = app
        self._settings = settings
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._settings.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        return self._app


def serve(app: Flask, host: str, port: int, workers: int) -> None:
    # Bound here, because gunicorn would retry for seconds and not say what to change.
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise BadInput(f"cannot listen on {host}:{port}: {error.strerror}") from None
    # The tables live as long as the process: keep them shared, and out of the collector's way.
    gc.freeze()
    settings: dict[str, object] = {
        "bind": f"fd://{listener.detach()}",
        "workers": workers,
        "threads": THREADS,
        "control_socket_disable": True,
    }
    _Gunicorn(app, settings).run()
