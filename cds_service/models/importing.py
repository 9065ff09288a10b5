"""Turns a file that a site has into a model, and installs it."""

from pathlib import Path

import msgspec

from cds_service.errors import BadInput
from cds_service.models import safety
from cds_service.models.catalogue import (
    BUILT_IN,
    check_size,
    faults_of,
    model_bytes,
    model_files,
    read_model,
)
from cds_service.models.checks import check_id
from cds_service.models.knee import knee_of_json, knee_of_pickle
from cds_service.models.licensed import licensed_model
from cds_service.models.recipes import RECIPES
from cds_service.models.spec import Model
from cds_service.outputs import write_whole
from cds_service.terminology.tables import Tables, read_text

_PICKLE = b"\x80"
_KINDS = "the knee authors' .pkl, XGBoost JSON, a CSV of weights, or a model.json"


class _Head(msgspec.Struct):
    """Enough to tell what a JSON file holds."""

    id: str = ""
    learner: msgspec.Raw = msgspec.Raw()


def imported(name: str, path: Path, tables: Tables) -> Model:
    with faults_of("ID"):
        check_id(name)
    check_size(path)
    with faults_of(path):
        model = _read(name, path, tables)
    if model.id != name:
        raise BadInput(f"{path}: it holds the model {model.id!r}, not {name!r}")
    return model


def _read(name: str, path: Path, tables: Tables) -> Model:
    if (raw := _bytes_of(path)).startswith(_PICKLE):
        return knee_of_pickle(raw)
    if raw.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        text = read_text(path)
        return knee_of_json(text) if _head(text).learner else read_model(path, tables)
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise ValueError(f"it is not {_KINDS}")
    if name in RECIPES and name != "preop-logistic":
        raise ValueError(f"logistic weights are imported as 'preop-logistic', not as {name!r}")
    return licensed_model(name, path)


def install(model: Model, source: Path, folder: Path, in_use: bool) -> tuple[Path, Path | None]:
    """Where it now is, and where the file that it replaces is kept."""
    content, path = model_bytes(model, source), folder / f"{model.id}.json"
    for other in model_files(folder):
        if other != path and _head(read_text(other)).id == model.id:
            raise BadInput(f"{other} holds a model called {model.id!r} too; move it away first")
    if in_use and (reasons := safety.unfit(model)) and _has_fit(path):
        raise BadInput(
            f"{source}: it is unfit for patient care, so it cannot replace the active model "
            f"{model.id!r}: {'; '.join(reasons)}. `validate` can read it where it is"
        )
    old = _bytes_of(path) if path.is_file() else content
    previous = path.with_suffix(".previous") if old != content else None
    # The service often runs as another user. The folder's rights keep licensed weights private.
    write_whole(({previous: old} if previous else {}) | {path: content}, private=False)
    return path, previous


def _has_fit(path: Path) -> bool:
    """Whether the service can start with the model that is there now."""
    present = next((it for it in (path, BUILT_IN / path.name) if it.is_file()), None)
    if present is None:
        return False
    try:
        return not safety.unfit(msgspec.json.decode(read_text(present), type=Model))
    except (BadInput, msgspec.DecodeError, RecursionError):
        return False


def _head(text: str) -> _Head:
    try:
        return msgspec.json.decode(text, type=_Head)
    except (msgspec.DecodeError, RecursionError):
        # Reading it as a model says what is wrong.
        return _Head()


def _bytes_of(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
