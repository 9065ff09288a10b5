"""A request's body, within limits."""

import codecs
import gzip
import zlib
from collections.abc import Callable
from io import BytesIO

from flask import Request
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge, UnsupportedMediaType

MIB = 2**20


def read_body(request: Request, most: int) -> bytes:
    encoding = request.environ.get("HTTP_CONTENT_ENCODING", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise UnsupportedMediaType("Content-Encoding must be gzip, or absent")
    length = request.content_length
    if length is not None and length > most:
        raise _too_large(most)
    try:
        if length is not None:
            # In one read: small ones would cost more than the decoding.
            body = request.input_stream.read(length)
        else:
            chunked = "HTTP_TRANSFER_ENCODING" in request.environ
            body = _read_at_most(request.input_stream.read, most) if chunked else b""
        if encoding == "gzip":
            body = _read_at_most(gzip.GzipFile(fileobj=BytesIO(body)).read, most)
    except (OSError, EOFError, zlib.error):
        raise BadRequest("the body is cut off, or is not valid gzip") from None
    return body.removeprefix(codecs.BOM_UTF8)


def _read_at_most(read: Callable[[int], bytes], most: int) -> bytes:
    body = BytesIO()
    while chunk := read(MIB):
        body.write(chunk)
        if body.tell() > most:
            raise _too_large(most)
    return body.getvalue()


def _too_large(most: int) -> RequestEntityTooLarge:
    return RequestEntityTooLarge(f"the body is over {most // MIB} MiB")
