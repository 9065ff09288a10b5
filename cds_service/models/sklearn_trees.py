"""Takes the trees out of a fitted scikit-learn classifier, without importing the library."""

import math
from collections.abc import Sequence
from typing import Any

from cds_service.models.nodes import Foreign, tree_of
from cds_service.models.spec import Tree, Trees
from cds_service.models.spread import Array


def trees_of_sklearn(fitted: Any, names: Sequence[str]) -> Trees:
    """A decision tree, a random or extra-trees forest, or gradient boosting, of two classes."""
    if len(fitted.classes_) != 2 or fitted.n_features_in_ != len(names):
        raise ValueError(f"it must have two classes and {len(names)} inputs")
    if hasattr(fitted, "init_"):
        return _boosted(fitted, names)
    trees = [member.tree_ for member in getattr(fitted, "estimators_", [fitted])]
    chances = (_tree(tree, tree.value[:, 0, 1] / tree.value[:, 0].sum(axis=1)) for tree in trees)
    return Trees(tuple(names), tuple(chances), combine="mean")


def _boosted(fitted: Any, names: Sequence[str]) -> Trees:
    if fitted.loss != "log_loss" or fitted.init is not None:
        raise ValueError("only gradient boosting with its default loss and start can be read")
    trees = [stage.tree_ for stage in fitted.estimators_[:, 0]]
    scaled = (_tree(tree, fitted.learning_rate * tree.value[:, 0, 0]) for tree in trees)
    without, with_it = fitted.init_.class_prior_
    return Trees(tuple(names), tuple(scaled), base=math.log(with_it / without))


def _tree(tree: Any, values: Array) -> Tree:
    columns = (
        tree.children_left,
        tree.children_right,
        tree.feature,
        tree.threshold,
        tree.missing_go_to_left,
        values,
        tree.weighted_n_node_samples,
    )
    return tree_of(Foreign(*(column.tolist() for column in columns)), left_if_equal=True)
