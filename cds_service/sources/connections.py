"""Pooled connections on which every wait ends by the deadline of the request that uses them."""

import http.client
import io
import logging
import os
import socket
import threading
import time
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import urllib3
from requests import utils
from urllib3.connection import HTTPConnection, HTTPSConnection

_KEPT_PER_HOST = 64
# Firewalls drop idle connections without a word, and a request on one would wait in vain.
IDLE_SECONDS = 30
_CA_VARIABLES = "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"

# The terms of this thread's request. The deadline is on the monotonic clock.
DEADLINE = ContextVar[float]("deadline")
REUSE = ContextVar[bool]("reuse")

# Its debug lines and warnings hold the URL, and with it the patient's id.
logging.getLogger("urllib3").setLevel(logging.ERROR)
_lock = threading.Lock()


class BadSetting(Exception):
    """The environment's proxy or CA bundle is unusable."""


def time_left() -> float:
    if (left := DEADLINE.get() - time.monotonic()) <= 0:
        raise TimeoutError
    return left


def pool_for(url: str) -> urllib3.HTTPConnectionPool:
    """Only HTTPS uses a proxy: in its tunnel, the proxy sees neither token nor chart."""
    parts = urlsplit(url)
    proxy = authorities = ""
    if parts.scheme == "https":
        proxy = os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY", "")
        if proxy and utils.should_bypass_proxies(url, None):
            proxy = ""
        named = filter(None, map(os.environ.get, _CA_VARIABLES))
        authorities = next(named, utils.DEFAULT_CA_BUNDLE_PATH)
    with _lock:
        # By process, so that forked workers share no socket.
        pools = _pools(os.getpid(), proxy, authorities)
    return pools.connection_from_host(parts.hostname, parts.port, parts.scheme)


@cache
def _pools(_process: int, proxy: str, authorities: str) -> urllib3.PoolManager:
    options: dict[str, Any] = {"num_pools": 256, "maxsize": _KEPT_PER_HOST}
    if authorities:
        context = options["ssl_context"] = urllib3.util.create_urllib3_context()
        try:
            kind = "capath" if Path(authorities).is_dir() else "cafile"
            context.load_verify_locations(**{kind: authorities})
        except OSError:
            raise BadSetting("our CA bundle cannot be read") from None
    pools = _through(proxy, options) if proxy else urllib3.PoolManager(**options)
    pools.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}
    return pools


def _through(proxy: str, options: dict[str, Any]) -> urllib3.ProxyManager:
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    # Inside TLS to the proxy, urllib3 reads in a loop of its own, which no deadline would end.
    if not proxy.startswith("http://"):
        raise BadSetting("our HTTPS_PROXY is not an http:// address")
    user, password = utils.get_auth_from_url(proxy)
    headers = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}" if user else None)
    # Without socket_options, urllib3 would hold back small writes to a proxy.
    nodelay = HTTPConnection.default_socket_options
    return urllib3.ProxyManager(proxy, proxy_headers=headers, socket_options=nodelay, **options)


class _Reader(io.RawIOBase):
    """A socket's timeout starts anew with each byte that drips in, so it is set for each read."""

    def __init__(self, sock: socket.socket, stream: io.RawIOBase) -> None:
        self._sock, self._stream = sock, stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._sock.settimeout(time_left())
        count = self._stream.readinto(buffer)
        # After a proxy's reply comes the TLS handshake, which takes the socket's timeout.
        self._sock.settimeout(time_left())
        return count

    def close(self) -> None:
        self._stream.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp = io.BufferedReader(_Reader(sock, self.fp.detach()), 2**16)


class _Connection(HTTPConnection):
    response_class = _Response
    _used = 0.0

    @property
    def is_connected(self) -> bool:
        """The pool asks this before it reuses a connection."""
        recent = time.monotonic() - self._used < IDLE_SECONDS
        return REUSE.get() and recent and super().is_connected

    def request(self, *args: Any, **options: Any) -> None:
        self._used = time.monotonic()
        self.timeout = time_left()
        super().request(*args, **options)

    def _new_conn(self) -> socket.socket:
        """A host's addresses share the time. urllib3 would give all of it to each."""
        found = socket.getaddrinfo(self._dns_host.strip("[]"), self.port, type=socket.SOCK_STREAM)
        while True:
            address = str(found.pop(0)[4][0]), self.port
            share = time_left() / 2 if found else time_left()
            try:
                sock = urllib3.util.connection.create_connection(
                    address, share, socket_options=self.socket_options
                )
            except OSError:
                if not found:
                    raise
            else:
                sock.settimeout(max(DEADLINE.get() - time.monotonic(), 0.001))
                return sock


class _TlsConnection(_Connection, HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TlsConnection
