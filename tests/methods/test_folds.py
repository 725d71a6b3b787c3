import numpy as np
import pandas as pd
import pytest
from problems import refuses, warns

from fair_ssl_pipeline import BlankAwareKFold
from fair_ssl_pipeline.errors import InputError


def table(seed, rows=500):
    rng = np.random.default_rng(seed)
    y = rng.choice(["no", "yes", None], rows, p=[0.1, 0.04, 0.86])
    return np.zeros((rows, 1)), y, rng.choice(["a", "b", "c", None], rows, p=[0.2, 0.1, 0.05, 0.65])


@pytest.mark.parametrize("seed", range(8))
def test_each_fold_gets_its_share_of_every_outcome_and_cell(seed):
    X, y, s = table(seed)
    folds = list(BlankAwareKFold(2 + seed % 4, random_state=seed).split(X, y, sensitive_features=s))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(500))
    assert all(sorted([*train, *test]) == list(range(500)) for train, test in folds)
    for kind in (y.astype(str), y.astype(str) + s.astype(str)):
        for value in set(kind):
            assert np.ptp([(kind[test] == value).sum() for _, test in folds]) <= 1


def test_a_person_stays_in_one_fold():
    (X, y, _), people = table(0), np.arange(500) // 5
    for train, test in BlankAwareKFold(3).split(X, y, groups=people):
        assert set(people[train]).isdisjoint(people[test]) and {"no", "yes"} <= set(y[test])


def test_too_few_outcomes_or_a_shuffled_index_are_named():
    y = pd.Series([0, 0, 0, 1, None, None])
    with refuses("fewer_labels_than_folds", labeled=4):
        next(BlankAwareKFold(5).split(y, y))
    with warns("class_missing_from_folds", rows=1):
        next(BlankAwareKFold(3).split(y, y))
    with pytest.raises(InputError, match="different orders"):
        next(BlankAwareKFold(3).split(y[::-1], y.sort_values(ascending=False)))
