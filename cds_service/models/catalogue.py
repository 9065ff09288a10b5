"""The models that are installed."""

from pathlib import Path

import msgspec

from cds_service.errors import BadInput
from cds_service.features.registry import FEATURES
from cds_service.models.linear import LinearModel
from cds_service.models.spec import Model
from cds_service.models.spread import distribution
from cds_service.terminology.tables import read_text, suggestion

_BUILT_IN = Path(__file__).parent
# Published models that a site installs or fits itself.
KNOWN_IDS = ("surge-ahead", "knee", "preop-logistic", "daily", "actions")


def installed_models(folder: Path | None) -> dict[str, LinearModel]:
    """A site's own file replaces a built-in model of the same id."""
    paths = [
        path for place in (_BUILT_IN, folder) if place for path in sorted(place.glob("*.json"))
    ]
    return {model.id: LinearModel(model) for model in map(_read, paths)}


def _read(path: Path) -> Model:
    try:
        model = msgspec.json.decode(read_text(path), type=Model)
    except msgspec.DecodeError as error:
        raise BadInput(f"{path}: not a model file: {error}") from None
    for term in model.terms:
        if term.input not in FEATURES:
            raise BadInput(
                f"{path}: unknown input {term.input!r}{suggestion(term.input, FEATURES)}"
            )
        try:
            for spread in (term.unknown, *term.unknown_if.values()):
                if not isinstance(spread, str):
                    distribution(spread)
        except (ValueError, ZeroDivisionError):
            raise BadInput(f"{path}: {term.input} has an impossible distribution") from None
    return model
