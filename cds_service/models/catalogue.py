"""Reads and writes model files, and finds those that are installed."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from cds_service.errors import BadInput
from cds_service.models import safety
from cds_service.models.checks import check
from cds_service.models.predictor import Predictor
from cds_service.models.spec import Model
from cds_service.outputs import write_whole
from cds_service.terminology.tables import read_text

BUILT_IN = Path(__file__).parent
MOST_BYTES = 32 * 2**20
_TOO_LARGE = f"a model file may be at most {MOST_BYTES // 2**20} MB"


def installed_models(folder: Path | None) -> dict[str, Predictor]:
    """A site's own file replaces a built-in model of the same id."""
    models = {}
    for place in filter(None, (BUILT_IN, folder)):
        paths: dict[str, Path] = {}
        for path in model_files(place):
            model = read_model(path)
            if (other := paths.setdefault(model.id, path)) != path:
                raise BadInput(f"{other} and {path} both hold the model {model.id!r}; remove one")
            models[model.id] = Predictor(model)
    return models


def model_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.json") if not path.name.startswith("."))


def read_model(path: Path) -> Model:
    check_size(path)
    return model_of(read_text(path), path)


def check_size(path: Path) -> None:
    if not path.is_file():
        raise BadInput(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    if path.stat().st_size > MOST_BYTES:
        raise BadInput(f"{path}: {_TOO_LARGE}")


def write_model(model: Model, path: Path) -> None:
    write_whole({path: model_bytes(model, path)})


def model_bytes(model: Model, named: Path | str = "model.json") -> bytes:
    """With its marks, and only if it can be read again. An error names that path."""
    marked = replace(model, unfit=tuple(safety.unfit(model)), ranks_only=safety.ranks_only(model))
    # One member a line, so that a person can read what it is without wading through trees.
    members = msgspec.to_builtins(marked, enc_hook=plain_number)
    lines = sorted(
        (b" %s" % msgspec.json.encode({k: v})[1:-1] for k, v in members.items()), key=_is_long
    )
    text = b"{\n%s\n}\n" % b",\n".join(lines)
    if len(text) > MOST_BYTES:
        raise BadInput(f"{named}: {_TOO_LARGE}")
    model_of(text, named)
    return text


def _is_long(line: bytes) -> bool:
    return line.startswith((b' "inputs"', b' "scorer"', b' "with_crp"'))


def plain_number(number: Any) -> Any:
    """numpy's numbers."""
    return number.item()


def model_of(text: str | bytes, path: Path | str) -> Model:
    try:
        model = msgspec.json.decode(text, type=Model)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path}: not a model file: {str(error)[:200]}") from None
    try:
        check(model)
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None
    return model
