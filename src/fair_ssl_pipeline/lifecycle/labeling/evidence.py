"""Draw the rows that a verdict lacks: outcomes where the group is known, or blank groups."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from fair_ssl_pipeline.core.intervals import MIN_SHOWN
from fair_ssl_pipeline.core.logistic import fit_logistic
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.judging.nuisance import MAX_ROWS, BinnedFeature
from fair_ssl_pipeline.methods.fair_classifier.checks import SCARCE_ROWS
from fair_ssl_pipeline.sample import UNKNOWN, encode_groups

AUDIT = Path("data/08_reporting/audit.json")
MAX_TILT = 10  # times the chance of a row that is surely in no scarce group


def last_audit(root: Path) -> dict[str, Any]:
    """The selected model's audit.json, or nothing before the first run."""
    return json.loads((root / AUDIT).read_bytes()) if (root / AUDIT).exists() else {}


def lots(tags: np.ndarray, seed: int) -> np.ndarray:
    """A permanent number from 0 to 1 for each row, apart from the split's and the evidence's."""
    return pd.util.hash_array(~tags + np.uint64(seed)) / 2.0**64


def by_group(rows: Dataset, queue: np.ndarray) -> np.ndarray:
    """The queued rows whose group is known, so that the smaller groups catch up first.

    A gap's variance is that of its smaller group. Within a group the order stays random. Seeking
    likely cases would gain little, since a recall rests as much on those that the model misses.
    """
    queue, cells = queue[rows.grouped[queue]], encode_groups(rows.s)[1]
    known = np.bincount(cells[rows.labeled & (cells != UNKNOWN)], minlength=cells.max() + 1)
    place = pd.Series(queue).groupby(cells[queue]).cumcount().to_numpy() + known[cells[queue]]
    return queue[np.argsort(place, kind="stable")]


def scarce_groups(train: Dataset, columns: list[str]) -> list[tuple[str, str]]:
    """Each column and group that has too few known rows to train on."""
    sizes = {name: train.table[name].value_counts() for name in columns}
    return [
        (name, str(group))
        for name, each in sizes.items()
        for group, size in each.items()
        if MIN_SHOWN <= size < min(SCARCE_ROWS, each.max() / 2)
    ]


def tilt(rows: Dataset, train: np.ndarray, scarce: list[tuple[str, str]]) -> np.ndarray:
    """Each row's relative chance: higher for a likely member of a scarce group."""
    found = np.ones(len(rows))
    features = [BinnedFeature.of(column) for _, column in rows.X.items()] if scarce else []

    def design(at: np.ndarray) -> np.ndarray:
        parts = [np.empty((each.width, len(at)), dtype="f4") for each in features]
        for each, part in zip(features, parts, strict=True):
            each.write_inputs(at, part)
        return np.vstack([np.ones(len(at), dtype="f4"), *parts]).T

    for name, group in scarce:
        known = train[rows.table[name].notna().to_numpy()[train]]
        is_member = (rows.table[name].iloc[known] == group).to_numpy(bool)
        kept = is_member | (np.arange(len(known)) < MAX_ROWS)
        inputs = design(known[kept])
        precision = np.append(1e-3, np.ones(inputs.shape[1] - 1))
        slopes = fit_logistic(inputs, is_member[kept], precision=precision)
        parts = np.array_split(np.arange(len(rows)), 1 + len(rows) // MAX_ROWS)
        chance = np.concatenate([expit(design(part) @ slopes) for part in parts])
        found = np.maximum(found, np.minimum(3 * chance / is_member[kept].mean(), MAX_TILT))
    return found


def next_draw(
    lot: np.ndarray, relative: np.ndarray, is_open: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """So many of the open rows, and the chance that this draw gives every row.

    A row is drawn when its lot is under a threshold times its relative chance.
    """
    queue = np.flatnonzero(is_open)
    order = np.argsort(needed := lot[queue] / relative[queue], kind="stable")
    threshold = needed[order[size]] if size < len(queue) else np.inf
    return queue[order[:size]], np.minimum(threshold * relative, 1.0)
