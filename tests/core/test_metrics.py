import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from sklearn import metrics as sklearn

from fair_ssl_pipeline.core import metrics


def generated(seed, n_classes):
    rng = np.random.default_rng(seed)
    n_groups, rows = rng.integers(2, 6), rng.integers(300, 900)
    s, y = rng.integers(n_groups, size=rows), rng.integers(n_classes, size=rows)
    decision = np.where(rng.random(rows) < 0.3 + 0.1 * s, y, rng.integers(n_classes, size=rows))
    return s, y, decision, n_groups


@pytest.mark.parametrize("seed", range(12))
def test_objectives_agree_with_scikit_learn(seed):
    n_classes = 2 + seed % 3
    s, y, decision, n_groups = generated(seed, n_classes)
    weight = np.random.default_rng(seed).random(len(y)) if seed % 2 else None
    counts = metrics.count(s, y, decision, n_groups, n_classes, weight)
    theirs = sklearn.matthews_corrcoef, sklearn.accuracy_score, sklearn.balanced_accuracy_score
    for ours, other in zip(metrics.OBJECTIVES.values(), theirs, strict=True):
        assert ours(counts) == pytest.approx(other(y, decision, sample_weight=weight))


@pytest.mark.parametrize("seed", range(8))
def test_gaps_agree_with_fairlearn(seed):
    s, y, decision, n_groups = generated(seed, 2)
    counts = metrics.count(s, y, decision, n_groups, 2)
    for constraint in metrics.TRAINABLE_CONSTRAINTS:
        theirs = getattr(fairlearn, f"{constraint}_difference")(y, decision, sensitive_features=s)
        assert metrics.gap(counts, constraint) == pytest.approx(theirs)
    mean = fairlearn.equalized_odds_difference(y, decision, sensitive_features=s, agg="mean")
    assert metrics.deo_mean(counts) == pytest.approx(mean)


@pytest.mark.parametrize("seed", range(5))
def test_a_blank_leaves_a_row_out_of_only_the_figures_that_need_it(seed):
    s, y, decision, n_groups = generated(seed, 2)
    has_s, has_y = np.random.default_rng(seed).random((2, len(y))) < 0.6
    counts = metrics.count(np.where(has_s, s, -1), np.where(has_y, y, -1), decision, n_groups, 2)
    for figure, rows in (
        (metrics.mcc, has_y),
        (metrics.sad, has_s),
        (metrics.deo_max, has_s & has_y),
    ):
        assert figure(counts) == figure(
            metrics.count(s[rows], y[rows], decision[rows], n_groups, 2)
        )


def test_a_rate_with_no_rows_is_undefined():
    counts = metrics.count(np.array([0, 0, 1]), np.array([0, 1, 0]), np.array([0, 1, 1]), 2, 2)
    assert np.isnan(metrics.deo_max(counts))
    assert np.isnan(metrics.gap(counts, "equal_opportunity"))
    assert metrics.sad(counts) == 0.5


def test_the_discount_multiplies_the_exponentials():
    counts = metrics.count(*generated(0, 2)[:3], 5, 2)
    expected = metrics.mcc(counts) * np.exp(-30 * (metrics.sad(counts) + 0.02))
    assert metrics.edis_mcc(counts, -0.02) == pytest.approx(expected)
