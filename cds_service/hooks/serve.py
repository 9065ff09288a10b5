"""Runs the service on Granian, whose HTTP side is compiled and holds no thread for an idle peer."""

import gc
import logging
import multiprocessing
import os
import shutil
import socket
import threading
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory

from flask import Flask
from granian import Granian
from granian.constants import HTTPModes, Interfaces, RuntimeModes
from granian.http import HTTP1Settings
from granian.log import LogLevels

from cds_service.config import Config
from cds_service.errors import BadInput
from cds_service.hooks import logs
from cds_service.hooks.keys import MOST_WAITING
from cds_service.hooks.metrics import SHARED_FOLDER
from cds_service.hooks.protocol import most_calls
from cds_service.hooks.replay import memory_file
from cds_service.hooks.service import Service
from cds_service.store.engines import Unavailable, check_folder
from cds_service.store.migrate import migrate

log = logging.getLogger(__name__)

# How long calls in flight get to finish after SIGTERM.
DRAIN_SECONDS = 25
# Longer than a proxy keeps an idle connection, so that the proxy is the one to close it.
IDLE_SECONDS = 150
_SPARE_THREADS = 64
_WORKER_ENVIRONMENT = {
    # glibc would map fresh memory for each large request, which costs more than decoding it.
    "MALLOC_MMAP_THRESHOLD_": str(16 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(32 * 2**20),
    "MALLOC_ARENA_MAX": "2",
}


def serve(
    create_app: Callable[[Service], Flask], config: Config, host: str, port: int, workers: int
) -> None:
    address = _free_address(host, port)
    _check(config)
    # Threads start only when needed. There are enough for every client to reach its bound.
    threads = sum(most_calls(len(c.fhir_servers)) + MOST_WAITING for c in config.clients)
    with TemporaryDirectory(prefix="delirium-cds-metrics-") as folder:
        os.environ.update(_WORKER_ENVIRONMENT | dict(os.environ) | {SHARED_FOLDER: folder})
        server = Granian(
            "delirium-cds",
            *address,
            interface=Interfaces.WSGI,
            http=HTTPModes.http1,
            http1_settings=HTTP1Settings(header_read_timeout=IDLE_SECONDS * 1000),
            websockets=False,
            runtime_mode=RuntimeModes.st,
            workers=workers,
            blocking_threads=threads + _SPARE_THREADS,
            backpressure=threads + 4096,
            respawn_failed_workers=True,
            workers_kill_timeout=DRAIN_SECONDS,
            log_level=LogLevels.error,
            log_dictconfig={"handlers": {}, "loggers": {}},
        )
        log.info("listening on %s:%d", *address, extra={"fields": {"workers": workers}})
        server.serve(target_loader=partial(_start_worker, create_app, config), wrap_loader=False)
        log.info("stopped")


def _free_address(host: str, port: int) -> tuple[str, int]:
    """Granian would share a busy port with another copy of the service, and not say so."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as probe:
            return probe.getsockname()[0], probe.getsockname()[1]
    except OSError as error:
        raise BadInput(f"cannot listen on {host}:{port}: {error.strerror}") from None


def _check(config: Config) -> None:
    """What is set up wrongly stops the start. A store that is only down does not."""
    engine = Service(config, memory_file(config.store)).keeper.database.engine
    check_folder(engine)
    if not config.clients:
        log.warning("the configuration lists no clients, so every call will be refused")
    try:
        migrate(engine)
    except Unavailable as error:
        log.error("starting without the store, which is tried again with each call: %s", error)


def _start_worker(create_app: Callable[[Service], Flask], config: Config) -> Flask:
    logs.configure()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    service = Service(config, memory_file(config.store))
    app = create_app(service)
    purge = partial(service.keeper.purge_for_ever, config.retention_days)
    threading.Thread(target=purge, daemon=True).start()
    # The tables live as long as the process: keep them out of the collector's way.
    gc.freeze()
    return app


def _end_with_parent() -> None:
    """A worker that outlived a killed parent would keep the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(os.environ[SHARED_FOLDER], ignore_errors=True)
        os._exit(1)
