"""Likely values of unknown inputs, for a model whose range cannot be added up input by input."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from random import Random
from typing import NamedTuple

import numpy as np

from cds_service.models.forest import Nodes
from cds_service.models.spec import Variable
from cds_service.models.spread import EITHER, Array, Distribution, likely

MOST_DRAWS = 256
# To compare the unknown inputs, each takes this many values while the rest stay at their defaults.
_PROBES = 16


class Draws(NamedTuple):
    """Values of the unknown inputs. Rows that repeat are held, and so scored, once."""

    rows: Array
    # Which rows are the draws, under each answer on dementia. The default answer is first.
    by_answer: Nodes
    # For each unknown input, the rows in which it alone varies.
    probes: Nodes


def draws_for(unknowns: Sequence[tuple[Variable, int]], circumstances: frozenset[str]) -> Draws:
    """Always the same ones."""
    defaults = np.array([max(variable.default or 0, least) for variable, least in unknowns], float)
    either = [n for n, (variable, _) in enumerate(unknowns) if variable.name in EITHER]
    answers = [*product(*((defaults[n], 1 - defaults[n]) for n in either))]
    count = MOST_DRAWS // len(answers)
    drawn = np.tile(defaults, (len(answers), count, 1))
    drawn[:, :, either] = np.array(answers)[:, np.newaxis]
    probes = np.tile(defaults, (len(unknowns), _PROBES, 1))
    for n, (variable, least) in enumerate(unknowns):
        if n not in either:
            spread = likely(variable, least, circumstances)
            drawn[:, :, n] = _evenly(spread, count)[_shuffle(variable.name, count)]
            probes[n, :, n] = _evenly(spread, _PROBES)
    every = np.concatenate([part.reshape(-1, len(unknowns)) for part in (drawn, probes)])
    rows, places = np.unique(every, axis=0, return_inverse=True)
    of_draws, of_probes = np.split(places.ravel(), [len(answers) * count])
    return Draws(rows, of_draws.reshape(-1, count), of_probes.reshape(-1, _PROBES))


def _evenly(spread: Distribution, count: int) -> Array:
    """The middle value of each of so many equally likely parts."""
    values, chances = spread
    order = np.argsort(values)
    middles = (np.arange(count) + 0.5) / count
    return values[order][np.searchsorted(np.cumsum(chances[order]), middles)]


@cache
def _shuffle(name: str, count: int) -> Nodes:
    # Python keeps this sequence the same from release to release, which numpy does not promise.
    generator = Random(name)
    return np.argsort([generator.random() for _ in range(count)])
