"""Which rows train, validate and test, and which true values a benchmark protocol hides."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.ids import split_hashes
from fair_ssl_pipeline.errors import InputError, require_choice

PROTOCOLS = ("A", "B", "C")
TRAIN_SHARE, VALIDATION_SHARE = 0.6, 0.2
FOLDS = 5
_FOLD_EDGES = (0.2, 0.4, TRAIN_SHARE, TRAIN_SHARE + VALIDATION_SHARE)


@dataclass(frozen=True, eq=False)
class Split:
    """Positions in the table. The two masks run along `train`."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    hide_y: np.ndarray
    hide_s: np.ndarray


def paper_split(
    y: np.ndarray,
    s: np.ndarray,
    protocol: str,
    seed: int,
    *,
    labels: int = 100,
    unlabeled: int = 10_000,
    validation: int = 100,
    test: int = 10_000,
    biased: bool = False,
    group_share: float = 0.1,
) -> Split:
    """Split as the papers do. `y` and `s` are codes, and matter only when `biased`.

    A, few outcomes: the counts in turn; `biased` draws the labeled rows from those with y = s.
    B, few groups: a fifth is for testing, and s is known on `group_share` of the rest.
    C, both: as A, and each training row's s is known with the probability `group_share`.
    """
    require_choice("split.protocol", protocol, PROTOCOLS)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(y))
    if protocol == "B":
        tested, train = np.split(order, [len(order) // 5])
        hide_s = np.arange(len(train)) >= round(group_share * len(train))
        return Split(train, order[:0], tested, np.zeros(len(train), bool), hide_s)

    tested, validated, blank, rest = np.split(order, np.cumsum([test, validation, unlabeled]))
    candidates = rest[y[rest] == s[rest]] if biased else rest
    if len(candidates) < labels:
        agreeing = " with y = s" if biased else ""
        raise InputError(
            f"The table has {len(order):,} rows. split.test ({test:,}), split.validation "
            f"({validation:,}) and split.unlabeled ({unlabeled:,}) leave {len(candidates):,}"
            f"{agreeing} for split.labels ({labels:,}). Lower one of them.",
            code="too_few_rows",
        )
    train = np.concatenate([blank, candidates[:labels]])
    hide_s = rng.random(len(train)) >= (group_share if protocol == "C" else 1)
    return Split(train, validated, tested, np.arange(len(train)) < unlabeled, hide_s)


def own_split(table: pd.DataFrame, key: str | None, features: Iterable[str], seed: int) -> Split:
    """Split 60/20/20, by `hashed_sides`."""
    side = hashed_sides(table, key, features, seed)
    train, validation, test = (np.flatnonzero(side == code) for code in range(3))
    nothing = np.zeros(len(train), bool)
    return Split(train, validation, test, nothing, nothing)


def hashed_sides(
    table: pd.DataFrame, key: str | None, features: Iterable[str], seed: int
) -> np.ndarray:
    """Three of `hashed_folds` train (0), the fourth validates (1) and the last tests (2)."""
    return np.digitize(hashed_folds(table, key, features, seed), [FOLDS - 2, FOLDS - 1])


def hashed_folds(
    table: pd.DataFrame, key: str | None, features: Iterable[str], seed: int
) -> np.ndarray:
    """Each row's fold, by a hash, so that a row keeps it as the table grows.

    The hash is of the column `key`, and of the features for a row that has no key. It is a
    stored format: changing it would move training rows among the test rows.
    """
    state = np.full(len(table), seed, dtype=np.uint64)
    keyed = table[key].notna().to_numpy() if key else np.zeros(len(table), bool)
    if key:
        state[keyed] = _mix(state[keyed] + value_hash(table[key][keyed], exact=True))
    for name in [] if keyed.all() else sorted(features):
        state[~keyed] = _mix(state[~keyed] + value_hash(table[name][~keyed], exact=False))
    return np.digitize(state / 2.0**64, _FOLD_EDGES)


def value_hash(column: pd.Series, exact: bool) -> np.ndarray:
    """64 bits for each row that depend on its value, and not on how a file stored it."""
    positions, distinct = pd.factorize(column)
    if isinstance(distinct, pd.DatetimeIndex):
        hashes = distinct.round("s").as_unit("s").asi8.view(np.uint64)
    elif exact:
        hashes = split_hashes(distinct)
    else:
        # File formats disagree in a measurement's last digits, and single precision drops them.
        with np.errstate(over="ignore"):
            numbers = np.asarray(pd.to_numeric(distinct, errors="coerce"), dtype=np.float32)
        hashes = (numbers + np.float32(0)).view(np.uint32).astype(np.uint64)  # -0 becomes 0
        hashes[np.isnan(numbers)] = split_hashes(distinct[np.isnan(numbers)])
    return np.append(_mix(hashes), np.uint64(0))[positions]


def _mix(state: np.ndarray) -> np.ndarray:
    """One step of the SplitMix64 generator (Steele, Lea and Flood, 2014)."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> 31)
