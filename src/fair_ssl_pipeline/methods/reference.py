"""Reference points: what a forest reaches when nothing is done about fairness."""

from typing import Any

import numpy as np

from fair_ssl_pipeline.data.rare import blur_cuts
from fair_ssl_pipeline.errors import InputError, Setting, suggestion
from fair_ssl_pipeline.methods.base import FairEstimator
from fair_ssl_pipeline.methods.heads import head_proba, make_head
from fair_ssl_pipeline.sample import Sample

# Past this many labeled rows a tree draws only so many, which bounds its time and its size.
_TREE_ROWS = 10_000


class Forest(FairEstimator):
    """scikit-learn's default random forest on the labeled rows.

    When `group_aware`, one-hot s is among its inputs, and a blank group is all zeros.
    """

    _needs_every_group = False
    _takes_weights = True

    def __init__(self, *, group_aware: bool = False, random_state: Any = None) -> None:
        self.group_aware = group_aware
        self.random_state = random_state

    def _fit(self, sample: Sample) -> None:
        labeled = sample.take(sample.labeled)
        self.forest_ = make_head("rf", self.seed_, len(labeled))
        self.forest_.set_params(max_samples=_TREE_ROWS if len(labeled) > _TREE_ROWS else None)
        # Given any weights, even equal ones, scikit-learn draws other rows from the same seed.
        weight = labeled.weight if np.ptp(labeled.weight) else None
        self.forest_.fit(self._features(labeled.X, labeled.s), labeled.y, weight)
        trees = [(each.tree_.feature, each.tree_.threshold) for each in self.forest_.estimators_]
        blur_cuts(trees, self._features(sample.X, sample.s))

    def _proba(self, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        return head_proba(self.forest_, self._features(X, s), len(self.outcome_))


class DebiasedForest(Forest):
    """PD+RF of the FairSwiRL paper: a forest on perfectly debiased data.

    It exists only where the bias is known. In the synthetic table the column `proxy` is X0 + S, so
    subtracting the group's code leaves X0, and no input depends on the group.
    """

    _needs_every_group = True
    group_aware = True

    def __init__(self, proxy: str = "S_prime", *, random_state: Any = None) -> None:
        self.proxy = proxy
        self.random_state = random_state

    def _features(self, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        numbers = [name for name, kind in self.encoder_.kinds_.items() if kind != "category"]
        if self.proxy not in numbers:
            raise InputError(
                "{setting} is {value!r}, but X has no such column of numbers. PD+RF is for the "
                "synthetic table.{hint}",
                code="proxy_column_missing",
                setting=Setting("proxy"),
                value=self.proxy,
                hint=suggestion(self.proxy, numbers),
            )
        column, debiased = numbers.index(self.proxy), X.copy()
        debiased[:, column] -= s / self.encoder_.scaler_.scale_[column]
        return debiased
