"""The format of a model file. docs/models.md describes it for those who write one."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

# The bounds keep every sum and square finite.
Number = Annotated[float, Meta(ge=-1e12, le=1e12)]
Positive = Annotated[float, Meta(ge=1e-12, le=1e12)]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0)]
Circumstance = Literal[
    "very_low_cognitive_total", "low_cognitive_total", "long_operation", "short_operation"
]
RecipeId = Literal["surge-ahead", "knee", "preop-logistic", "daily", "actions"]
LabelMethod = Literal["screen", "site", "icd", "kim", "keywords", "actions"]
MOST_VALUES = 1000


class Part(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Spread(Part, frozen=True):
    """How an input is distributed: as counts per value, or by its moments on a grid."""

    counts: Annotated[dict[Number, Positive], Meta(max_length=MOST_VALUES)] = {}
    mean: Number = 0
    sd: Number = 0
    lowest: Number = 0
    highest: Number = 0
    step: Positive = 1


class Variable(Part, frozen=True):
    """An input, and what stands in for it while it is unknown."""

    name: str
    # Without one, trees take their branch for missing values.
    default: Number | None = None
    unknown: Spread | None = None
    # The first circumstance that holds replaces `unknown`.
    unknown_if: dict[Circumstance, Spread] = {}
    # A value beyond these is scored as if it were at them.
    lowest: Number | None = None
    highest: Number | None = None


class Platt(Part, frozen=True):
    slope: Number = 1
    offset: Number = 0


class Term(Part, frozen=True):
    """weight × (transform(value + shift) − mean) / sd"""

    input: str
    weight: Number
    mean: Number = 0
    sd: Positive = 1
    transform: Literal["none", "square", "log"] = "none"
    shift: Number = 0


class Linear(Part, frozen=True, tag="linear"):
    intercept: Number
    terms: tuple[Term, ...]
    platt: Platt = Platt()

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.input for term in self.terms))


class Tree(Part, frozen=True):
    """Nodes row by row from the root: the children of split k are nodes 2k + 1 and 2k + 2."""

    # For each node, its input's place in `Trees.inputs`; -1 for a leaf.
    input: tuple[Annotated[int, Meta(ge=-1, le=1_000_000)], ...]
    # For each node. A split's is the mean of the leaves below it, which contributions need.
    value: tuple[Number, ...]
    # For each split, the greatest value that goes left, and whether a missing one does.
    left_up_to: tuple[float, ...]
    missing_left: tuple[Literal[0, 1], ...]


class Trees(Part, frozen=True, tag="trees"):
    inputs: tuple[str, ...]
    trees: tuple[Tree, ...]
    # Boosting sums log odds, from the base. A forest takes the mean of probabilities.
    combine: Literal["sum", "mean"] = "sum"
    base: Number = 0
    platt: Platt = Platt()


class HeldOut(Part, frozen=True):
    patients: Count
    patients_with_outcome: Count


class Provenance(Part, frozen=True):
    """A fit on a site's own patients. Its figures are from patients who were held out."""

    data: str
    label_method: LabelMethod
    patients: Count
    patients_with_outcome: Count
    rows: Count
    events: Count
    auroc: Share | None
    auroc_interval: tuple[Share, Share] | None
    brier: Share | None = None
    tables: dict[str, str] = {}
    learner: str = ""
    seed: int | None = None
    # Of the rows, and the date of the last: they tell whether other data are new to the model.
    digest: str = ""
    # Empty unless every row has a date.
    until: str = ""
    # Those whom the figures are from, if not all were held out in turn.
    held_out: HeldOut | None = None
    # The labels said only whether there was delirium at some time in the admission.
    whole_admission: bool = False


class Recalibration(Part, frozen=True):
    """The log odds become slope × log odds + intercept."""

    slope: Number
    intercept: Number
    fitted: Provenance


class Source(Part, frozen=True):
    citation: str = ""
    url: str = ""
    weights: str = ""
    distributions: str = ""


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
    # It fixes to whom the model applies.
    recipe: RecipeId
    name: str
    version: str
    outcome: str
    origin: Literal["published", "licensed", "imported", "site"]
    inputs: tuple[Variable, ...]
    scorer: Linear | Trees
    # Used instead while the CRP is known.
    with_crp: Linear | Trees | None = None
    # The model is positive above this probability.
    threshold: Share | None = None
    # The probabilities of the site's patients at evenly spaced ranks, from least to greatest.
    quantiles: Annotated[tuple[Share, ...], Meta(max_length=MOST_VALUES)] = ()
    fitted: Provenance | None = None
    recalibrations: Annotated[tuple[Recalibration, ...], Meta(max_length=10)] = ()
    # Marks for those who read the file. Taking one out changes nothing: see safety.py.
    unfit: tuple[str, ...] = ()
    ranks_only: bool = False
    source: Source = Source()
    # Groups of the operations table.
    trained_on: tuple[str, ...] = ()
    cautions: dict[Literal["always", "urgent", "cardiac", "untrained"], str] = {}
    limits: tuple[str, ...] = ()
    validations: tuple[Validation, ...] = ()
    attributes: Attributes = Attributes()
    # For licensed weights: the model's page needs no login, so it leaves them out.
    private_weights: bool = False

    @property
    def scorers(self) -> list[Linear | Trees]:
        return [self.scorer, *filter(None, [self.with_crp])]

    @property
    def fits(self) -> list[Provenance]:
        """Every fit on the site's patients, the first first."""
        return [*filter(None, [self.fitted]), *(step.fitted for step in self.recalibrations)]
