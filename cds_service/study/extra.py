"""The libraries that fit models, which a service that only answers hooks does without."""

from importlib.util import find_spec

from cds_service.errors import BadInput


def require() -> None:
    if not (find_spec("sklearn") and find_spec("xgboost")):
        raise BadInput(
            "fitting a model needs scikit-learn and XGBoost: pip install 'delirium-cds[train]'"
        )
