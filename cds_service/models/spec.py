"""The format of a model file."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0)]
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


class Validation(Part, frozen=True):
    """How the model did on one set of patients."""

    kind: Literal["training", "internal", "external", "local"]
    data: str
    patients: Count | None = None
    events: Count | None = None
    auc: Share | None = None
    # The 95% confidence interval.
    auc_interval: tuple[Share, Share] | None = None
    brier: Share | None = None
    # Where the model turns positive, which sensitivity and specificity refer to.
    threshold: Share | None = None
    sensitivity: Share | None = None
    specificity: Share | None = None


class Attributes(Part, frozen=True):
    """The 31 source attributes of 45 CFR 170.315(b)(11)(iv)(B), in order. Empty is not known."""

    developer: str = ""
    funding: str = ""
    output: str = ""
    output_type: str = ""
    intended_use: str = ""
    intended_patients: str = ""
    intended_users: str = ""
    decision_role: str = ""
    avoid: str = ""
    risks: str = ""
    training_criteria: str = ""
    sensitive_inputs: str = ""
    training_demographics: str = ""
    training_relevance: str = ""
    fairness_approach: str = ""
    bias_approach: str = ""
    external_setting: str = ""
    external_tester: str = ""
    external_demographics: str = ""
    external_process: str = ""
    internal_validity: str = ""
    internal_fairness: str = ""
    external_validity: str = ""
    external_fairness: str = ""
    outcome_studies: str = ""
    validity_monitoring: str = ""
    local_validity: str = ""
    fairness_monitoring: str = ""
    local_fairness: str = ""
    updates: str = ""
    corrections: str = ""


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
    validations: tuple[Validation, ...] = ()
    attributes: Attributes = Attributes()
    # For licensed weights: the model's page needs no login, so it leaves them out.
    private_weights: bool = False
