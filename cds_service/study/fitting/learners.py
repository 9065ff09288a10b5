"""Each recipe's learners: the paper's, those it compared, and a well-regularised one."""

from dataclasses import replace
from typing import Any

from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from cds_service.study.fitting import search
from cds_service.study.fitting.fit import Learner

_UNSHRUNK = 1e4
_SURGE_AHEAD_CS = tuple(2.0**power for power in range(-8, 9))


def _svm(seed: int, c: float) -> Any:
    return LinearSVC(C=c, class_weight="balanced", dual=False, random_state=seed)


def _ridge(seed: int, c: float) -> Any:
    return LogisticRegression(C=c, solver="newton-cholesky", random_state=seed)


def _lasso(seed: int, c: float) -> Any:
    # liblinear penalises the intercept too, unless it is scaled up.
    return LogisticRegression(
        C=c, l1_ratio=1, solver="liblinear", intercept_scaling=10, tol=1e-3, random_state=seed
    )


def _boosted(seed: int, **settings: float) -> Any:
    # One thread, so that the model does not depend on the machine's cores.
    return XGBClassifier(random_state=seed, n_jobs=1, **settings)


def _default_boosted(seed: int, _: float) -> Any:
    return _boosted(seed)


def _knee_boosted(seed: int, _: float) -> Any:
    """The settings in the authors' file."""
    shape = {"n_estimators": 300, "max_depth": 3, "learning_rate": 0.01, "base_score": 0.5}
    return _boosted(seed, **shape, subsample=0.5, colsample_bytree=0.7, reg_lambda=0.005)


def _shallow_boosted(seed: int, _: float) -> Any:
    shape = {"n_estimators": 200, "max_depth": 2, "learning_rate": 0.03, "max_bin": 32}
    return _boosted(seed, **shape, subsample=0.7, colsample_bytree=0.3, min_child_weight=3)


def _forest(seed: int, _: float) -> Any:
    # Bounded, so that the file stays small however many rows there are.
    return RandomForestClassifier(min_samples_leaf=5, max_leaf_nodes=256, random_state=seed)


def _network(seed: int, _: float) -> Any:
    # scikit-learn has no dropout; a weight penalty stands in for it.
    return MLPClassifier((32, 16, 8), alpha=1, max_iter=30, random_state=seed)


def _tree(seed: int, _: float) -> Any:
    return DecisionTreeClassifier(min_samples_leaf=7, max_leaf_nodes=32, random_state=seed)


def _puelle(seed: int, _: float) -> Any:
    return make_pipeline(Binarizer(), _ridge(seed, _UNSHRUNK))


def _bayes(_seed: int, _: float) -> Any:
    return GaussianNB()


_RIDGE = Learner(
    "ridge", "Ridge logistic regression", "regularised", _ridge, "scaled", "linear",
    cs=(0.01, 0.03, 0.1, 0.3, 1, 3),
)  # fmt: skip
_LASSO = Learner("lasso", "L1 logistic regression", "comparator", _lasso, "scaled", "linear")
_SVM = Learner("svm", "Linear support vector machine", "comparator", _svm, "scaled", "linear")
_LOGISTIC = Learner("logistic", "Logistic regression", "comparator", _ridge, "scaled", "linear")
_XGBOOST = Learner(
    "xgboost", "XGBoost with its defaults", "comparator", _default_boosted, "filled", "xgboost"
)
_FOREST = Learner("forest", "Random forest", "comparator", _forest, "filled", "sklearn trees")

LEARNERS = {
    "surge-ahead": (
        replace(_SVM, role="paper", cs=_SURGE_AHEAD_CS, select=search.recursive),
        replace(_LOGISTIC, cs=_SURGE_AHEAD_CS, select=search.recursive),
        _RIDGE,
    ),
    "knee": (
        Learner(
            "xgboost", "XGBoost", "paper", _knee_boosted, "raw", "xgboost", select=search.forward
        ),
        _RIDGE,
    ),
    "preop-logistic": (
        replace(_LASSO, role="paper", curved=True, select=search.backward),
        _FOREST,
        _XGBOOST,
        _RIDGE,
    ),
    "daily": (
        # The paper's stand-in for a missing value is one that its trees can tell from real ones.
        replace(_XGBOOST, role="paper", view="raw"),
        replace(_FOREST, view="raw"),
        replace(_LASSO, cs=(0.02, 0.1)),
        Learner("network", "Neural network", "comparator", _network, "scaled", None),
        Learner(
            "shallow", "Shallow, slow XGBoost", "regularised", _shallow_boosted, "raw", "xgboost"
        ),
    ),
    "actions": (
        replace(_LOGISTIC, role="paper", cs=(_UNSHRUNK,)),
        Learner("cart", "Decision tree", "comparator", _tree, "filled", "sklearn trees"),
        _FOREST,
        Learner("bayes", "Naive Bayes", "comparator", _bayes, "filled", None),
        _SVM,
        Learner(
            "puelle",
            "Puelle’s keywords",
            "comparator",
            _puelle,
            "filled",
            None,
            select=search.keywords,
        ),
        _RIDGE,
    ),
}
