"""Scores a linear model."""

import math
from collections.abc import Collection, Mapping
from functools import lru_cache

from cds_service.features.inputs import Input
from cds_service.models.result import Result
from cds_service.models.spec import Model, Term
from cds_service.models.spread import central_interval, distribution, variance

# An unknown input's name, and the least that it can be.
Unknowns = tuple[tuple[str, int], ...]


class LinearModel:
    def __init__(self, spec: Model) -> None:
        self.spec = spec
        self._terms = {term.input: term for term in spec.terms}
        # What the unknowns leave open depends on which they are, not on the patient's values.
        self._open = lru_cache(maxsize=4096)(self._left_open)

    def score(self, inputs: Mapping[str, Input], circumstances: Collection[str] = ()) -> Result:
        contributions, unknowns, settled = {}, [], self.spec.intercept
        for name, term in self._terms.items():
            given = inputs[name]
            if given.value is None:
                contributions[name] = _contribution(term, max(term.default, given.at_least))
                unknowns.append((name, given.at_least))
            else:
                contributions[name] = _contribution(term, given.value)
                settled += contributions[name]
        probability = self._probability(self.spec.intercept + sum(contributions.values()))
        low, high, order = self._open(tuple(unknowns), frozenset(circumstances))
        span = self._probability(settled + low), self._probability(settled + high)
        return Result(
            id=self.spec.id,
            probability=probability,
            range=span if unknowns else (probability, probability),
            ask=tuple(name for name in order if not inputs[name].declined),
            contributions=contributions,
            divided=any(self._terms[name].unknown == "either" for name in order),
        )

    def _probability(self, z: float) -> float:
        platt = self.spec.platt
        return (1 + math.tanh((platt.slope * z + platt.offset) / 2)) / 2

    def _left_open(
        self, unknowns: Unknowns, circumstances: frozenset[str]
    ) -> tuple[float, float, tuple[str, ...]]:
        """The interval of the unknown terms' sum, and their inputs by how much each varies."""
        low = high = 0.0
        drawn, variances = [], {}
        for name, at_least in unknowns:
            term = self._terms[name]
            shifted = (spread for when, spread in term.unknown_if.items() if when in circumstances)
            spread = next(shifted, term.unknown)
            if isinstance(spread, str):
                ends = _contribution(term, 0), _contribution(term, 1)
                low, high, variances[name] = low + min(ends), high + max(ends), math.inf
            else:
                values, chances = distribution(spread, at_least)
                drawn.append((term.weight * (values - term.mean) / term.sd, chances))
                variances[name] = variance(drawn[-1])
        below, above = central_interval(drawn)
        return low + below, high + above, tuple(sorted(variances, key=lambda n: -variances[n]))


def _contribution(term: Term, value: float) -> float:
    # Adding zero turns -0.0 into 0.0.
    return term.weight * (value - term.mean) / term.sd + 0.0
