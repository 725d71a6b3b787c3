"""The audit's own models: cross-fitted ridge scores, then a logistic curve on each score.

They run for every model that is selected or gated, so they are cheap: all folds and all targets
share one pass over the rows.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import expit

from fair_ssl_pipeline.auditing.estimates.features import Feature
from fair_ssl_pipeline.auditing.guessing import draw
from fair_ssl_pipeline.sample import UNKNOWN

FOLDS = 5
RIDGE = 20.0  # A level or band gets half of its effect when it has about this many rows.
MAX_ROWS = 50_000  # of known rows, and of blank ones, to learn from; also scored at a time
NEWTON_STEPS = 7


def _design(features: Sequence[Feature], plain: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """(inputs, rows). The first input is the constant 1."""
    given = plain[:, rows]
    parts = [np.ones((1, given.shape[1])), given, *(each.inputs(rows) for each in features)]
    return np.concatenate(parts, dtype=np.float32)


def _without_each_fold(grams: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """(folds, inputs, targets): ridge coefficients from the sums of all other folds."""
    penalty = np.diag([1e-6] + [RIDGE] * (grams.shape[1] - 1))
    return np.linalg.solve(grams.sum(axis=0) - grams + penalty, moments.sum(axis=0) - moments)


def cross_fitted_scores(
    features: Sequence[Feature],
    plain: np.ndarray,
    codes: np.ndarray,
    size: int,
    usable: np.ndarray,
    clusters: np.ndarray | None,
) -> np.ndarray:
    """(size + 1, rows): a score for each code, and last for the code's being known.

    The models learn from the `usable` rows, and none scores a person whom it saw. `plain` holds
    (inputs, rows) numbers that enter as they are. A code of `size` or more has no score.
    """
    people = np.arange(len(codes)) if clusters is None else clusters
    fold = np.random.default_rng(0).permutation(people.max() + 1)[people] % FOLDS
    known = codes != UNKNOWN
    rows = np.concatenate([draw(side & usable, MAX_ROWS) for side in (known, ~known)])
    block = (2 * fold + known)[rows]
    rows = rows[np.argsort(block.astype(np.int8), kind="stable")]
    ends = np.cumsum([0, *np.bincount(block, minlength=2 * FOLDS)])
    parts = [slice(*each) for each in pairwise(ends)]

    design = _design(features, plain, rows)
    grams = np.array([design[:, part] @ design[:, part].T for part in parts], dtype=float)
    target = (codes[rows, None] == np.arange(size)).astype(np.float32)
    moments = np.array([design[:, part] @ target[part] for part in parts[1::2]], dtype=float)
    of_blank, of_known = grams[::2], grams[1::2]
    coefficients = np.concatenate(
        [
            _without_each_fold(of_known, moments),
            _without_each_fold(of_blank + of_known, of_known[:, :, :1]),
        ],
        axis=2,
    ).astype(np.float32)

    scores = np.empty((size + 1, len(codes)))
    for at, part in enumerate(parts):
        scores[:, rows[part]] = coefficients[at // 2].T @ design[:, part]
    rest = np.ones(len(codes), dtype=bool)
    rest[rows] = False
    for at in range(FOLDS):
        unscored = np.flatnonzero(rest & (fold == at))
        for start in range(0, len(unscored), MAX_ROWS):
            chunk = unscored[start : start + MAX_ROWS]
            scores[:, chunk] = coefficients[at].T @ _design(features, plain, chunk)
    return scores


def logistic_curve(inputs: np.ndarray, target: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each row's probability of the target, by a light ridge on a few (inputs, rows).

    It is fitted on the given `rows`, where the target is known.
    """
    x, wanted = inputs[:, rows], target[rows]
    penalty = np.eye(len(x)) / 4
    beta = np.zeros(len(x))
    for _ in range(NEWTON_STEPS):
        p = expit(beta @ x)
        curvature = (x * (p * (1 - p))) @ x.T + penalty
        beta += np.linalg.solve(curvature, x @ (wanted - p) - penalty @ beta)
    return expit(beta @ inputs)
