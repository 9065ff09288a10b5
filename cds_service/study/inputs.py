"""The inputs that each recipe chooses among, as a report describes them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from cds_service.errors import BadInput
from cds_service.features.daily import daily_inputs
from cds_service.features.registry import FEATURES
from cds_service.models.recipes import RECIPES
from cds_service.terminology.actions import action_inputs
from cds_service.terminology.tables import suggestion
from cds_service.terminology.terminology import Terminology


class About(NamedTuple):
    label: str
    # What it is a statistic of, if there are others of the same.
    subject: str = ""
    unit: str = ""
    scale: str = "measured"
    lowest: float = -math.inf
    highest: float = math.inf
    # Its 0 says that a drug was not given.
    is_dose: bool = False
    is_keyword: bool = False


def candidates(recipe: str, terms: Terminology) -> dict[str, About]:
    found = possible(recipe, terms)
    return {name: found[name] for name in RECIPES[recipe].inputs or found}


def described(recipe: str, names: Iterable[str], terms: Terminology) -> dict[str, About]:
    """A model's own inputs."""
    found = possible(recipe, terms)
    for name in names:
        if name not in found:
            raise BadInput(f"the model has the unknown input {name!r}{suggestion(name, found)}")
    return {name: found[name] for name in names}


def possible(recipe: str, terms: Terminology) -> dict[str, About]:
    if recipe == "daily":
        return {
            name: About(one.label, one.subject_label, one.unit, is_dose=one.kind == "drug")
            for name, one in daily_inputs(terms.tables).items()
        }
    if recipe == "actions":
        actions = action_inputs(terms.tables).items()
        return {
            name: About(one.label, scale="score", lowest=0, is_keyword=one.kind == "keyword")
            for name, one in actions
        }
    return {
        name: About(m.name[:1].upper() + m.name[1:], "", m.unit, m.scale, m.lowest, m.highest)
        for name, m in terms.observations.measures.items()
        if name in FEATURES
    }
