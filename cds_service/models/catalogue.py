"""Reads and writes model files, and finds those that are installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from cds_service.errors import BadInput
from cds_service.models import safety
from cds_service.models.checks import brief, check, check_names
from cds_service.models.predictor import Predictor
from cds_service.models.spec import Linear, Model, Trees
from cds_service.outputs import write_whole
from cds_service.terminology.tables import Tables, read_text

BUILT_IN = Path(__file__).parent
_SHIPPED = Tables()
MOST_BYTES = 32 * 2**20
_TOO_LARGE = f"a model file may be at most {MOST_BYTES // 2**20} MB"


def installed_models(folder: Path | None, tables: Tables = _SHIPPED) -> dict[str, Predictor]:
    """A site's own file replaces a built-in model of the same id."""
    models = {}
    for place in filter(None, (BUILT_IN, folder)):
        paths: dict[str, Path] = {}
        for path in model_files(place):
            model = read_model(path, tables)
            if (other := paths.setdefault(model.id, path)) != path:
                raise BadInput(f"{other} and {path} both hold the model {model.id!r}; remove one")
            models[model.id] = Predictor(model)
    return models


def described(recipe: str, scorer: Linear | Trees) -> Model:
    """All that we know of a model whose weights a site brings."""
    known = msgspec.json.decode((BUILT_IN / "papers" / f"{recipe}.json").read_bytes())
    return msgspec.convert(known | {"scorer": msgspec.to_builtins(scorer)}, Model, str_keys=True)


def model_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.json") if not path.name.startswith("."))


def read_model(path: Path, tables: Tables = _SHIPPED) -> Model:
    check_size(path)
    model = model_of(read_text(path), path)
    with faults_of(path):
        check_names(model, tables)
    return model


@contextmanager
def faults_of(path: Path | str) -> Iterator[None]:
    """Our checks and converters raise ValueError, since they do not know the file."""
    try:
        yield
    except (ValueError, msgspec.ValidationError) as error:
        raise BadInput(f"{path}: {error}") from None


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
    names = sorted(members, key=lambda name: name in ("inputs", "scorer", "with_crp"))
    lines = [b" %s" % msgspec.json.encode({name: members[name]})[1:-1] for name in names]
    text = b"{\n%s\n}\n" % b",\n".join(lines)
    if len(text) > MOST_BYTES:
        raise BadInput(f"{named}: {_TOO_LARGE}")
    model_of(text, named)
    return text


def plain_number(number: Any) -> Any:
    """numpy's numbers."""
    return number.item()


def model_of(text: str | bytes, path: Path | str) -> Model:
    try:
        model = msgspec.json.decode(text, type=Model)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path}: not a model file: {brief(error)}") from None
    with faults_of(path):
        check(model)
    return model
