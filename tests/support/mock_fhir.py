"""A FHIR server that misbehaves on demand, which a real one cannot be made to do."""

import json
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

from tests.support.charts import HIP, bundle, draft_order, patient
from tests.support.ehr import hook_request

# Seconds. A test that waits for its deadline has a short one, which the other replies must meet.
AMPLE, SHORT = 30, 3


@dataclass
class Reply:
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: dict | bytes = field(default_factory=dict)


class MockFhir(ThreadingHTTPServer):
    """`replies` maps a path to a resource, a status, bytes, a Reply, or a function of the handler.

    A function that returns None has answered by itself, and its connection is closed.
    """

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.base = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/fhir"
        self.replies, self.requests, self.connections = {}, [], []
        self.before_each = lambda: None
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def verify_request(self, request, _):
        self.connections.append(request)
        return True

    def handle_error(self, *_):
        """A client that has given up is expected."""

    @property
    def paths(self):
        return sorted(_path(request) for request in self.requests)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # The requests so far on this connection.
    served = 0

    def do_GET(self):
        self.served += 1
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers))
        self.server.before_each()
        reply = self.server.replies.get(_path(self), 404 if "/" in _path(self) else bundle())
        while callable(reply):
            reply = reply(self)
        if reply is None:
            self.close_connection = True
            return
        if not isinstance(reply, Reply):
            reply = Reply(reply) if isinstance(reply, int) else Reply(body=reply)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        usual = {"Set-Cookie": "session=1", "Content-Length": len(body)}
        for name, value in (usual | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_CONNECT = do_GET

    def log_message(self, *_):
        pass


def _path(request):
    if "/" not in request.path:
        return request.path
    return urlsplit(request.path).path.removeprefix("/fhir").lstrip("/")


def request_for(server, prefetch=None, **fields):
    """Signing a hip operation, with access to the server."""
    access = {"fhirServer": server.base, "fhirAuthorization": {"access_token": "secret"}}
    return hook_request(patient(), signing=[draft_order(HIP)], prefetch=prefetch, **access | fields)


def page(*resources, then, **fields):
    return bundle(*resources, link=[{"relation": "next", "url": then}], **fields)


def redirect(url, status=302):
    return Reply(status, {"Location": url})


def in_turn(*replies):
    """The last is repeated."""
    left = list(replies)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


def hang(handler):
    handler.server.released.wait(60)


def drip(start, drop=b" "):
    def dripping(handler):
        handler.wfile.write(start)
        while not handler.server.released.wait(0.05):
            handler.wfile.write(drop)

    return dripping


def cut_off(text):
    return lambda handler: handler.wfile.write(text) and None


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.connection.close()
    handler.rfile.close()
