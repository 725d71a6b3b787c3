"""The probability models behind FairClassifier. Fitting one also scores its rows out of fold."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.utils import _safe_indexing, gen_batches

from fair_ssl_pipeline.methods.fair_classifier.additive import Additive, Basis
from fair_ssl_pipeline.methods.heads import make_head
from fair_ssl_pipeline.sample import UNKNOWN, one_hot

BOOST_FROM = 2_000  # known rows; with fewer, a forest does better
MAX_TRAINING_CELLS = 300_000  # rows × classes for one fold's models
MAX_WATCHED_ROWS = 20_000  # of the held-out rows that stop the boosting
# Every tree reads the whole batch again, which is twice as fast while the batch is in the cache.
BATCH_CELLS = 400_000
PRIOR_BLEND = (0.65, 0.35)  # of the additive model and the trees, until the rows say otherwise


@dataclass(frozen=True, eq=False)
class Scorer:
    """An additive model and trees for each fold, blended and calibrated on the held-out rows."""

    basis: Basis
    folds: list[tuple[Additive, Any]]
    blend: np.ndarray  # (2,) weights of the members' log probabilities
    intercepts: np.ndarray  # (classes,)

    @classmethod
    def fit(
        cls, X: np.ndarray, codes: np.ndarray, content: np.ndarray, seed: int
    ) -> tuple[Self, np.ndarray]:
        """Fit on the rows with a code. Also return (rows, classes) probabilities for all of X."""
        basis, classes = Basis.fit(X), int(codes.max()) + 1
        is_large = (codes != UNKNOWN).sum() >= BOOST_FROM
        logs = np.zeros((len(X), classes, 2))
        held_out = np.zeros(len(X), dtype=bool)
        folds = []
        for fold, (train, test) in enumerate(_folds(codes, 3 if is_large else 5, seed)):
            if is_large:
                trees = _boost(X, codes, train, test, seed + fold)
            else:
                trees = _forest(X[train], codes[train], seed + fold)
            folds.append((Additive.fit(basis.transform(X[train]), codes[train]), trees))
            logs[test], held_out[test] = _member_logs(basis, folds[-1:], X[test]), True

        blend, intercepts = calibrate(logs[held_out], codes[held_out], np.array(PRIOR_BLEND))
        scorer = cls(basis, folds, blend, intercepts)
        proba = softmax(logs @ blend + intercepts, axis=1)
        # Copies of a common row tie when deciding, so the search must not see them split by fold.
        _, kind, copies = np.unique(content, return_inverse=True, return_counts=True)
        rest = ~held_out | (copies[kind] >= max(10, len(X) / 1000))
        proba[rest] = scorer.predict_proba(X[rest])
        return scorer, proba

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return (rows, classes)."""
        logs = _member_logs(self.basis, self.folds, X)
        return softmax(logs @ self.blend + self.intercepts, axis=1)


def fit_estimator(
    estimator: Any, X: Any, codes: np.ndarray, seed: int
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Fit a copy of a user's classifier on the rows with a code.

    Also return two (rows, classes) probabilities: out of fold, and those to search a rule on.
    """

    def fitted(rows: np.ndarray) -> Any:
        return make_head(estimator, seed, len(rows)).fit(_safe_indexing(X, rows), codes[rows])

    known = np.flatnonzero(codes != UNKNOWN)
    model = fitted(known)
    own = model.predict_proba(X)
    held_out = own.copy()
    for train, test in _folds(codes, 5, seed, cap=False):
        if len(test):
            held_out[test] = fitted(train).predict_proba(_safe_indexing(X, test))
    # A model that hardly overfits is searched on its own scores: a shallow tree's few values
    # differ from fold to fold, and a threshold between them would not carry over.
    errors = [((proba[known, 1] - codes[known]) ** 2).mean() for proba in (own, held_out)]
    return model, held_out, own if errors[0] > 0.9 * errors[1] else held_out


def calibrate(
    logs: np.ndarray, codes: np.ndarray, prior: np.ndarray, doubt: float = 0.15
) -> tuple[np.ndarray, np.ndarray]:
    """Fit softmax(logs @ weights + intercepts) to the codes; logs is (rows, classes, members).

    The weights are expected within `doubt` of `prior`, which decides when rows are few.
    """
    members, labels = len(prior), one_hot(codes, logs.shape[1])
    centre = np.concatenate([prior, np.zeros(logs.shape[1])])
    precision = np.where(np.arange(len(centre)) < members, doubt**-2, 0.1)

    def loss(at: np.ndarray) -> tuple[float, np.ndarray]:
        fit = log_softmax(logs @ at[:members] + at[members:], axis=1)
        error, pull = np.exp(fit) - labels, precision * (at - centre)
        gradient = np.concatenate([np.tensordot(error, logs, 2), error.sum(axis=0)])
        return pull @ (at - centre) / 2 - (labels * fit).sum(), gradient + pull

    found = minimize(loss, centre, jac=True, method="L-BFGS-B", options={"ftol": 1e-7}).x
    return found[:members], found[members:]


def fit_tilt(group: np.ndarray, surprise: np.ndarray, s: np.ndarray) -> np.ndarray:
    """Fit β in P(s | x, y) ∝ P(s | x) exp(β (y − P(y | x))); `surprise` is that difference.

    A standard normal prior on β shrinks the result to P(s | x) when few rows have both.
    """
    logs, labels = safe_log(group), one_hot(s, group.shape[1])

    def loss(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        fit = log_softmax(logs + np.outer(surprise, tilt), axis=1)
        return tilt @ tilt / 2 - (labels * fit).sum(), surprise @ (np.exp(fit) - labels) + tilt

    return minimize(loss, np.zeros(group.shape[1]), jac=True, method="L-BFGS-B").x


def apply_tilt(group: np.ndarray, outcome: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    """Return (rows, 2, groups): P(s | x, y) for y = 0 and y = 1."""
    surprise = np.column_stack([-outcome, 1 - outcome])
    return softmax(safe_log(group)[:, None, :] + surprise[:, :, None] * tilt, axis=2)


def safe_log(proba: np.ndarray, floor: float = 1e-6) -> np.ndarray:
    """The logarithm of probabilities that may be 0."""
    return np.log(proba + floor)


def _folds(
    codes: np.ndarray, count: int, seed: int, cap: bool = True
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return training and held-out positions. Every fold trains on every class."""
    known = np.random.default_rng(seed).permutation(np.flatnonzero(codes != UNKNOWN))
    known = known[np.argsort(codes[known], kind="stable")]
    sizes = np.bincount(codes[known])
    fold = np.where(sizes[codes[known]] > 1, np.arange(len(known)) % count, -1)
    share = MAX_TRAINING_CELLS / (len(known) * len(sizes)) if cap else 1.0
    place = np.arange(len(known)) - (np.cumsum(sizes) - sizes)[codes[known]]
    usable = place < np.maximum(share * sizes, 2 * count)[codes[known]]
    return [(np.sort(known[usable & (fold != k)]), known[fold == k]) for k in range(count)]


def _forest(X: np.ndarray, codes: np.ndarray, seed: int) -> Any:
    """One fold's share of a forest, with leaves large enough to give smooth probabilities."""
    return RandomForestClassifier(
        n_estimators=14,
        min_samples_leaf=max(3, len(X) // 50),
        max_features=float(np.clip(len(X) / 600, 0.3, 0.6)),
        random_state=seed,
    ).fit(X, codes)


def _boost(X: np.ndarray, codes: np.ndarray, train: np.ndarray, test: np.ndarray, seed: int) -> Any:
    """Gradient boosting, stopped by the held-out rows."""
    classes, watch = codes.max() + 1, test[:: 1 + len(test) // MAX_WATCHED_ROWS]
    model = HistGradientBoostingClassifier(
        learning_rate=0.25,
        max_bins=int(np.clip(len(train) // 150, 63, 255)),
        # Beyond two classes each round grows one tree for every class.
        max_iter=150 if classes == 2 else max(300 // classes, 10),
        max_leaf_nodes=int(np.clip(len(train) // 700, 8, 31)),
        l2_regularization=5.0,
        early_stopping=True,
        n_iter_no_change=4,
        tol=5e-4,
        random_state=seed,
    )
    return model.fit(X[train], codes[train], X_val=X[watch], y_val=codes[watch])


def _member_logs(basis: Basis, folds: list[tuple[Additive, Any]], X: np.ndarray) -> np.ndarray:
    """(rows, classes, 2): the log of each member's mean probability over the folds."""
    classes = len(folds[0][0].intercepts)
    # A forest's zero only means that no tree voted for the class.
    floor = 0.04 / classes if isinstance(folds[0][1], RandomForestClassifier) else 1e-6
    logs = np.empty((len(X), classes, 2))
    batches = list(gen_batches(len(X), max(BATCH_CELLS // X.shape[1], 500))) if len(X) else []
    # Two passes, because BLAS's threads spin after a product and would hold up the trees' threads.
    for rows in batches:
        design = basis.transform(X[rows])
        additive = np.mean([model.predict_proba(design) for model, _ in folds], axis=0)
        logs[rows, :, 0] = safe_log(additive)
    for rows in batches:
        trees = np.mean([model.predict_proba(X[rows]) for _, model in folds], axis=0)
        logs[rows, :, 1] = safe_log(trees, floor)
    return logs
