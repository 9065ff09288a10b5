"""Decodes one patient's records into fewer objects, as making and freeing them is the cost."""

from functools import cache
from typing import Literal

import msgspec

from cds_service.fhir.resources import Record

# Each of these is one shared string. A list that has any other is left to the plain decoder.
_UsualStatus = Literal[
    "active",
    "amended",
    "cancelled",
    "completed",
    "corrected",
    "draft",
    "entered-in-error",
    "final",
    "finished",
    "in-progress",
    "not-done",
    "on-hold",
    "planned",
    "preliminary",
    "registered",
    "stopped",
    "unknown",
]


@cache
def lean_decoder(kind: type[Record]) -> msgspec.json.Decoder[Record]:
    """It skips the subject, by which the records were sorted."""
    fields = [
        ("subject", None, msgspec.field(default=None, name="(skipped)")),
        ("status", _UsualStatus | None, None),
    ]
    lean = msgspec.defstruct(kind.__name__, fields, bases=(kind,))
    return msgspec.json.Decoder(lean, strict=False)
