"""Cross-validation for rows whose outcome and group may be blank."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold
from sklearn.utils import check_consistent_length, check_random_state

from fair_ssl_pipeline.data.arguments import read_group_argument, read_label_argument
from fair_ssl_pipeline.errors import InputError, Setting, require_number, warn
from fair_ssl_pipeline.sample import (
    UNKNOWN,
    Codebook,
    as_column,
    check_row_order,
    encode_outcome,
    sensitive_columns,
    warn_of,
)


class BlankAwareKFold(BaseCrossValidator):
    """Folds that each get an equal share of every outcome, and of the rows without one.

    Pass it as `cv`: scikit-learn's own stratified folds refuse a blank in y. With metadata routing
    on, the groups in `sensitive_features` are shared out too. With `groups`, the person behind
    each row, a person's rows stay in one fold.

    Parameters
    ----------
    n_splits : int
        The number of folds.
    shuffle : bool
        Whether rows are dealt out in a random order, or in their own.
    random_state : int or None
        The seed of that order.

    Examples
    --------
    >>> y = ["no", "no", "yes", "yes", None, None]
    >>> [test.tolist() for _, test in BlankAwareKFold(2, shuffle=False).split(y, y)]
    [[0, 2, 4], [1, 3, 5]]
    """

    __metadata_request__split: ClassVar = {"groups": True, "sensitive_features": True}

    def __init__(self, n_splits: int = 5, *, shuffle: bool = True, random_state: Any = 0) -> None:
        require_number("n_splits", n_splits, 2, whole=True)
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    def get_n_splits(
        self, X: Any = None, y: Any = None, groups: Any = None, sensitive_features: Any = None
    ) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None, sensitive_features: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of each fold's training rows and test rows."""
        if y is None:
            raise InputError(
                "BlankAwareKFold shares out the outcomes, so it needs y.", code="y_missing"
            )
        # Within a fold, the indexes no longer hold the same labels, so no fit could tell.
        warn_of(check_row_order(X=X, y=y, groups=groups, sensitive_features=sensitive_features))
        classes, outcomes = encode_outcome(read_label_argument(y, "y")[0])
        sensitive_features = read_group_argument(sensitive_features)[0]
        columns = {} if sensitive_features is None else sensitive_columns(sensitive_features)
        codes = [Codebook.fit(each, name).encode(each, name) for name, each in columns.items()]
        check_consistent_length(X, outcomes, groups, *codes)
        self._check_sizes(classes, outcomes)
        folds = (
            self._round_robin([outcomes, *codes])
            if groups is None
            else self._by_person(outcomes, groups)
        )
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def _check_sizes(self, classes: Codebook, outcomes: np.ndarray) -> None:
        sizes = np.bincount(outcomes[outcomes != UNKNOWN])
        if sizes.sum() < self.n_splits:
            raise InputError(
                "{folds} folds need as many rows with an outcome, but y has {labeled}. "
                "Label more rows.",
                code="fewer_labels_than_folds",
                folds=self.n_splits,
                labeled=int(sizes.sum()),
            )
        if sizes.min() < self.n_splits:
            warn(
                "Only {rows} row(s) have the outcome {outcome!r}, so some of the {folds} folds are "
                "scored without it. Lower {setting}.",
                code="class_missing_from_folds",
                rows=int(sizes.min()),
                outcome=classes.names[sizes.argmin()],
                folds=self.n_splits,
                setting=Setting("n_splits"),
            )

    def _round_robin(self, keys: list[np.ndarray]) -> np.ndarray:
        """Sort the rows by the keys, in the keys' order, and assign them to the folds in turn."""
        rows = np.arange(len(keys[0]))
        ties = check_random_state(self.random_state).permutation(rows) if self.shuffle else rows
        folds = np.empty_like(rows)
        folds[np.lexsort([ties, *keys[::-1]])] = rows % self.n_splits
        return folds

    def _by_person(self, outcomes: np.ndarray, groups: Any) -> np.ndarray:
        people, known = pd.factorize(as_column(groups, "groups"))
        people = np.where(people >= 0, people, len(known) + np.arange(len(people)))
        seed = self.random_state if self.shuffle else None
        splitter = StratifiedGroupKFold(self.n_splits, shuffle=self.shuffle, random_state=seed)
        folds = np.empty_like(people)
        for fold, (_, test) in enumerate(splitter.split(people, outcomes, people)):
            folds[test] = fold
        return folds
