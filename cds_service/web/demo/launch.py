"""Starts the mock EHR and the real service on one loopback port."""

import signal
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.exceptions import Forbidden
from werkzeug.serving import WSGIRequestHandler, make_server

from cds_service.errors import BadInput
from cds_service.web.demo.app import create_app
from cds_service.web.demo.cds_client import CdsClient
from cds_service.web.demo.ehr import Ehr
from cds_service.web.demo.fixture_records import FixtureRecords
from cds_service.web.demo.oauth import AuthServer, Registration
from cds_service.web.demo.server_records import TIMEOUT_SECONDS, connect
from cds_service.web.demo.service import empty_store, service_for
from cds_service.web.site import create_app as create_site

_HOST = "127.0.0.1"
_SERVICE_PATHS = "cds-services", "app", "models"


def run(server: str | None, port: int) -> None:
    """Serves until Ctrl-C or SIGTERM."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(server, port) as url:
        print(f"The demo is at {url} (Ctrl-C stops it)", flush=True)
        while True:
            time.sleep(1)


@contextmanager
def serving(server: str | None, port: int) -> Iterator[str]:
    """Serves in the background, and yields the demo's URL."""
    with _listen(port) as listener, TemporaryDirectory() as folder:
        port = listener.getsockname()[1]
        url = f"http://{_HOST}:{port}".removesuffix(":80")
        site = _site(_ehr(url, server), port, Path(folder))
        # Given a bound socket, Werkzeug does not exit the process over a busy port.
        http = make_server(
            _HOST, port, site, threaded=True, request_handler=_Quiet, fd=listener.fileno()
        )
        thread = threading.Thread(target=http.serve_forever, args=(0.05,), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            http.shutdown()
            thread.join()


def _listen(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise BadInput(f"--port {port}: a port is a number from 0 to 65535.")
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        raise BadInput(
            f"Port {port} is in use or not allowed. Choose another with --port, "
            "or --port 0 for any free one."
        ) from error


def _ehr(url: str, server: str | None) -> Ehr:
    client = CdsClient(url, timeout_seconds=TIMEOUT_SECONDS + 10)
    if server is None:
        auth = AuthServer(url, Registration(f"{url}/app/callback"))
        return Ehr(FixtureRecords(), client, auth.fhir_base, auth)
    records = connect(server)
    return Ehr(records, client, records.base, None)


def _site(ehr: Ehr, port: int, folder: Path) -> WSGIApplication:
    # A page whose own name has been pointed at 127.0.0.1 still sends that name as Host.
    hosts = [f"{name}:{port}".removesuffix(":80") for name in (_HOST, "localhost")]
    stranger = Forbidden(f"The demo answers only at http://{_HOST}:{port}")
    service = service_for(ehr, tuple(f"http://{host}" for host in hosts), folder)
    service_app, ward_lock = create_site(service), threading.Lock()
    ehr_app = create_app(ehr, on_reset=lambda: empty_store(service))

    def site(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ.get("HTTP_HOST", "").removesuffix(":80") not in hosts:
            return stranger(environ, start_response)
        if ehr.auth and environ["PATH_INFO"] == "/app/worklist/api/view":
            # Imported and run only now, so that the demo starts no slower for it.
            from cds_service.web.demo.ward import keep_lists_current

            with ward_lock:
                keep_lists_current(service, folder)
        is_service = environ["PATH_INFO"][1:].partition("/")[0] in _SERVICE_PATHS
        return (service_app if is_service else ehr_app)(environ, start_response)

    return site


class _Quiet(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Request lines would bury the URL in the terminal, and they name patients."""
