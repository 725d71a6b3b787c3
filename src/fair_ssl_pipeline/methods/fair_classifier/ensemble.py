"""The built-in probability model. Fitting it also scores its rows out of fold."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from fair_ssl_pipeline.data.rare import blur_cuts
from fair_ssl_pipeline.methods.fair_classifier.additive import Additive, Basis, batches
from fair_ssl_pipeline.methods.fair_classifier.trees import Lookup, Trees, boost
from fair_ssl_pipeline.sample import UNKNOWN, one_hot

BOOST_FROM = 2_000  # known rows; with fewer, a forest does better
FOLDS, BOOSTED_FOLDS = 5, 3  # few rows cannot spare a third, and many rows cost time
HALVES_FROM = 80_000  # known rows, of which a model can spare half
MAX_TRAINING_CELLS = 300_000  # rows × classes for one fold's models; more would gain little
MAX_WATCHED_ROWS = 20_000  # of the held-out rows that stop the boosting; ample for a mean loss
PRIOR_BLEND = (0.65, 0.35)  # of the additive model and the trees, until the rows say otherwise
MIN_COPIES, MIN_COPY_SHARE = 10, 0.001  # fewer equal rows are too few to move a rate
INTERCEPT_PRECISION = 0.1  # about ±3 in log odds: it only keeps a class with no rows finite
FLOOR = 1e-6  # of a probability: below any that the rows could support
NO_VOTE = 0.04  # shared by the classes: a forest's zero only means that no tree voted for one

Splits = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Ensemble:
    """An additive model and trees for each fold, blended and calibrated on the held-out rows."""

    basis: Basis
    folds: list[tuple[Additive, Trees]]
    blend: np.ndarray  # (2,) weights of the members' log probabilities
    intercepts: np.ndarray  # (classes,)

    @classmethod
    def fit(
        cls,
        X: np.ndarray,
        codes: np.ndarray,
        content: np.ndarray,
        seed: int,
        weight: np.ndarray | None = None,
    ) -> tuple[Self, np.ndarray]:
        """Fit on the rows with a code. Also return (rows, classes) probabilities for all of X."""
        basis, classes = Basis.fit(X), int(codes.max()) + 1
        known = (codes != UNKNOWN).sum()
        count = FOLDS if known < BOOST_FROM else BOOSTED_FOLDS if known < HALVES_FROM else 2
        splits = stratified_folds(codes, count, seed)
        members = _few_rows if known < BOOST_FROM else _many_rows
        folds = list(members(basis, X, codes, weight, splits, seed))
        blur_cuts([(trees.splits[1], trees.cuts) for _, trees in folds], X)
        logs = np.zeros((len(X), classes, 2))
        held_out = np.zeros(len(X), dtype=bool)
        for (_, test), (additive, trees) in zip(splits, folds, strict=True):
            logs[test] = _member_logs(basis, [additive], Lookup([trees]), X[test])
            held_out[test] = True

        blend, intercepts = calibrate(
            logs[held_out],
            codes[held_out],
            np.array(PRIOR_BLEND),
            weight=effective_weights(weight, held_out),
        )
        scorer = cls(basis, folds, blend, intercepts)
        proba = _blended(logs, blend, intercepts)
        # Copies of a common row tie when deciding, so the search must not see them split by fold.
        _, kind, copies = np.unique(content, return_inverse=True, return_counts=True)
        rest = ~held_out | (copies[kind] >= max(MIN_COPIES, MIN_COPY_SHARE * len(X)))
        proba[rest] = scorer.predict_proba(X[rest])
        return scorer, proba

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return (rows, classes)."""
        logs = _member_logs(self.basis, [each for each, _ in self.folds], self._lookup, X)
        return _blended(logs, self.blend, self.intercepts)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup([trees for _, trees in self.folds])

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a scorer. One of release 1 held scikit-learn's trees."""
        folds = [
            (additive, trees if isinstance(trees, Trees) else Trees.of_scikit_learn(trees))
            for additive, trees in state["folds"]
        ]
        self.__dict__.update(state, folds=folds)


def effective_weights(weight: np.ndarray | None, rows: Any) -> np.ndarray | None:
    """These rows' weights, scaled to add up to their effective sample size, for a prior."""
    if weight is None or not (own := weight[rows]).size:
        return None
    return own * own.sum() / (own @ own)


def calibrate(
    logs: np.ndarray,
    codes: np.ndarray,
    prior: np.ndarray,
    prior_sd: float = 0.15,
    weight: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit softmax(logs @ weights + intercepts) to the codes; logs is (rows, classes, members).

    The weights are expected within `prior_sd` of `prior`, which decides when rows are few. At the
    default, 100 labels move them little and some thousands freely.
    """
    members, classes = len(prior), logs.shape[1]
    centre = np.concatenate([prior, np.zeros(classes)])
    precision = np.where(np.arange(len(centre)) < members, prior_sd**-2, INTERCEPT_PRECISION)
    by_row = 1.0 if weight is None else weight
    # With the rows last, a sum over the classes is many times faster.
    logs, labels = np.ascontiguousarray(logs.T), by_row * one_hot(codes, classes).T.astype(float)
    labels = np.ascontiguousarray(labels)

    def loss(at: np.ndarray) -> tuple[float, np.ndarray]:
        fit = log_softmax(np.tensordot(at[:members], logs, 1) + at[members:, None], axis=0)
        error, pull = by_row * np.exp(fit) - labels, precision * (at - centre)
        gradient = np.concatenate([np.tensordot(logs, error, 2), error.sum(axis=1)])
        return pull @ (at - centre) / 2 - np.vdot(labels, fit), gradient + pull

    # The default tolerance takes more steps, for digits that no row supports.
    found = minimize(loss, centre, jac=True, method="L-BFGS-B", options={"ftol": 1e-7}).x
    return found[:members], found[members:]


def fit_tilt(
    group: np.ndarray, surprise: np.ndarray, s: np.ndarray, weight: np.ndarray | None = None
) -> np.ndarray:
    """Fit β in P(s | x, y) ∝ P(s | x) exp(β (y − P(y | x))); `surprise` is that difference.

    A standard normal prior on β shrinks the result to P(s | x) when few rows have both.
    """
    logs, labels = safe_log(group), one_hot(s, group.shape[1])
    by_row = 1.0 if weight is None else weight[:, None]

    def loss(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        fit = log_softmax(logs + np.outer(surprise, tilt), axis=1)
        gradient = surprise @ (by_row * (np.exp(fit) - labels)) + tilt
        return tilt @ tilt / 2 - (by_row * labels * fit).sum(), gradient

    return minimize(loss, np.zeros(group.shape[1]), jac=True, method="L-BFGS-B").x


def apply_tilt(group: np.ndarray, outcome: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    """Return (rows, 2, groups): P(s | x, y) for y = 0 and y = 1."""
    surprise = np.column_stack([-outcome, 1 - outcome])
    return softmax(safe_log(group)[:, None, :] + surprise[:, :, None] * tilt, axis=2)


def safe_log(proba: np.ndarray, floor: float = FLOOR) -> np.ndarray:
    """The logarithm of probabilities that may be 0, so that no one row's loss is unbounded."""
    return np.log(proba + floor)


def stratified_folds(codes: np.ndarray, count: int, seed: int, cap: bool = True) -> Splits:
    """Return training and held-out positions. Every fold trains on every class."""
    known = np.random.default_rng(seed).permutation(np.flatnonzero(codes != UNKNOWN))
    known = known[np.argsort(codes[known], kind="stable")]
    sizes = np.bincount(codes[known])
    fold = np.where(sizes[codes[known]] > 1, np.arange(len(known)) % count, -1)
    share = MAX_TRAINING_CELLS / (len(known) * len(sizes)) if cap else 1.0
    place = np.arange(len(known)) - (np.cumsum(sizes) - sizes)[codes[known]]
    # However large the table, a rare class keeps two rows for each fold.
    usable = place < np.maximum(share * sizes, 2 * count)[codes[known]]
    return [(np.sort(known[usable & (fold != k)]), known[fold == k]) for k in range(count)]


def _few_rows(
    basis: Basis, X: np.ndarray, codes: np.ndarray, weight: Any, splits: Splits, seed: int
) -> Iterator[tuple[Additive, Trees]]:
    """Each fold's share of a forest, with leaves large enough to give smooth probabilities."""
    from sklearn.ensemble import RandomForestClassifier  # Scoring has no need of it.

    for fold, (train, _) in enumerate(splits):
        forest = RandomForestClassifier(
            n_estimators=14,  # 70 over the folds; more cost time at every decision and gain little
            # A tree draws under two thirds of the rows, so its leaves stay well below 64.
            min_samples_leaf=max(3, len(train) // 50),
            # With few rows the best split is mostly luck, so the trees are made to differ more.
            max_features=float(np.clip(len(train) / 600, 0.3, 0.6)),
            random_state=seed + fold,
        )
        own = effective_weights(weight, train)
        trees = Trees.of_scikit_learn(forest.fit(X[train], codes[train], own))
        yield Additive.fit(basis.transform(X[train]), codes[train], own), trees


def _many_rows(
    basis: Basis, X: np.ndarray, codes: np.ndarray, weight: Any, splits: Splits, seed: int
) -> Iterator[tuple[Additive, Trees]]:
    """Gradient boosting for each fold, stopped by the held-out rows."""
    by_fold = np.zeros((len(splits), len(X)))
    for own, (train, _) in zip(by_fold, splits, strict=True):
        own[train] = 1 if weight is None else effective_weights(weight, train)
    used = np.flatnonzero(by_fold.any(axis=0))
    X, codes, by_fold = X[used], codes[used], by_fold[:, used]
    additives = Additive.fit_together(basis.transform(X, np.float32), codes, by_fold)
    folds = []
    for own in by_fold:
        test = np.flatnonzero(own == 0)
        folds.append((np.flatnonzero(own), test[:: 1 + len(test) // MAX_WATCHED_ROWS]))
    trees = boost(X, codes, effective_weights(weight, used), folds, seed)
    return zip(additives, trees, strict=True)


def _member_logs(
    basis: Basis, additives: list[Additive], trees: Lookup, X: np.ndarray
) -> np.ndarray:
    """(rows, classes, 2): the log of each member's mean probability over the folds."""
    weights = np.hstack([each.weights for each in additives]).T
    intercepts = np.array([each.intercepts for each in additives])[:, :, None]
    folds, classes, _ = intercepts.shape
    floor = NO_VOTE / classes if trees.members[0].is_forest else FLOOR
    logs = np.empty((2, classes, len(X)))
    for rows in batches(X):
        odds = (weights @ basis.transform(X[rows]).T).reshape(folds, classes, -1) + intercepts
        logs[0, :, rows] = safe_log(softmax(odds, axis=1).mean(axis=0))
    logs[1] = safe_log(trees.proba(X), floor)
    return logs.T


def _blended(logs: np.ndarray, blend: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    additive, trees = np.ascontiguousarray(logs.T)
    return softmax(blend[0] * additive + blend[1] * trees + intercepts[:, None], axis=0).T
