"""The knee model, from its authors' file. They state no licence, so the trees are not shipped."""

import numpy as np
from msgspec.structs import replace

from cds_service.models import xgboost_json, xgboost_pickle
from cds_service.models.build import ASSOCIATION, OUR_FALL_RISK, digest
from cds_service.models.catalogue import described
from cds_service.models.checks import check
from cds_service.models.recipes import RECIPES
from cds_service.models.spec import Attributes, Model, Source, Trees
from cds_service.terminology.tables import suggestion

_INPUTS = RECIPES["knee"].inputs
# What the authors' pickle and a JSON made from it call them, in the same order.
_THEIRS = (
    (
        "age",
        "serum albumin",
        "falldown risk",
        "number of hypnotics and sedatives drugs",
        "total number of drugs",
        "neurologic disorders",
        "depression",
    ),
    ("age", "albumin_g_dl", "fall_risk", "n_hypnotics_sedatives", "n_drugs", "neurologic"),
    [f"f{n}" for n in range(len(_INPUTS))],
)
_OURS = {name: _INPUTS[n] for names in (_INPUTS, *_THEIRS) for n, name in enumerate(names)}
# Of the authors' trees. Only they may be shown with the paper's figures.
_AUTHORS = "0e37eba4"


def knee_of_pickle(pickled: bytes) -> Model:
    model = _knee(*xgboost_pickle.named_trees(pickled, _INPUTS))
    if model.origin != "published":
        raise ValueError("its trees differ from the authors', so it is damaged or not theirs")
    return model


def knee_of_json(text: str) -> Model:
    return _knee(*xgboost_json.named_trees(text, _INPUTS))


def _knee(trees: Trees, columns: list[str]) -> Model:
    if len(columns) not in (0, len(_INPUTS)):
        raise ValueError(f"it names {len(columns)} inputs, not {len(_INPUTS)}")
    trees = replace(trees, inputs=tuple(map(_our_name, columns)) or _INPUTS)
    model = described("knee", trees)
    check(model)
    return model if _fingerprint(trees) == _AUTHORS else _of_others(model)


def _fingerprint(trees: Trees) -> str:
    """The same for the pickle and for JSON, which rounds the leaves to decimals."""
    splits = [(tree.input, tree.left_up_to, tree.missing_left) for tree in trees.trees]
    leaves = [
        v for tree in trees.trees for n, v in zip(tree.input, tree.value, strict=True) if n < 0
    ]
    return digest(trees.inputs, splits, np.array([trees.base + 0.0, *leaves], np.float32).tolist())


def _our_name(column: str) -> str:
    if (name := column[:80].lower()) not in _OURS:
        raise ValueError(f"unknown input {column[:80]!r}{suggestion(name, _INPUTS)}")
    return _OURS[name]


def _of_others(model: Model) -> Model:
    """The paper's figures and threshold say nothing of other trees."""
    unproven = "These are not the knee paper's trees, and what they were fitted on is not recorded."
    return replace(
        model,
        origin="imported",
        name="Imported knee arthroplasty",
        version=digest(model.scorer),
        threshold=None,
        source=Source(weights="An XGBoost file.", distributions=model.source.distributions),
        cautions={"always": unproven},
        limits=(unproven, OUR_FALL_RISK, ASSOCIATION),
        validations=(),
        attributes=Attributes(),
    )
