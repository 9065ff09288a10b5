"""Reads the JSON that XGBoost saves: https://xgboost.readthedocs.io/en/stable/tutorials/saving_model.html"""

import math
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from cds_service.models.checks import brief, check_counts
from cds_service.models.nodes import Foreign, tree_of
from cds_service.models.spec import Trees

OBJECTIVE = "binary:logistic"


class _Tree(Struct):
    left_children: list[int]
    right_children: list[int]
    split_indices: list[int]
    # A leaf's is its value.
    split_conditions: list[float]
    default_left: list[int | bool]
    sum_hessian: list[float]
    split_type: list[int] = []


class _Ensemble(Struct):
    trees: list[_Tree] = []


class _Booster(Struct):
    name: str
    model: _Ensemble = msgspec.field(default_factory=_Ensemble)


class _Parameters(Struct):
    base_score: str
    num_feature: str
    num_target: str = "1"


class _Objective(Struct):
    name: str


class _Learner(Struct):
    gradient_booster: _Booster
    learner_model_param: _Parameters
    objective: _Objective
    feature_names: list[str] = []
    attributes: dict[str, str] = {}


class _Saved(Struct):
    learner: _Learner


def trees_of_xgboost(raw: bytes | str, names: Sequence[str]) -> Trees:
    """`names` are ours for its columns. Raises ValueError if it cannot be scored alike."""
    return named_trees(raw, names)[0]


def named_trees(raw: bytes | str, names: Sequence[str]) -> tuple[Trees, list[str]]:
    """And what the file itself calls the columns."""
    try:
        learner = msgspec.json.decode(raw, type=_Saved).learner
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not XGBoost's JSON: {brief(error)}") from None
    booster, parameters = learner.gradient_booster, learner.learner_model_param
    if (booster.name, learner.objective.name, parameters.num_target) != ("gbtree", OBJECTIVE, "1"):
        raise ValueError(f"only gbtree models of one {OBJECTIVE} outcome can be read")
    if parameters.num_feature != str(len(names)):
        raise ValueError(f"it has {parameters.num_feature[:20]!r} inputs, not {len(names)}")
    trees = booster.model.trees
    check_counts(len(trees), sum(len(tree.left_children) for tree in trees))
    if any(any(tree.split_type) for tree in trees):
        raise ValueError("categorical splits cannot be read")
    if learner.attributes.get("best_iteration", str(len(trees) - 1)) != str(len(trees) - 1):
        raise ValueError("it was stopped early; save only the trees up to its best iteration")
    # Since XGBoost 3.1 it is a list of one.
    chance = float(parameters.base_score.strip("[]")[:40])
    if not 0 < chance < 1:
        raise ValueError("its base score is not a probability")
    converted = tuple(tree_of(_nodes(tree), left_if_equal=False) for tree in trees)
    base = math.log(chance / (1 - chance))
    return Trees(tuple(names), converted, base=base), learner.feature_names


def _nodes(tree: _Tree) -> Foreign:
    return Foreign(
        tree.left_children,
        tree.right_children,
        tree.split_indices,
        tree.split_conditions,
        tree.default_left,
        tree.split_conditions,
        tree.sum_hessian,
    )
