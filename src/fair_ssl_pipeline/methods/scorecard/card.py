"""The fitted card: whole points for each cell of each feature, and a cutoff."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

MINOR = 0.1  # of the first reason's shortfall. A smaller one, or one under a point, is no reason.


@dataclass(frozen=True, eq=False)
class Card:
    """Decide favourably when a row's points add up to the cutoff or more."""

    points: list[np.ndarray]  # for each feature, (cells,) from 0; all 0 where it is not used
    cutoff: int
    marginal: np.ndarray  # (features,) mean points of the training rows just above the cutoff
    slope: float  # with `intercept`, turns a total into the log odds of the favourable outcome
    intercept: float
    gap: float  # estimated on the training rows
    selection_rate: float  # the same
    ratio: float | None  # the same, of the selection rates; None without `min_ratio`
    recall: float | None = None  # the same; None without `min_recall`
    min_ratio: float | None = None  # that it aims at, which "auto" sets above the user's

    def probability(self, cells: np.ndarray) -> np.ndarray:
        """(rows,) of the favourable outcome, among the rows with that total."""
        return expit(self.slope * add_up(self.points, cells) + self.intercept)

    def reasons(self, cells: np.ndarray, top: int) -> np.ndarray:
        """(rows, top): the features furthest below `marginal`, the worst first, and then -1."""
        own = by_feature(self.points, cells)
        short = np.where(own.sum(axis=0) < self.cutoff, self.marginal[:, None] - own, 0).T
        short = np.pad(short, [(0, 0), (0, max(top - len(own), 0))])
        worst = np.argsort(-short, axis=1, kind="stable")[:, :top]
        short = np.take_along_axis(short, worst, axis=1)
        is_principal = short >= np.maximum(MINOR * short[:, :1], 1)
        is_principal[:, 0] = short[:, 0] > 0
        return np.where(is_principal, worst, -1)


def by_feature(points: list[np.ndarray], cells: np.ndarray) -> np.ndarray:
    """(features, rows) the points of each row's cells."""
    return np.array([own.take(at) for own, at in zip(points, cells, strict=True)])


def add_up(points: list[np.ndarray], cells: np.ndarray) -> np.ndarray:
    """(rows,) the sum over the features."""
    total = np.zeros(cells.shape[1], dtype=points[0].dtype)
    for own, at in zip(points, cells, strict=True):
        if own.any():
            total += own.take(at)
    return total
