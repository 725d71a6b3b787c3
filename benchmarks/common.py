"""The benchmark sets, split by the papers' protocols, for the scripts in this folder."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.data.built_in import BUILT_IN, data_folder, load_dataset
from fair_ssl_pipeline.data.splits import paper_split
from fair_ssl_pipeline.sample import encode_groups, encode_outcome

FIVE_SETS = ("synthetic", "adult", "bank", "card", "compas")
COUNTS = {"compas": {"unlabeled": 1900, "test": 1900}}


@dataclass(frozen=True)
class Rows:
    """Raw features, and the papers' y and s as 0.0 and 1.0, NaN where hidden."""

    X: pd.DataFrame
    y: pd.Series
    s: pd.Series

    def score(self, decisions: np.ndarray) -> dict[str, float]:
        """MCC, accuracy, SAD, DEO and the rest, of decisions on validation or test rows."""
        s, y, decided = (np.asarray(codes, dtype=int) for codes in (self.s, self.y, decisions))
        return metrics.summary(metrics.count(s, y, decided, n_groups=2, n_classes=2))


@dataclass(frozen=True)
class Benchmark:
    """One split. `truth` is the training rows with nothing hidden, for ceilings and scoring."""

    train: Rows
    validation: Rows
    test: Rows
    truth: Rows


@cache
def _load(name: str, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    recipe, table = BUILT_IN[name], load_dataset(name, data_folder(), seed)
    y, s = encode_outcome(table[recipe.target])[1], encode_groups(table[recipe.sensitive])[1]
    return table[recipe.features(table)], y, s


def load_split(
    name: str,
    protocol: str,
    seed: int,
    *,
    labels: int = 100,
    biased: bool = False,
    group_share: float = 0.1,
) -> Benchmark:
    """Split a benchmark set by protocol "A", "B" or "C"."""
    X, y, s = _load(name, 0 if BUILT_IN[name].files else seed)
    split = paper_split(
        y,
        s,
        protocol,
        seed,
        labels=labels,
        biased=biased,
        group_share=group_share,
        **COUNTS.get(name, {}),
    )

    def take(rows: np.ndarray) -> Rows:
        outcomes, groups = pd.Series(y[rows], dtype=float), pd.Series(s[rows], dtype=float)
        return Rows(X.iloc[rows].reset_index(drop=True), outcomes, groups)

    truth = take(split.train)
    train = Rows(truth.X, truth.y.mask(split.hide_y), truth.s.mask(split.hide_s))
    return Benchmark(train, take(split.validation), take(split.test), truth)
