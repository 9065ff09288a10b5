"""The format of a model file."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Positive = Annotated[float, Meta(gt=0)]
Circumstance = Literal[
    "very_low_cognitive_total", "low_cognitive_total", "long_operation", "short_operation"
]


class Part(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Spread(Part, frozen=True):
    """How an input is distributed: as counts per value, or by its moments on a grid."""

    counts: dict[int, Positive] = {}
    mean: float = 0
    sd: float = 0
    lowest: float = 0
    highest: float = 0
    step: Positive = 1


class Term(Part, frozen=True):
    input: str
    weight: float
    default: float
    # "either" is for a yes-or-no input so weighty that the range must cover both answers.
    unknown: Spread | Literal["either"]
    # The first circumstance that holds replaces `unknown`.
    unknown_if: dict[Circumstance, Spread] = {}
    mean: float = 0
    sd: Positive = 1


class Platt(Part, frozen=True):
    slope: Positive
    offset: float


class Source(Part, frozen=True):
    citation: str
    url: str
    weights: str
    distributions: str


class Model(Part, frozen=True):
    format: Literal[1]
    id: str
    name: str
    version: str
    outcome: str
    source: Source
    min_age: int
    # Groups of the operations table.
    trained_on: tuple[str, ...]
    cautions: dict[Literal["urgent", "cardiac", "untrained"], str]
    limits: tuple[str, ...]
    intercept: float
    platt: Platt
    terms: tuple[Term, ...]
