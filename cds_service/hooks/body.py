"""A request's body, within limits."""

import codecs
import gzip
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BytesIO
from typing import BinaryIO
from wsgiref.types import WSGIEnvironment

from werkzeug.exceptions import BadRequest, RequestEntityTooLarge, UnsupportedMediaType
from werkzeug.wsgi import ClosingIterator, get_content_length

from cds_service.fhir.decode import MOST_VALUES, is_too_fine
from cds_service.hooks.slots import Slots

MIB = 2**20
_MOST_DISCARDED = 256 * MIB
# Anyone can be refused, so only a few threads may wait for the rest of a body.
_discarding = Slots(16)


def read_body(environ: WSGIEnvironment, most: int) -> bytes:
    encoding = environ.get("HTTP_CONTENT_ENCODING", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise UnsupportedMediaType("Content-Encoding must be gzip, or absent")
    length = get_content_length(environ)
    stream: BinaryIO = environ["wsgi.input"]
    if length is not None and length > most:
        raise _too_large(most)
    try:
        if length is not None:
            # Granian copies far less if it is given no size.
            body = stream.read() if _ends_by_itself(environ) else stream.read(length)
        else:
            body = _read_at_most(stream.read, most) if _ends_by_itself(environ) else b""
        if encoding == "gzip":
            body = _read_at_most(gzip.GzipFile(fileobj=BytesIO(body)).read, most)
    except (OSError, EOFError, zlib.error):
        raise BadRequest("the body is cut off, or is not valid gzip") from None
    if is_too_fine(body):
        raise RequestEntityTooLarge(f"the body holds over {MOST_VALUES:,} values")
    return body.removeprefix(codecs.BOM_UTF8)


def discarding_rest(environ: WSGIEnvironment, reply: Iterable[bytes]) -> Iterable[bytes]:
    """Closing on a body that is still coming resets the connection, and the refusal is lost."""
    read = environ["wsgi.input"].read

    def discard() -> None:
        with _discarding as free, suppress(OSError):
            for _ in range(_MOST_DISCARDED // MIB if free else 0):
                if not read(MIB):
                    return

    return ClosingIterator(reply, discard) if _ends_by_itself(environ) else reply


def _ends_by_itself(environ: WSGIEnvironment) -> bool:
    """With other servers, a read past the body waits for ever."""
    return "wsgi.input_terminated" in environ


def _read_at_most(read: Callable[[int], bytes], most: int) -> bytes:
    body = BytesIO()
    while chunk := read(MIB):
        body.write(chunk)
        if body.tell() > most:
            raise _too_large(most)
    return body.getvalue()


def _too_large(most: int) -> RequestEntityTooLarge:
    return RequestEntityTooLarge(f"the body is over {most // MIB} MiB")
