"""Which addresses may be called."""

import re
from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

_PORTS = {"http": 80, "https": 443}
# URL parsers disagree on these, so the host checked might not be the host called.
_AMBIGUOUS = re.compile(r"[\\\s@]")


def _split(url: str) -> tuple[tuple[str, str, int], list[str]] | None:
    """The origin and the path's segments; None if it is not a plain HTTP address."""
    try:
        parts = urlsplit(url)
        origin = parts.scheme, parts.hostname or "", parts.port or _PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None
    # Some servers take a backslash for a slash.
    path = unquote(parts.path).replace("\\", "/").rstrip("/").split("/")
    plain = origin[1] and not _AMBIGUOUS.search(parts.netloc + parts.path)
    return (origin, path) if plain and not any(step.startswith("..") for step in path) else None


def is_within(url: str, base: str) -> bool:
    inner, outer = _split(url), _split(base)
    if inner is None or outer is None:
        return False
    return inner[0] == outer[0] and inner[1][: len(outer[1])] == outer[1]


def is_same(url: str, base: str) -> bool:
    return (parts := _split(url)) is not None and parts == _split(base)


def is_same_origin(url: str, base: str) -> bool:
    inner, outer = _split(url), _split(base)
    return inner is not None and outer is not None and inner[0] == outer[0]


def is_web_address(url: str) -> bool:
    return _split(url) is not None


def why_unsafe(url: str, plain_http_hosts: Collection[str]) -> str:
    """Why patient data may not travel to that address; empty if it may."""
    if (split := _split(url)) is None:
        return f"{url!r} is not an http or https address"
    scheme, host, _ = split[0]
    if scheme == "https" or _is_loopback(host) or host in map(str.lower, plain_http_hosts):
        return ""
    return f"{url!r} is plain HTTP; use https, or list {host!r} in plain_http_hosts"


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
