"""Read each column as cells, of which bins are made. A feature's last cell is its blank."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.data.rare import MIN_HOLDERS, RARE, is_rare, is_rare_among, roundest

RANGES = 40  # of a number, so that an edge can be placed to within about 1% of the rows
TAILS = (0.01, 0.99)
LEEWAY = 0.3  # of a range's rows: how far a cut may move to reach a round number
# A bin of a handful of extreme rows would get extreme points. It needs this share, or so many rows.
MIN_CELL_SHARE, AMPLE_CELL_ROWS = 0.02, 30
SINGLE_PRECISION = 1e-7  # the most, as a share, by which float32 or a REAL misses a number
_BATCH = 16_384  # rows that stay in the cache


@dataclass(frozen=True, eq=False)
class Feature:
    """One column. A category's cells are its levels, then all other values, then the blank."""

    name: str
    kind: str  # "category", "number", "date" or "duration", both in days, or "flag" for booleans
    cuts: np.ndarray = field(default_factory=lambda: np.empty(0))  # each starts a cell
    levels: list[str] = field(default_factory=list)
    spellings: list[list[str]] = field(default_factory=list)  # of each level, its name first
    is_text: bool = False  # whether it came as text to interpret, as a file's column does
    is_yes_or_no: bool = False  # a number or a flag that held only 1 and 0

    def __len__(self) -> int:
        return len(self.cuts) + len(self.levels) + 2

    @property
    def thresholds(self) -> np.ndarray:
        """The least value of each cell but the first."""
        return _thresholds(self.cuts.tobytes())


def with_rounding(cut: float) -> float:
    """The least value that counts as the cut, since 0.35 in single precision is 0.349999994.

    >>> with_rounding(0.35), with_rounding(30000.0)
    (0.349999965, 30000.0)
    """
    return cut if cut.is_integer() else float(f"{cut - abs(cut) * SINGLE_PRECISION:.10g}")


@lru_cache(maxsize=4096)  # A server asks for every row.
def _thresholds(cuts: bytes) -> np.ndarray:
    return np.array([with_rounding(cut) for cut in np.frombuffer(cuts).tolist()])


def learn(encoder: TableEncoder, X: Any) -> list[Feature]:
    """Cut the training rows' columns, as the encoder reads them, into cells."""
    table, given, features = encoder.read(X), encoder.align(X), []
    for name, kind in encoder.kinds_.items():
        if kind == "category":
            features.append(_category(encoder, table[name]))
            continue
        own = pd.api.types.infer_dtype(given[name].dropna())
        kind = "flag" if own == "boolean" else "duration" if "timedelta" in own else kind
        cuts = _cuts(table[name].to_numpy(), kind == "date")
        is_yes_or_no = kind in ("number", "flag") and bool(table[name].dropna().isin([0, 1]).all())
        is_text = encoder.interprets(name)
        features.append(Feature(name, kind, cuts, is_text=is_text, is_yes_or_no=is_yes_or_no))
    return features


def read(encoder: TableEncoder, features: list[Feature], X: Any) -> np.ndarray:
    """Return each row's cell in each feature, as (features, rows)."""
    table = encoder.align(X)
    cells = np.empty((len(features), len(table)), dtype=np.int16)
    numbers = iter(encoder.numbers(table).T)
    for own, feature in zip(cells, features, strict=True):
        if feature.kind == "category":
            own[:] = encoder.level_codes(table[feature.name])
        else:
            values = next(numbers)
            own[:] = _ranges(feature.thresholds, values)
            own[np.isnan(values)] = len(feature) - 1
    return cells


def _ranges(cuts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many cuts each value reaches. For many values, counting is quicker than a search."""
    if len(values) < _BATCH:
        return cuts.searchsorted(values, side="right")
    parts = (values[at : at + _BATCH] for at in range(0, len(values), _BATCH))
    return np.concatenate([(cuts[:, None] <= part).sum(axis=0, dtype=np.uint8) for part in parts])


def _category(encoder: TableEncoder, column: pd.Series) -> Feature:
    name = str(column.name)
    levels = [level for level in encoder.levels_[name] if level]
    spellings = [dict.fromkeys([level]) for level in levels]
    common = column[~is_rare(column)].drop_duplicates()
    for cell, value in zip(encoder.level_codes(common), common, strict=True):
        if cell < len(levels) and value != RARE:
            spellings[cell][str(value).strip(" ")] = None
    is_text = encoder.interprets(name)
    return Feature(
        name, "category", levels=levels, spellings=[*map(list, spellings)], is_text=is_text
    )


def _cuts(values: np.ndarray, is_date: bool) -> np.ndarray:
    """Round numbers that part the values about evenly, with enough rows between two."""
    values = np.sort((np.floor(values) if is_date else values)[~np.isnan(values)])
    distinct, sizes = np.unique(values, return_counts=True)
    if len(distinct) <= RANGES:
        firsts = lasts = np.arange(len(distinct) - 1)
    else:
        # A value that most rows hold, such as a balance of 0, leaves the cuts to the others.
        shares = np.minimum(sizes, len(values) / RANGES).cumsum()
        goals = np.union1d(np.arange(1, RANGES) / RANGES, TAILS)
        firsts, lasts = (
            np.interp(goals + side / RANGES, shares[:-1] / shares[-1], np.arange(len(sizes) - 1))
            .round()
            .astype(int)
            for side in (-LEEWAY, LEEWAY)
        )
    spans = zip(distinct[firsts], distinct[lasts + 1], strict=True)
    found = np.unique([(_roundest_day if is_date else roundest)(*span, values) for span in spans])
    fewest = np.clip(len(values) * MIN_CELL_SHARE, MIN_HOLDERS, AMPLE_CELL_ROWS)
    return well_filled(found[~np.isnan(found)], values, fewest)


def well_filled(cuts: np.ndarray, ordered: np.ndarray, fewest: float = MIN_HOLDERS) -> np.ndarray:
    """Those of the rising cuts that leave so many of the sorted values in every range."""
    kept, passed = [], 0
    for cut, below in zip(cuts, ordered.searchsorted(cuts), strict=True):
        if min(below - passed, len(ordered) - below) >= fewest:
            kept.append(cut)
            passed = below
    return np.array(kept, dtype=float)


def _roundest_day(low: float, high: float, ordered: np.ndarray) -> float:
    """`roundest` among days: the first of a year or of a month, else no rare day, else NaN."""
    for unit in "YM":
        day = np.datetime64(int(high), "D").astype(f"M8[{unit}]").astype("M8[D]").astype(int)
        if day > low:
            return float(day)
    days = np.arange(high, low, -1)
    return next(iter(days[~is_rare_among(days, ordered)]), np.nan)
