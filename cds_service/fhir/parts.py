"""Parts of a resource that stay JSON until they are needed, as most never are."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
Json = bytes | msgspec.Raw

ABSENT = msgspec.Raw()
# What broken JSON raises, beside a value of the wrong type.
NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_LISTS = {"coding", "component", "contained", "dosage", "dosageInstruction", "ingredient", "note"}
_LISTS |= {"basedOn", "identifier", "participant", "reasonReference"}
_LISTS |= {"communication", "content", "relatesTo"}

# The first half of a surrogate pair with no second after it, or a second with no first before it.
_HALF_PAIR = re.compile(rb"(?i)\\ud(?:[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]..\\ud)[c-f]\w\w)")


def allowing_cut_text(decode: Callable[[Json], T], text: Json) -> T:
    """A sender that shortens text can cut an emoji in half. JSON allows that; msgspec does not."""
    try:
        return decode(text)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return decode(_HALF_PAIR.sub(rb"\\ufffd", bytes(text)))


def part_reader(kind: type[T], name: str) -> Callable[[Json], T | None]:
    """It gives None for a part that is absent or malformed."""
    decode = msgspec.json.Decoder(kind, strict=False).decode

    def read(text: Json) -> T | None:
        try:
            return decode(text) if text else None
        except NOT_JSON:
            with suppress(*NOT_JSON):
                return decode(msgspec.json.encode(mended(msgspec.json.decode(text), name)))
            return None

    return read


def as_keys(parts: Iterable[msgspec.Raw]) -> list[bytes]:
    """Raw has no hash. Adding copies it in a third of the time that bytes() takes."""
    return [b"" + part for part in parts]


def is_malformed(text: Json, read: Callable[[Json], object]) -> bool:
    return bytes(text) not in (b"", b"null") and read(text) is None


def mended(value: Any, name: str = "") -> Any:
    """Without the nulls that some write for empty fields, and with a lone item as a list."""
    if isinstance(value, list):
        return [mended(item) for item in value if item is not None]
    if not isinstance(value, dict):
        return value
    fields = {key: mended(item, key) for key, item in value.items() if item is not None}
    return [fields] if name in _LISTS else fields
