"""Soft labels for FairSwiRL's unlabeled rows. They are our addition to the paper.

A network fitted to 100 labels memorises them; one that also imitates two steadier models does not.
"""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from fair_ssl_pipeline.sample import Sample, one_hot

_MAX_LABELS_PER_CLASS = 2_500
_SHARPNESS = 8
_BALANCING_ROUNDS = 50


def fair_soft_labels(sample: Sample, seed: int) -> np.ndarray:
    """Return (rows, classes) targets that give every group the same share of each class."""
    rng = np.random.default_rng(seed)
    rows = np.concatenate(
        [
            rng.permutation(np.flatnonzero(sample.y == code))[:_MAX_LABELS_PER_CLASS]
            for code in range(sample.n_classes)
        ]
    )
    teachers = LogisticRegression(max_iter=500), RandomForestClassifier(40, random_state=seed)
    X, y = sample.X[rows], sample.y[rows]
    proba = np.sum([teacher.fit(X, y).predict_proba(sample.X) for teacher in teachers], axis=0)
    # Against the class's mean probability, so that a rare class is chosen somewhere.
    odds = (proba / proba.mean(axis=0)) ** _SHARPNESS
    return equalise_shares(odds, sample.s, sample.n_groups)


def equalise_shares(odds: np.ndarray, s: np.ndarray, n_groups: int) -> np.ndarray:
    """Scale each group's class odds until its mean probabilities are everyone's (Sinkhorn)."""
    # Classes first, so that each operation runs along the rows.
    proba = np.ascontiguousarray((odds / odds.sum(axis=1, keepdims=True)).T) + 1e-12
    members = one_hot(s, n_groups).astype(float)
    wanted = np.outer(proba.mean(axis=1), members.sum(axis=0))
    for _ in range(_BALANCING_ROUNDS):
        proba *= (wanted / (proba @ members + 1e-12)).take(s, axis=1)
        proba /= proba.sum(axis=0)
    return proba.T
