"""A model's source attributes, with their titles. The page and `models show` both print these."""

from itertools import count
from typing import NamedTuple

from cds_service.models.spec import Model
from cds_service.web.models.figures import NOT_KNOWN, summary

_TITLES = {
    "Details and output": {
        "developer": "Developer and contact",
        "funding": "Funding of the implementation",
        "output": "What it outputs",
        "output_type": "Type of output",
    },
    "Purpose": {
        "intended_use": "Intended use",
        "intended_patients": "Intended patients",
        "intended_users": "Intended users",
        "decision_role": "Role in the decision",
    },
    "Cautions": {
        "avoid": "When not to use it",
        "risks": "Known risks and limits",
    },
    "Development": {
        "training_criteria": "Who was in the training data",
        "sensitive_inputs": "Use of demographic, social and health-status inputs",
        "training_demographics": "Whom the training data represent",
        "training_relevance": "Relevance of the training data to this site",
    },
    "Fairness in development": {
        "fairness_approach": "How fair output was sought",
        "bias_approach": "How bias was managed",
    },
    "External validation": {
        "external_setting": "Data and setting",
        "external_tester": "Who tested it",
        "external_demographics": "Whom the external data represent",
        "external_process": "How it was tested",
    },
    "Performance": {
        "internal_validity": "Validity in internal test data",
        "internal_fairness": "Fairness in internal test data",
        "external_validity": "Validity in external data",
        "external_fairness": "Fairness in external data",
        "outcome_studies": "Studies of its effect on outcomes",
    },
    "Maintenance": {
        "validity_monitoring": "How validity is monitored, and how often",
        "local_validity": "Validity in this site's data",
        "fairness_monitoring": "How fairness is monitored, and how often",
        "local_fairness": "Fairness in this site's data",
    },
    "Updates": {
        "updates": "How it is updated, and how often",
        "corrections": "How often it is corrected when risks appear",
    },
}


class Attribute(NamedTuple):
    number: int
    title: str
    paragraphs: list[str]


def source_attributes(model: Model) -> dict[str, list[Attribute]]:
    """By group."""
    numbers = count(1)
    return {
        group: [Attribute(next(numbers), title, said(model, key)) for key, title in titles.items()]
        for group, titles in _TITLES.items()
    }


def said(model: Model, key: str) -> list[str]:
    """The attribute's own text, and what the rest of the file says to it."""
    figures = [summary(v) for v in model.validations if key == f"{v.kind}_validity"]
    limits = ["See also Limits, above."] if key == "risks" and model.limits else []
    own = getattr(model.attributes, key).strip()
    return [*filter(None, [*figures, own, *limits])] or [NOT_KNOWN]
