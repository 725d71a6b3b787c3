"""Fair-SSL (Chakraborty, Majumder and Tu, 2021), with label spreading."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from fair_ssl_pipeline.errors import Setting, require_number, warn
from fair_ssl_pipeline.methods.base import FairEstimator, preset_settings
from fair_ssl_pipeline.methods.heads import check_head, head_proba, make_head
from fair_ssl_pipeline.methods.privacy import stores_rows
from fair_ssl_pipeline.methods.resampling.base import (
    cell_rows,
    draw_equally,
    empty_cells,
    warn_skipped,
)
from fair_ssl_pipeline.sample import Sample, one_hot


@dataclass(frozen=True)
class FairSSLSettings:
    crossover: float
    mutation: float
    head: Any


# The tuned values are those of Yang et al. (2023), who ran them with the group as an input.
PRESETS = {
    "default": FairSSLSettings(0.8, 0.8, "lr"),
    "paper_synthetic": FairSSLSettings(0.28, 0.97, "svc"),
    "paper_adult": FairSSLSettings(0.47, 0.96, "knn"),
    "paper_bank": FairSSLSettings(0.93, 0.20, "lr"),
    "paper_card": FairSSLSettings(0.64, 0.90, "lr"),
    "paper_compas": FairSSLSettings(0.40, 0.92, "rf"),
}
_NEIGHBOURS = 10  # of each row, in the graph that labels spread over
_SPREAD = 0.9  # α of label spreading: how much of a row's label comes from its neighbours.
_SPREAD_STEPS = 30  # as in scikit-learn's `LabelSpreading`


class FairSSL(FairEstimator):
    """Spread the labels that do not depend on the group, and fit on evened-out cells.

    It needs each row's group: wrap it in `CGL` when some are blank.

    Parameters
    ----------
    preset : str
        "default"; or the settings that Yang et al. (2023) tuned for a benchmark set, such as
        "paper_adult". A setting left at None comes from the preset.
    crossover, mutation : float
        cr and f. A synthetic row is a copy to which, with probability cr, f times the difference
        of its two nearest neighbours is added. Both are 0.8 by default.
    head : {"rf", "knn", "lr", "svc"} or classifier
        The final model; "lr" by default.
    max_rows : int
        A larger table is sampled down to this many rows, with a warning. Finding neighbours takes
        time quadratic in it.
    group_aware : bool
        Whether the group is an input, and so is needed to decide.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]] * 9, [0, 0, None, None, 1, 1] * 9
    >>> model = FairSSL(random_state=0).fit(X, y, sensitive_features=["a", "b"] * 27)
    >>> model.predict([[0], [9]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        preset: str = "default",
        *,
        crossover: float | None = None,
        mutation: float | None = None,
        head: Any = None,
        max_rows: int = 20_000,
        group_aware: bool = False,
        random_state: Any = None,
    ) -> None:
        self.preset = preset
        self.crossover = crossover
        self.mutation = mutation
        self.head = head
        self.max_rows = max_rows
        self.group_aware = group_aware
        self.random_state = random_state

    def _check_settings(self) -> None:
        settings = preset_settings(self, PRESETS)
        require_number("crossover", settings.crossover, 0, 1)
        require_number("mutation", settings.mutation)
        require_number("max_rows", self.max_rows, 100, whole=True)
        check_head("head", settings.head)

    def _fit(self, sample: Sample) -> None:
        settings, rng = preset_settings(self, PRESETS), np.random.default_rng(self.seed_)
        sample = self._limit(sample, rng)
        seeds = self._balance(sample, self._situation_test(sample), rng)
        X = self._features(sample.X, sample.s)
        y = spread_labels(X, seeds, sample.y[seeds], sample.n_classes)

        cells = cell_rows(sample.s, y)
        if empty := empty_cells(self, cells):
            warn_skipped(self, "oversampling the empty cells", f"there is no row of {empty}")
        # With many groups, filling each cell to the largest would multiply the table.
        size = min(max(map(len, cells.values())), 4 * self.max_rows // len(cells))
        grown = [oversample(X[rows], size, settings, rng) for rows in cells.values()]
        labels = np.repeat([label for _, label in cells], size)
        head = make_head(settings.head, self.seed_, len(labels), self.outcome_)
        self.head_ = head.fit(np.vstack(grown), labels)
        self.stores_rows_ = stores_rows(self.head_)

    def _proba(self, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        return head_proba(self.head_, self._features(X, s).astype(float), len(self.outcome_))

    def _limit(self, sample: Sample, rng: np.random.Generator) -> Sample:
        """At most `max_rows` rows. Scarce rows stay: the classes and the unlabeled take turns."""
        if len(sample) <= self.max_rows:
            return sample
        warn(
            "FairSSL trains on {kept:,} of the {rows:,} rows. Raise {setting} to use more.",
            code="rows_subsampled",
            kept=self.max_rows,
            rows=len(sample),
            setting=Setting("max_rows"),
        )
        turn = np.empty(len(sample))
        for rows in cell_rows(sample.s, sample.y).values():
            turn[rows] = rng.permutation(len(rows))
        return sample.take(np.argsort(turn, kind="stable")[: self.max_rows])

    def _situation_test(self, sample: Sample) -> np.ndarray:
        """The labeled rows whose outcome every group's own model predicts."""
        rows = np.flatnonzero(sample.labeled)
        X, y, s = sample.X[rows], sample.y[rows], sample.s[rows]
        models = [
            make_head("lr", self.seed_, len(rows)).fit(X[s == group], y[s == group])
            for group in range(sample.n_groups)
            if len(set(y[s == group])) > 1
        ]
        if len(models) < 2:
            warn_skipped(self, "situation testing", "it needs two groups with mixed outcomes")
            return rows
        agreed = np.all([model.predict(X) == y for model in models], axis=0)
        if len(cell_rows(s[agreed], y[agreed])) < len(cell_rows(s, y)):
            warn_skipped(self, "situation testing", "it would empty a (group, outcome) cell")
            return rows
        return rows[agreed]

    def _balance(self, sample: Sample, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Equal numbers of `rows` from each cell."""
        cells = cell_rows(sample.s[rows], sample.y[rows])
        if empty := empty_cells(self, cells):
            warn_skipped(self, "balancing the labels", f"there is no labeled row of {empty}")
            return rows
        return rows[draw_equally(list(cells.values()), min(map(len, cells.values())), rng)]


def oversample(
    cell: np.ndarray, size: int, settings: FairSSLSettings, rng: np.random.Generator
) -> np.ndarray:
    """`size` rows: the cell's own, then synthetic ones. Under three rows they are copies."""
    if len(cell) >= size:
        return rng.permutation(cell)[:size]
    parents = rng.integers(len(cell), size=size - len(cell))
    children = cell[parents]
    if len(cell) >= 3:
        distinct, positions = np.unique(parents, return_inverse=True)
        # The nearest of the three is the parent itself.
        search = NearestNeighbors(n_neighbors=3).fit(cell)
        nearest = search.kneighbors(cell[distinct])[1][positions, 1:]
        moved = rng.random((len(parents), 1)) < settings.crossover
        children += moved * settings.mutation * (cell[nearest[:, 0]] - cell[nearest[:, 1]])
    return np.vstack([cell, children])


def spread_labels(
    X: np.ndarray, seeds: np.ndarray, labels: np.ndarray, n_classes: int
) -> np.ndarray:
    """Label every row from the rows `seeds`, over a nearest-neighbour graph (Zhou et al., 2003).

    scikit-learn's `LabelSpreading` gives class 0 to each row that its one-way graph does not
    reach, which with few labels is most rows. Here links run both ways, and a row that is still
    not reached takes the label of the nearest seed.
    """
    graph = kneighbors_graph(X, min(_NEIGHBOURS, len(X) - 1))
    graph = graph.maximum(graph.T)
    scale = sparse.diags(np.ravel(graph.sum(axis=1)) ** -0.5)
    graph = _SPREAD * scale @ graph @ scale
    start = np.zeros((len(X), n_classes))
    start[seeds] = one_hot(labels, n_classes)
    scores = start
    for _ in range(_SPREAD_STEPS):
        scores = graph @ scores + start
    spread = scores.argmax(axis=1)
    if (unreached := ~scores.any(axis=1)).any():
        nearest = NearestNeighbors(n_neighbors=1).fit(X[seeds]).kneighbors(X[unreached])[1]
        spread[unreached] = labels[nearest[:, 0]]
    spread[seeds] = labels
    return spread
