"""A FHIR server that misbehaves on demand, which a real one cannot be made to do."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.charts import bundle


class MockFhir(ThreadingHTTPServer):
    """`replies` maps a path to a resource, a status, bytes, or a function of the handler."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base = f"http://127.0.0.1:{self.server_port}/fhir"
        self.replies, self.requests = {}, []
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that has given up is expected."""

    @property
    def paths(self):
        return sorted(_path(request) for request in self.requests)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        reply = self.server.replies.get(_path(self), 404 if "/" in _path(self) else bundle())
        if callable(reply) and (reply := reply(self)) is None:
            return
        status, body = (reply, {}) if isinstance(reply, int) else (200, reply)
        self.send_response(status)
        self.send_header("Set-Cookie", "session=1")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


def _path(request):
    return urlsplit(request.path).path.removeprefix("/fhir").lstrip("/")
