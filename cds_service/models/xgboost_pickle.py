"""Reads the booster inside a pickle from XGBoost 0.90. Nothing is unpickled, so nothing runs."""

import math
import pickletools
import struct
from collections.abc import Sequence
from itertools import islice
from typing import Any

from cds_service.models.checks import check_counts
from cds_service.models.nodes import Foreign, tree_of
from cds_service.models.spec import Trees
from cds_service.models.xgboost_json import OBJECTIVE

# The booster comes after about 150 of them.
_MOST_OPCODES = 2000
# C structs as XGBoost wrote them; "x" skips what we do not need.
_LEARNER = "<fIi8xi112x"  # base margin, inputs, classes, major version
_ENSEMBLE = "<i156x"  # trees
_TREE = "<ii140x"  # roots, nodes
_NODE = "<4xiiIf"  # left, right, input with the missing branch in its top bit, threshold or leaf
_STATISTICS = "<4xf8x"  # cover
_MISSING_LEFT = 1 << 31


def named_trees(pickled: bytes, names: Sequence[str]) -> tuple[Trees, list[str]]:
    """And what the file itself calls the columns. Raises ValueError."""
    raw, columns = _booster(pickled)
    reader = _Reader(raw)
    base, inputs, classes, major = reader.one(_LEARNER)
    if major or classes or (reader.text(), reader.text()) != (OBJECTIVE, "gbtree"):
        raise ValueError(f"it is not a {OBJECTIVE} gbtree of XGBoost 0.90; save it as JSON")
    if inputs != len(names):
        raise ValueError(f"it has {inputs} inputs, not {len(names)}")
    if not math.isfinite(base):
        raise ValueError("its base score is not a number")
    (count,) = reader.one(_ENSEMBLE)
    check_counts(count, 0)
    trees = tuple(tree_of(_nodes(reader), left_if_equal=False) for _ in range(count))
    # Each tree's class follows, so a miscount of the trees shows here.
    if any(group for (group,) in reader.many("<i", count)):
        raise ValueError("its booster is damaged")
    return Trees(tuple(names), trees, base=base), columns


def _booster(pickled: bytes) -> tuple[bytes, list[str]]:
    """It stops there: joblib puts arrays further on that are not pickle opcodes."""
    texts: list[str] = []
    try:
        for _, value, _ in islice(pickletools.genops(pickled), _MOST_OPCODES):
            if isinstance(value, bytes | bytearray) and "handle" in texts:
                return bytes(value), _columns(texts)
            if isinstance(value, str):
                texts.append(value)
    except (ValueError, OverflowError):
        raise ValueError("it is a damaged pickle, or holds no XGBoost model") from None
    raise ValueError("it is a pickle, but holds no XGBoost model")


def _columns(texts: list[str]) -> list[str]:
    if "feature_names" not in texts or "feature_types" not in texts:
        return []
    return texts[texts.index("feature_names") + 1 : texts.index("feature_types")]


class _Reader:
    def __init__(self, raw: bytes) -> None:
        self._rest = memoryview(raw)

    def many(self, layout: str, count: int) -> list[tuple[Any, ...]]:
        return list(struct.iter_unpack(layout, self._take(count * struct.calcsize(layout))))

    def one(self, layout: str) -> tuple[Any, ...]:
        return self.many(layout, 1)[0]

    def text(self) -> str:
        return bytes(self._take(*self.one("<Q"))).decode("latin-1")

    def _take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self._rest):
            raise ValueError("its booster is cut off or damaged")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken


def _nodes(reader: _Reader) -> Foreign:
    roots, count = reader.one(_TREE)
    if roots != 1 or count < 1:
        raise ValueError("its booster is damaged")
    left, right, splits, numbers = zip(*reader.many(_NODE, count), strict=True)
    inputs = [split & ~_MISSING_LEFT for split in splits]
    missing_left = [split >= _MISSING_LEFT for split in splits]
    cover = [hessian for (hessian,) in reader.many(_STATISTICS, count)]
    return Foreign(left, right, inputs, numbers, missing_left, numbers, cover)
