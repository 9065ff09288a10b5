"""What a model must satisfy beyond its types, so that scoring it can neither fail nor hang."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import date

from cds_service.features.registry import FEATURES
from cds_service.models import safety
from cds_service.models.forest import Forest
from cds_service.models.recipes import PREOPERATIVE, RECIPES
from cds_service.models.spec import Linear, Model, Trees, Variable
from cds_service.models.spread import EITHER, distribution
from cds_service.terminology.tables import Tables, suggestion

MOST_TREES = 5000
MOST_NODES = 1_000_000
MOST_INPUTS = 50_000
# A card waits for 256 walks through every tree.
_MOST_STEPS_FOR_A_CARD = 50_000
# It names a file and a page.
_ID = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")
_PLAIN = re.compile(r"[^\x00-\x1f<>\[\]*_`\\|~]{1,300}")


def check(model: Model) -> None:
    """Raises ValueError with the first fault."""
    _check_identity(model)
    variables = {variable.name: variable for variable in model.inputs}
    _need(len(model.inputs) <= MOST_INPUTS, f"it has more than {MOST_INPUTS:,} inputs")
    _once(variable.name for variable in model.inputs)
    _need(all(name.isprintable() for name in variables), "an input's name is not printable")
    if preoperative := model.recipe in PREOPERATIVE:
        _known(model, FEATURES)
    for variable in model.inputs:
        if variable.lowest is not None and variable.highest is not None:
            _need(variable.lowest <= variable.highest, f"{variable.name}: lowest is above highest")
        if preoperative:
            _check_preoperative(variable)
    for scorer in model.scorers:
        _need(scorer.inputs, "it uses no input")
        for name in scorer.inputs:
            _need(name in variables, f"unknown input {name[:80]!r}: `inputs` does not list it")
        if isinstance(scorer, Linear):
            _check_linear(scorer, variables)
        else:
            _check_trees(scorer, preoperative)
    if model.with_crp:
        _need(preoperative and "crp" in variables, "with_crp needs the input crp")
    _need(sorted(model.quantiles) == list(model.quantiles), "its quantiles do not rise")
    if safety.ranks_only(model) and model.recipe != "actions":
        _need(len(model.quantiles) >= 9, "a model that only ranks needs at least 9 quantiles")
    if model.recipe not in PREOPERATIVE:
        _need(model.threshold is not None, "it has no threshold")


def check_id(name: str) -> None:
    rule = "up to 40 small letters, digits and hyphens"
    _need(_ID.fullmatch(name), f"{name[:80]!r} cannot be a model's id: use {rule}")


def check_names(model: Model, tables: Tables) -> None:
    """Of the inputs that a site's tables define."""
    if model.recipe == "daily":
        from cds_service.features.daily import daily_inputs

        _known(model, daily_inputs(tables))
    elif model.recipe == "actions":
        from cds_service.terminology.actions import action_inputs

        _known(model, action_inputs(tables))


def _known(model: Model, names: Collection[str]) -> None:
    for variable in model.inputs:
        if (name := variable.name[:80]) not in names:
            raise ValueError(f"unknown input {name!r}{suggestion(name, names)}")


def _check_identity(model: Model) -> None:
    check_id(model.id)
    for text in (model.name, model.outcome, *model.cautions.values()):
        rule = "1 to 300 characters on one line, without < > [ ] * _ ` | ~ or a backslash"
        _need(_PLAIN.fullmatch(text), f"{text[:40]!r} goes on a card, so it must be {rule}")
    if model.id in RECIPES or model.recipe not in PREOPERATIVE:
        _need(model.id == model.recipe, f"the id {model.id!r} does not go with {model.recipe!r}")
    if model.origin == "site" or model.recipe not in PREOPERATIVE:
        _need(model.fitted, "it does not record what it was fitted on")
    for fit in model.fits:
        possible = fit.patients_with_outcome <= min(fit.patients, fit.events)
        _need(possible and max(fit.patients, fit.events) <= fit.rows, "its counts do not add up")
        _need(not fit.until or _is_date(fit.until), "`until` must be a date like 2027-01-31")


def _is_date(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text < "9999"
    except ValueError:
        return False


def _check_preoperative(variable: Variable) -> None:
    name = variable.name
    _need(variable.default is not None, f"{name} has no default")
    if name in EITHER:
        _need(variable.default in (0, 1), f"the default of {name} must be 0 or 1")
        return
    if variable.unknown is None:
        raise ValueError(f"{name} has no distribution for when it is unknown")
    try:
        for spread in (variable.unknown, *variable.unknown_if.values()):
            distribution(spread)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{name} has an impossible distribution") from None


def _check_linear(scorer: Linear, variables: dict[str, Variable]) -> None:
    _once(f"{term.input} ({term.transform})" for term in scorer.terms)
    for term in scorer.terms:
        variable = variables[term.input]
        _need(variable.default is not None, f"{term.input} has no default")
        if term.transform == "log":
            positive = variable.lowest is not None and variable.lowest + term.shift > 0
            _need(positive, f"the log of {term.input} needs a `lowest` that keeps it above 0")


def _check_trees(scorer: Trees, preoperative: bool) -> None:
    _once(scorer.inputs)
    check_counts(len(scorer.trees), sum(len(tree.input) for tree in scorer.trees))
    for number, tree in enumerate(scorer.trees):
        splits = len(tree.input) - tree.input.count(-1)
        whole = len(tree.input) == len(tree.value) == 2 * splits + 1
        whole &= splits == len(tree.left_up_to) == len(tree.missing_left)
        _need(whole, f"the lists of tree {number} do not fit together")
        _need(max(tree.input) < len(scorer.inputs), f"tree {number} splits on an unknown input")
        if scorer.combine == "mean":
            _need(0 <= min(tree.value) <= max(tree.value) <= 1, f"tree {number} is not of chances")
    steps = Forest(scorer).depth * len(scorer.trees)
    _need(not preoperative or steps <= _MOST_STEPS_FOR_A_CARD, "its trees are too large for a card")


def _once(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        _need(count == 1, f"{name[:80]!r} is listed twice")


def _need(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def brief(error: Exception) -> str:
    """A decoder's message may quote the file, at any length."""
    return "".join(c if c.isprintable() else "?" for c in str(error)[:200])


def check_counts(trees: int, nodes: int) -> None:
    _need(0 < trees <= MOST_TREES, f"it must have from 1 to {MOST_TREES:,} trees")
    _need(nodes <= MOST_NODES, f"its trees have more than {MOST_NODES:,} nodes")
