import numpy as np
import pytest
from sklearn import metrics as reference

from cds_service.errors import BadInput
from cds_service.study import bootstrap, folds, metrics


def cohort(seed, rows=400):
    random = np.random.default_rng(seed)
    # Rounded, so that there are ties.
    score = random.random(rows).round(1)
    return random.integers(0, 60, rows), random.random(rows) < score, score


@pytest.mark.parametrize("seed", range(5))
def test_figures_equal_scikit_learns(seed):
    _, y, score = cohort(seed)
    assert metrics.auroc(y, score) == pytest.approx(reference.roc_auc_score(y, score))
    assert metrics.brier(y, score) == pytest.approx(reference.brier_score_loss(y, score))
    precision = reference.average_precision_score(y, score)
    assert metrics.average_precision(y, score) == pytest.approx(precision)
    false_rate, sensitivity, cuts = reference.roc_curve(y, score)
    assert metrics.youden(y, score) == cuts[np.argmax(sensitivity - false_rate)]
    kappa = reference.cohen_kappa_score(y, score >= 0.5)
    assert metrics.Confusion.of(y, score >= 0.5).kappa == pytest.approx(kappa)


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_a_patient_together_and_test_each_row_once(seed):
    patients, y, _ = cohort(seed)
    splits = folds.by_patient(patients, y, seed=seed)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(y)))
    for train, test in splits:
        assert not set(patients[train]) & set(patients[test])
        assert y[test].mean() == pytest.approx(y.mean(), abs=0.04)


def test_a_split_by_date_has_nobody_on_both_sides_and_fits_on_nothing_later():
    train, test = folds.by_date(np.array([*"aabbcc"]), np.array([1.0, 2, 3, 8, 7, 9]), 5)
    assert (list(train), list(test)) == ([0, 1, 2], [4, 5])


@pytest.mark.parametrize(
    ("y", "cause"), [([], "no outcomes"), ([1, 1], "one class"), ([1, 0, 0], "too few")]
)
def test_folds_need_enough_of_both_outcomes(y, cause):
    with pytest.raises(BadInput, match=cause):
        folds.by_patient(np.arange(len(y)), np.array(y, dtype=bool))


def test_copies_of_a_patients_row_do_not_narrow_an_interval():
    _, y, score = cohort(0, 100)

    def interval(copies):
        many, scores = np.repeat(y, copies), np.repeat(score, copies)
        patients = np.repeat(np.arange(100), copies)
        figures = lambda rows: {"auroc": metrics.auroc(many[rows], scores[rows])}  # noqa: E731
        return bootstrap.intervals(patients, figures, rounds=200)["auroc"]

    low, high = interval(1)
    assert low < metrics.auroc(y, score) < high
    assert interval(10) == pytest.approx((low, high))
