"""FESF: the fairness-enhanced sampling framework (Zhang et al., TKDE 2022)."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from fair_ssl_pipeline.errors import require_number
from fair_ssl_pipeline.methods.base import FairEstimator, preset_settings
from fair_ssl_pipeline.methods.heads import check_head, make_head
from fair_ssl_pipeline.methods.privacy import stores_rows
from fair_ssl_pipeline.methods.resampling.base import (
    cell_rows,
    draw_equally,
    empty_cells,
    warn_skipped,
)
from fair_ssl_pipeline.sample import Sample, one_hot


@dataclass(frozen=True)
class FESFSettings:
    n_models: int
    head: Any


# The tuned values are those of Yang et al. (2023), who ran them with the group as an input.
PRESETS = {
    "default": FESFSettings(25, "lr"),
    "paper_synthetic": FESFSettings(5, "knn"),
    "paper_adult": FESFSettings(9, "rf"),
    "paper_bank": FESFSettings(226, "lr"),
    "paper_card": FESFSettings(10, "rf"),
    "paper_compas": FESFSettings(181, "svc"),
}


class FESF(FairEstimator):
    """Pseudo-label the unlabeled rows, then let models fitted on balanced draws vote.

    It needs each row's group: wrap it in `CGL` when some are blank. `predict_proba` is the share
    of the votes.

    Parameters
    ----------
    preset : str
        "default"; or the settings that Yang et al. (2023) tuned for a benchmark set, such as
        "paper_adult". A setting left at None comes from the preset.
    n_models : int
        K, the number of voters; 25 by default.
    head : {"rf", "knn", "lr", "svc"} or classifier
        The pseudo-labeler, and each voter; "lr" by default.
    max_cell_rows : int
        The most rows that any one model takes from a (group, class) cell.
    group_aware : bool
        Whether the group is an input, and so is needed to decide.

    Examples
    --------
    >>> X, y, s = [[0], [1], [2], [7], [8], [9]], [0, 0, None, None, 1, 1], ["a", "b"] * 3
    >>> FESF(random_state=0).fit(X, y, sensitive_features=s).predict([[0], [9]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        preset: str = "default",
        *,
        n_models: int | None = None,
        head: Any = None,
        max_cell_rows: int = 2500,
        group_aware: bool = False,
        random_state: Any = None,
    ) -> None:
        self.preset = preset
        self.n_models = n_models
        self.head = head
        self.max_cell_rows = max_cell_rows
        self.group_aware = group_aware
        self.random_state = random_state

    def _check_settings(self) -> None:
        settings = preset_settings(self, PRESETS)
        require_number("n_models", settings.n_models, 1, whole=True)
        require_number("max_cell_rows", self.max_cell_rows, 1, whole=True)
        check_head("head", settings.head)

    def _fit(self, sample: Sample) -> None:
        settings, rng = preset_settings(self, PRESETS), np.random.default_rng(self.seed_)
        X, y = self._features(sample.X, sample.s), sample.y.copy()

        def fitted(rows: np.ndarray) -> Any:
            model = make_head(settings.head, int(rng.integers(2**31)), len(rows), self.outcome_)
            return model.fit(X[rows], y[rows])

        if not sample.labeled.all():
            labeled = np.flatnonzero(sample.labeled)
            cells = cell_rows(sample.s[labeled], y[labeled])
            # One share of every cell, so that the cap leaves the classes' proportions alone.
            share = min(1, self.max_cell_rows / max(map(len, cells.values())))
            taken = [draw_equally([rows], ceil(share * len(rows)), rng) for rows in cells.values()]
            y[~sample.labeled] = fitted(labeled[np.concatenate(taken)]).predict(X[~sample.labeled])

        cells = cell_rows(sample.s, y)
        if empty := empty_cells(self, cells):
            warn_skipped(self, "balancing the empty cells", f"there is no row of {empty}")
        size = min(self.max_cell_rows, *map(len, cells.values()))
        draws = (draw_equally(list(cells.values()), size, rng) for _ in range(settings.n_models))
        self.voters_ = [fitted(rows) for rows in draws]
        self.stores_rows_ = stores_rows(self.voters_[0])

    def _proba(self, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        features = self._features(X, s).astype(float)
        votes = np.zeros((len(X), len(self.outcome_)))
        for voter in self.voters_:
            votes += one_hot(voter.predict(features), len(self.outcome_))
        return votes / len(self.voters_)
