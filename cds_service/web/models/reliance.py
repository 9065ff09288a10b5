"""What a model leans on most, where its inputs have no one weight that can be put in words."""

from collections import Counter
from typing import NamedTuple

from cds_service.advice.text import sentence
from cds_service.models.spec import Linear, Model, Trees
from cds_service.terminology.terminology import Terminology

_MOST_SHOWN = 20


class Reliance(NamedTuple):
    # What the shares are of.
    basis: str
    # By measure or drug, the largest first.
    shares: list[tuple[str, float]]
    others: int


def subjects(model: Model, terms: Terminology) -> dict[str, str]:
    """For each input, the name of what it measures."""
    names = [variable.name for variable in model.inputs]
    if model.recipe == "daily":
        from cds_service.features.daily import daily_inputs

        return {name: daily_inputs(terms.tables)[name].subject_label for name in names}
    if model.recipe == "actions":
        from cds_service.terminology.actions import action_inputs

        return {name: sentence(action_inputs(terms.tables)[name].label) for name in names}
    measures = terms.observations.measures
    return {name: sentence(measures[name].name.removesuffix(" in months")) for name in names}


def reliance(scorer: Linear | Trees, subject: dict[str, str]) -> Reliance:
    amounts: dict[str, float] = dict.fromkeys(subject.values(), 0)
    if isinstance(scorer, Trees):
        basis = f"the splits in its {len(scorer.trees):,} trees"
        for place, count in Counter(n for tree in scorer.trees for n in tree.input).items():
            if place >= 0:
                amounts[subject[scorer.inputs[place]]] += count
    else:
        basis = "its weights, whatever their sign"
        for term in scorer.terms:
            amounts[subject[term.input]] += abs(term.weight)
    total = sum(amounts.values())
    shares = sorted(((k, v / total) for k, v in amounts.items() if v), key=lambda pair: -pair[1])
    return Reliance(basis, shares[:_MOST_SHOWN], len(shares[_MOST_SHOWN:]))
