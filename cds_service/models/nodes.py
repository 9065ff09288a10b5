"""Turns another library's tree into ours, which has one rule: left while value <= limit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cds_service.models.spec import Tree

_LARGEST = float(np.finfo(np.float32).max)


class Foreign(NamedTuple):
    """By node. The root is first, and a leaf has -1 on its left."""

    left: Sequence[int]
    right: Sequence[int]
    input: Sequence[int]
    threshold: Sequence[float]
    missing_left: Sequence[int]
    # Of a leaf.
    value: Sequence[float]
    # How much of the training data reached it.
    cover: Sequence[float]


def tree_of(nodes: Foreign, left_if_equal: bool) -> Tree:
    """Raises ValueError if they are not a tree."""
    if len({len(column) for column in nodes}) != 1 or not len(nodes.left):
        raise ValueError("a tree's lists do not fit together")
    order, seen = [0], {0}
    for node in order:
        if nodes.left[node] != -1:
            for child in (nodes.left[node], nodes.right[node]):
                if child in seen or not 0 < child < len(nodes.left):
                    raise ValueError("a tree has a loop, or a branch that leads nowhere")
                seen.add(child)
                order.append(child)
    splits = [node for node in order if nodes.left[node] != -1]
    if any(nodes.input[node] < 0 or math.isnan(nodes.threshold[node]) for node in splits):
        raise ValueError("a tree has a split with no input or no threshold")
    values = _means(nodes, order)
    return Tree(
        input=tuple(-1 if nodes.left[node] == -1 else nodes.input[node] for node in order),
        value=tuple(values[node] for node in order),
        left_up_to=_limits([nodes.threshold[node] for node in splits], left_if_equal),
        missing_left=tuple(1 if nodes.missing_left[node] else 0 for node in splits),
    )


def _means(nodes: Foreign, order: list[int]) -> dict[int, float]:
    values: dict[int, float] = {}
    for node in reversed(order):
        left, right = nodes.left[node], nodes.right[node]
        if not (math.isfinite(nodes.value[node]) and 0 <= nodes.cover[node] < math.inf):
            raise ValueError("a tree holds a value that is not a number")
        if left == -1:
            values[node] = nodes.value[node]
        else:
            both = nodes.cover[left] + nodes.cover[right]
            share = nodes.cover[left] / both if both else 0.5
            values[node] = values[right] + share * (values[left] - values[right])
    return values


def _limits(thresholds: list[float], left_if_equal: bool) -> tuple[float, ...]:
    """Both libraries round a value to 32 bits first. These limits decide alike without that."""
    exact = np.clip(thresholds, -_LARGEST / 2, _LARGEST / 2)
    nearest = exact.astype(np.float32)
    # XGBoost's thresholds have 32 bits themselves; scikit-learn's have 64.
    goes_left = (nearest <= exact) & left_if_equal
    last = np.where(goes_left, nearest, np.nextafter(nearest, np.float32(-np.inf)))
    halfway = (last.astype(float) + np.nextafter(last, np.float32(np.inf))) / 2
    rounds_down = halfway.astype(np.float32) == last
    return tuple(np.where(rounds_down, halfway, np.nextafter(halfway, -np.inf)).tolist())
