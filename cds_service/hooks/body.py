"""A request's body, within limits."""

import codecs
import gzip
import zlib
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO

from flask import Request, Response
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge, UnsupportedMediaType

from cds_service.fhir.decode import MOST_VALUES, is_too_fine
from cds_service.hooks.slots import Slots

MIB = 2**20
_MOST_DISCARDED = 256 * MIB
# Anyone can be refused, so only a few threads may wait for the rest of a body.
_discarding = Slots(16)


def read_body(request: Request, most: int) -> bytes:
    encoding = request.environ.get("HTTP_CONTENT_ENCODING", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise UnsupportedMediaType("Content-Encoding must be gzip, or absent")
    length, stream = request.content_length, request.input_stream
    if length is not None and length > most:
        raise _too_large(most)
    try:
        if length is not None:
            # Granian copies far less if it is given no size.
            body = stream.read() if _ends_by_itself(request) else stream.read(length)
        else:
            body = _read_at_most(stream.read, most) if _ends_by_itself(request) else b""
        if encoding == "gzip":
            body = _read_at_most(gzip.GzipFile(fileobj=BytesIO(body)).read, most)
    except (OSError, EOFError, zlib.error):
        raise BadRequest("the body is cut off, or is not valid gzip") from None
    if is_too_fine(body):
        raise RequestEntityTooLarge(f"the body holds over {MOST_VALUES:,} values")
    return body.removeprefix(codecs.BOM_UTF8)


def discard_rest(request: Request, response: Response) -> None:
    """Closing on a body that is still coming resets the connection, and the refusal is lost."""
    read = request.input_stream.read

    def discard() -> None:
        with _discarding as free, suppress(OSError):
            for _ in range(_MOST_DISCARDED // MIB if free else 0):
                if not read(MIB):
                    return

    if _ends_by_itself(request):
        response.call_on_close(discard)


def _ends_by_itself(request: Request) -> bool:
    """With other servers, a read past the body waits for ever."""
    return "wsgi.input_terminated" in request.environ


def _read_at_most(read: Callable[[int], bytes], most: int) -> bytes:
    body = BytesIO()
    while chunk := read(MIB):
        body.write(chunk)
        if body.tell() > most:
            raise _too_large(most)
    return body.getvalue()


def _too_large(most: int) -> RequestEntityTooLarge:
    return RequestEntityTooLarge(f"the body is over {most // MIB} MiB")
