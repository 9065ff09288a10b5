"""What an assessment was made with, so that the audit can tell when any of it changed."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from cds_service.assess import Assessor
from cds_service.shipped import MAPPINGS


def versions_of(assessor: Assessor) -> dict[str, Any]:
    config = assessor.config
    models = {name: model.spec for name, model in assessor.models.items()}
    return {
        "release": version("delirium-cds"),
        "models": {
            name: f"{models[name].version} {_digest(models[name])}"
            for name in config.models
            if name in models
        },
        **table_versions(assessor),
        **({"daily_threshold": config.daily_threshold} if config.daily_threshold else {}),
    }


def table_versions(assessor: Assessor) -> dict[str, str]:
    """Of all that turns a chart into inputs and advice."""
    config, tables = assessor.config, assessor.terms.tables
    files = [tables.path(shipped.stem) for shipped in sorted(MAPPINGS.glob("*.csv"))]
    files += map(Path, [*config.mappings, *filter(None, [config.rxnorm])])
    settings = config.timezone, config.inpatient_classes, config.code_systems, config.windows
    return {
        "tables": _digest([_digest_of_file(file) for file in files]),
        "settings": _digest(settings),
    }


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:12]


def _digest_of_file(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
