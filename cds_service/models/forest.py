"""Walks all of a model's trees at once."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from cds_service.models.spec import Trees
from cds_service.models.spread import Array

Nodes = NDArray[np.intp]

MOST_DEPTH = 100
# Rows × trees at a time: small enough to stay in the processor's cache.
_AT_ONCE = 12_000


class Forest:
    """Every node in one set of arrays. A leaf leads to itself, so all walks are equally long."""

    def __init__(self, spec: Trees) -> None:
        """ValueError if they are not trees."""
        trees = spec.trees
        sizes = np.array([len(tree.input) for tree in trees])
        inputs = np.fromiter(chain.from_iterable(tree.input for tree in trees), np.intp)
        splits = np.flatnonzero(inputs >= 0)
        self.roots = np.cumsum(sizes) - sizes
        self.value = np.fromiter(chain.from_iterable(tree.value for tree in trees), float)
        self.input = np.maximum(inputs, 0)
        self._limit = np.full(len(inputs), np.inf)
        self._limit[splits] = [*chain.from_iterable(tree.left_up_to for tree in trees)]
        self._missing_right = np.zeros(len(inputs), bool)
        self._missing_right[splits] = [not left for tree in trees for left in tree.missing_left]
        # Each earlier tree has one node more than twice its splits: its root.
        tree_of = np.repeat(np.arange(len(trees)), sizes)[splits]
        self._left = np.arange(len(inputs))
        self._left[splits] = 2 * np.arange(len(splits)) + 1 + tree_of
        if (self._left[splits] <= splits).any():
            raise ValueError("a tree has a node that nothing leads to")
        self.depth = self._depth(inputs)

    def _depth(self, inputs: Nodes) -> int:
        nodes = self.roots
        for depth in range(MOST_DEPTH + 1):
            left = self._left[nodes[inputs[nodes] >= 0]]
            if not len(left):
                return depth
            nodes = np.concatenate([left, left + 1])
        raise ValueError(f"a tree is more than {MOST_DEPTH} deep")

    def totals(self, rows: Array) -> Array:
        """For each row, the sum of the leaves that it reaches."""
        totals, step = np.empty(len(rows)), max(_AT_ONCE // len(self.roots), 1)
        for start in range(0, len(rows), step):
            *_, leaves = self._walk(rows[start : start + step])
            totals[start : start + step] = self.value.take(leaves).sum(axis=1)
        return totals

    def explain(self, row: Array) -> tuple[float, Array]:
        """Its total. Each split credits its input with the change that it makes to the mean."""
        path = np.concatenate([*self._walk(row[np.newaxis])])
        values = self.value.take(path)
        steps = np.diff(values, axis=0).ravel()
        shares = np.bincount(self.input.take(path[:-1]).ravel(), steps, len(row))
        return float(values[-1].sum()), shares.astype(float)

    def _walk(self, rows: Array) -> Iterator[Nodes]:
        """At each depth, the node of each row in each tree."""
        cells, gaps = rows.ravel(), np.isnan(rows).any()
        starts = np.arange(len(rows))[:, np.newaxis] * rows.shape[1]
        nodes = np.tile(self.roots, (len(rows), 1))
        yield nodes
        for _ in range(self.depth):
            values = cells.take(self.input.take(nodes) + starts)
            right = values > self._limit.take(nodes)
            if gaps:
                right |= np.isnan(values) & self._missing_right.take(nodes)
            nodes = self._left.take(nodes) + right
            yield nodes
