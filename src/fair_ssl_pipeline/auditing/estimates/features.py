"""X for the audit's own models: each column in bands or levels, and only so many columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from fair_ssl_pipeline.auditing.guessing import draw
from fair_ssl_pipeline.intervals import MIN_SHOWN
from fair_ssl_pipeline.sample import UNKNOWN

QUANTILES = np.array([0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1])
FEW_VALUES = 16  # A number with no more distinct values may be a code, so each is a band.
MAX_LEVELS = 30
# A wider X is screened, on a sample of so many cells, down to so many inputs.
MAX_UNSCREENED = 30
SCREENED_CELLS = 20_000_000
MAX_INPUTS = 400
SCREENING_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Feature:
    """One column of X. A number's inputs rise along each band; a level's is 0 or 1."""

    codes: np.ndarray  # (rows,) the band or level. The last is for blanks and rare levels.
    size: int
    place: np.ndarray | None = None  # (rows,) for a number: 1.5 is halfway from knot 1 to knot 2

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        """Bands for numbers and dates, and levels for anything else."""
        column = column.infer_objects()
        if column.dtype.kind in "mM":
            column = (column - column.min()) / pd.Timedelta(days=1)
        if column.dtype.kind in "biuf":
            return cls.of_numbers(column.to_numpy(dtype=float, na_value=np.nan))
        codes, values = pd.factorize(column)
        sizes = np.bincount(codes + 1)[1:]
        if len(values) > MAX_LEVELS:
            # Numbers kept as text, perhaps for one "?", would lose their order and most levels.
            numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").astype(float)
            if sizes @ numbers.notna() > sizes.sum() / 2:
                return cls.of_numbers(np.append(numbers, np.nan)[codes])
        kept = np.argsort(-sizes, kind="stable")[: min(MAX_LEVELS, (sizes >= MIN_SHOWN).sum())]
        levels = np.full(len(sizes) + 1, len(kept) + 1)
        levels[kept], levels[-1] = np.arange(len(kept)), len(kept)
        return cls(levels[codes], len(kept) + 2)

    @classmethod
    def of_numbers(cls, values: np.ndarray) -> Self:
        """Bands between quantiles, so that neither units nor outliers matter."""
        known = np.isfinite(values)
        ordered = np.sort(values[known]) if known.any() else np.zeros(1)
        knots = ordered[np.append(True, ordered[1:] > ordered[:-1])]
        if len(knots) > FEW_VALUES:
            # The second value parts a column that is mostly 0 from its other values.
            knots = np.union1d(ordered[(QUANTILES * (len(ordered) - 1)).astype(int)], knots[:2])
        place = np.where(known, np.interp(values, knots, np.arange(len(knots))), 0)
        codes = np.where(known, np.ceil(place), len(knots)).astype(int)
        return cls(codes, len(knots) + 1, place.astype(np.float32))

    @property
    def width(self) -> int:
        """How many inputs it gives a model."""
        return self.size if self.place is None else self.size - 1

    def write_inputs(self, rows: np.ndarray, inputs: np.ndarray) -> None:
        """Fill (width, rows) with numbers from 0 to 1."""
        if self.place is None:
            inputs[:] = 0
            inputs[self.codes[rows], np.arange(len(rows))] = 1
            return
        np.subtract(self.place[rows], np.arange(self.width, dtype=np.float32)[:, None], out=inputs)
        np.clip(inputs, 0, 1, out=inputs)
        inputs[-1] = self.codes[rows] == self.size - 1


def _p_value(feature: Feature, target: np.ndarray, rows: np.ndarray | slice) -> float:
    """Of the chi-square test that the feature is unrelated to the target on these rows."""
    size = target.max() + 1
    cells = feature.codes[rows] * size + target[rows]
    table = np.bincount(cells, minlength=feature.size * size).reshape(-1, size)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2:
        return 1.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    return float(chdtrc(freedom, ((table - expected) ** 2 / expected).sum()))


class Features:
    """The columns of X, each converted when a model first needs it.

    `causes` are further columns that blanks may follow, such as an older rule's decisions.
    """

    def __init__(self, X: pd.DataFrame | None = None, causes: Sequence[np.ndarray] = ()) -> None:
        self.X, self.causes = X, causes
        self._converted: dict[int, Feature] = {}

    @property
    def with_causes(self) -> pd.DataFrame | None:
        """X, and the causes as further columns."""
        if self.X is None or not self.causes:
            return self.X
        return self.X.assign(**{f"(cause {at})": each for at, each in enumerate(self.causes)})

    def take(self, rows: np.ndarray) -> Self:
        """Keep these rows."""
        X = None if self.X is None else self.X.iloc[rows]
        return type(self)(X, [each[rows] for each in self.causes])

    def useful_for(self, codes: np.ndarray, clusters: np.ndarray | None) -> list[Feature]:
        """The columns that may tell these codes, or where they are blank."""
        causes = [Feature.of_numbers(each) for each in self.causes]
        if self.X is None:
            return causes
        width = self.X.shape[1]
        chosen = range(width) if width <= MAX_UNSCREENED else _screened(self.X, codes, clusters)
        for at in chosen:
            if at not in self._converted:
                self._converted[at] = Feature.of(self.X.iloc[:, at])
        return [self._converted[at] for at in chosen] + causes


def _screened(X: pd.DataFrame, codes: np.ndarray, clusters: np.ndarray | None) -> list[int]:
    """The columns that clearly go with the codes or with their blanks, the clearest first.

    A column biases an estimate only if it goes with both, so one that shows neither can go. The
    level allows for the number of columns: chance finds would flatter the cross-fitted models.
    """
    known, independent = codes != UNKNOWN, np.ones(len(codes), dtype=bool)
    if clusters is not None:
        independent = np.isin(np.arange(len(codes)), np.unique(clusters, return_index=True)[1])
    size = SCREENED_CELLS // (2 * X.shape[1])
    rows = np.sort(np.concatenate([draw(side & independent, size) for side in (known, ~known)]))
    codes, known = codes[rows], known[rows]
    found = []
    for at, (_, column) in enumerate(X.items()):
        feature = Feature.of(column.take(rows))
        by_code = _p_value(feature, codes, known) if known.any() else 1.0
        p_value = min(by_code, _p_value(feature, known.astype(int), slice(None)))
        if p_value < SCREENING_LEVEL / X.shape[1]:
            found.append((p_value, at, feature.width))
    found.sort()
    fits = np.cumsum([width for _, _, width in found]) <= MAX_INPUTS
    return [at for _, at, _ in found[: fits.sum()]]
