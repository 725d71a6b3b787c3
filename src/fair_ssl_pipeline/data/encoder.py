"""Turn a raw table, with strings, dates and blanks, into a matrix of numbers."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from fair_ssl_pipeline.data.cells import as_matrix, as_numbers, has_twin_codes, type_text
from fair_ssl_pipeline.data.rare import MIN_HOLDERS, RARE, blur
from fair_ssl_pipeline.data.reader.arrays import stored_kind
from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS
from fair_ssl_pipeline.data.reader.quantities import scale_ends
from fair_ssl_pipeline.data.scaling import Scaling
from fair_ssl_pipeline.data.spellings import normalize_value
from fair_ssl_pipeline.errors import DataWarning, InputError, require_choice, require_number
from fair_ssl_pipeline.sample import MAX_CELLS, is_typed, label_key, to_pandas, warn_of

# A heavy tail thins out step by step. A slip, or a code such as 9999999, comes after a jump.
_JUMP = 10
_MAX_SHARE = 0.25

BLANK = ""  # No label has the empty key, so it can stand for the blank level.

_TRUTHS = {"1": ("True", "TRUE", "true"), "0": ("False", "FALSE", "false")}
# With no more than this share of rows in `other`, a value that lands there is still news.
_FEW_OTHERS = 0.05


class TableEncoder(TransformerMixin, BaseEstimator):
    """Scale numbers and dates, and one-hot encode everything else.

    X is an array, also sparse or masked, or a pandas, polars or Arrow frame, whose columns are
    matched by name. Text is read as in a file: "1,200" and "<20" are numbers, "?" is a blank, and
    letter case does not count. A column of the type `category` is taken as it is.

    A blank number takes the training median and sets an indicator column. A value that lies ten
    times as far out as all the others is pulled in, with a warning. A blank category is a level
    of its own. A level that fewer than five rows held, or none, goes to the column `other`, or to
    no column when training had no such level. A table of under ten rows keeps every level.

    A median, extreme or quantile that fewer than five rows hold is stored as a round number near
    it. A number in which fewer than five rows differ from the median counts as constant.

    Parameters
    ----------
    scaling : {"standard", "minmax", "quantile"}
        How numbers are scaled. The last two stay within [0, 1].
    max_levels : int
        The most levels that a column keeps, the most frequent first.

    Examples
    --------
    >>> table = pd.DataFrame({"age": [20, 40, None], "job": ["cook", None, "cook"]})
    >>> TableEncoder().fit(table).get_feature_names_out().tolist()
    ['age', 'age is blank', 'job=cook', 'job is blank']
    """

    # An encoder that release 1 fitted lacks these.
    formats_: dict[str, Any] | None = None
    limits_: np.ndarray | None = None
    _respelled: Sequence[str] = ()
    _codes: Sequence[str] = ()
    _few_others: Sequence[str] = ()
    _saw_frame = False
    # One of release 2 lacks these, and so reads bounds and two-digit years as it did in its fit.
    _ends: np.ndarray | None = None  # (2, numbers) what stands for infinity, below and above
    _past_dates: Sequence[str] = ()
    fingerprint_ = ""  # of its training rows, where a pipeline fitted it
    left_out_: Sequence[str] = ()  # columns that are read as a constant, whatever they hold

    def __init__(self, scaling: str = "standard", max_levels: int = 50) -> None:
        self.scaling = scaling
        self.max_levels = max_levels

    def rescaled(self, scaling: str, X: Any) -> Self:
        """A copy with these kinds and levels, whose numbers are scaled so on the same rows."""
        other = copy(self)
        if scaling != self.scaling:
            other.scaling = scaling
            other._fit_numbers(table := self.align(X), _fewest_holders(table, X))
        return other

    def leaving_out(self, names: Sequence[str]) -> Self:
        """Before a fit, have these columns count for nothing."""
        self.left_out_ = list(names)
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, scale and levels from the training rows."""
        require_choice("scaling", self.scaling, ("standard", "minmax", "quantile"))
        require_number("max_levels", self.max_levels, 1, whole=True)
        X = to_pandas(X)
        table = self._without_left_out(as_table(X))
        self.n_features_in_ = table.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(X.columns, dtype=object)
        self._saw_frame = isinstance(X, pd.DataFrame)
        self._fit_kinds(table, is_typed(X))
        fewest = _fewest_holders(table, X)
        self._fit_numbers(table, fewest)
        self._fit_levels(table, fewest)
        return self

    def _fit_kinds(self, table: pd.DataFrame, is_read: bool) -> None:
        self.kinds_ = {name: stored_kind(column) for name, column in table.items()}
        text = {
            name: table[name]
            for name, kind in self.kinds_.items()
            if kind == "category" and not is_read and table[name].dtype != "category"
        }
        kinds, self.formats_, self._past_dates, notes = type_text(text)
        self.kinds_ |= kinds
        categories = [name for name, kind in self.kinds_.items() if kind == "category"]
        self._codes = [name for name in categories if has_twin_codes(table[name])]
        self._respelled = [name for name in text if name not in (*kinds, *self._codes)]
        warn_of(notes)

    def _fit_numbers(self, table: pd.DataFrame, fewest: int) -> None:
        numbers = self._as_given(table, reads_bounds=True)
        self._ends = np.array(list(map(scale_ends, numbers.T))).reshape(-1, 2).T
        self._replace_infinity(numbers)
        self.has_blanks_ = np.isnan(numbers).any(axis=0)
        self.medians_ = np.array([_median(column) for column in numbers.T])
        self.limits_, self._scale = None, None
        if not numbers.size:
            return
        reaches = np.full(len(self.medians_), np.inf)
        if self.scaling != "quantile":  # Ranks are the same however far out a value lies.
            reaches = np.array(list(map(_outlier_distance, numbers.T, self.medians_)))
        # Where only a few rows differ from the median, the mean gives their values back.
        differing = np.array([*map(_differing, numbers.T, self.medians_)])
        reaches[(differing > 0) & (differing < fewest)] = 0
        if np.isfinite(reaches).any():
            self.limits_ = self.medians_ + np.outer([-1, 1], reaches)
            self._ends = self._ends.clip(*self.limits_)
            extreme = np.abs(numbers - self.medians_) > reaches
            self._warn_of_extremes(extreme & (reaches > 0))
            numbers[extreme] = np.nan
        self._scale = Scaling.fit(self.scaling, self._filled(numbers))

    @property
    def scaler_(self) -> Any:
        """The numbers' scaling as scikit-learn's own scaler; None when there are no numbers."""
        return self._scale and self._scale.scaler()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load an encoder. One of release 1 held the scaler itself."""
        if "scaler_" in state:
            state = dict(state)
            scaler = state.pop("scaler_")
            state["_scale"] = scaler and Scaling.of(scaler)
        super().__setstate__(state)

    def _warn_of_extremes(self, extreme: np.ndarray) -> None:
        warn_of(
            [
                DataWarning(
                    "{column!r} has {rows:,} value(s) far beyond all its others. They were pulled "
                    "in, so as not to flatten the column. Correct them or leave them blank.",
                    code="extreme_values",
                    column=name,
                    rows=rows.sum(),
                )
                for name, rows in zip(self._quantities(), extreme.T, strict=True)
                if rows.any()
            ]
        )

    def _fit_levels(self, table: pd.DataFrame, fewest: int) -> None:
        categories = [name for name, kind in self.kinds_.items() if kind == "category"]
        affordable = MAX_CELLS // (len(table) * max(len(categories), 1))
        limit = min(self.max_levels, max(affordable, 2))
        self.levels_: dict[str, list[str | None]] = {}
        few_others = []
        for name in categories:
            sizes = _level_sizes(*self._keys(table[name]), name in self._respelled)
            may_stay = ((sizes >= fewest) | (sizes.index == BLANK)) & (sizes.index != RARE)
            kept = sizes[may_stay].iloc[:limit]
            self.levels_[name] = [*kept.index, *[None] * (len(kept) < len(sizes))]
            if may_stay.sum() <= limit and kept.sum() >= (1 - _FEW_OTHERS) * len(table):
                few_others.append(name)
        self._few_others = few_others

    def transform(self, X: Any) -> np.ndarray:
        """Return (rows, encoded columns) as float32: numbers, their blanks, then levels."""
        check_is_fitted(self)
        table = self.align(X)
        encoded = np.zeros((len(table), self._width()), dtype=np.float32)
        numbers = self.numbers(table)
        blank = np.isnan(numbers)
        start = numbers.shape[1] + int(self.has_blanks_.sum())
        if self._scale is not None:
            scaled = self._scale(self._filled(numbers))
            encoded[:, : numbers.shape[1]] = np.clip(scaled, -1e6, 1e6)
            encoded[:, numbers.shape[1] : start] = blank[:, self.has_blanks_]
        for name, levels in self.levels_.items():
            positions, keys = self._keys(table[name])
            other = len(levels) - 1 if None in levels else -1
            slot = np.array(self._slots(name, keys, other))[positions]
            rows = np.flatnonzero(slot >= 0)
            encoded[rows, start + slot[rows]] = 1
            start += len(levels)
        return encoded

    def unseen_levels(self, X: Any) -> dict[str, list[str]]:
        """Return the values that the fit does not know, in each column where it knows most."""
        check_is_fitted(self)
        table, unseen = self.align(X), {}
        for name, levels in self.levels_.items():
            if None not in levels or name in self._few_others:
                keys = sorted(set(self._keys(table[name])[1]) - {BLANK})
                if name in self._respelled:
                    keys = [key for key in keys if _normalized_key(key) != BLANK]
                slots = zip(keys, self._slots(name, keys, -1), strict=True)
                unseen[name] = [key for key, slot in slots if slot < 0]
        return {name: values for name, values in unseen.items() if values}

    def read(self, X: Any) -> pd.DataFrame:
        """Return the fit's columns unscaled: numbers, dates as days, and categories as given."""
        check_is_fitted(self)
        table = self.align(X)
        numbers = dict(zip(self._quantities(), self.numbers(table).T, strict=True))
        return pd.DataFrame(
            {name: numbers.get(name, table[name].array) for name in self.kinds_}, copy=False
        )

    def level_codes(self, column: pd.Series) -> np.ndarray:
        """Return each row's position among the n named levels; n is any other, and n + 1 blank."""
        named = tuple(level for level in self.levels_[str(column.name)] if level)
        spell = _normalized_key if column.name in self._respelled else str
        codes = _level_places(named, spell) | {BLANK: len(named) + 1}
        positions, keys = self._keys(column)
        return np.array([codes.get(spell(key), len(named)) for key in keys], dtype=int)[positions]

    @property
    def reads_bounds(self) -> bool:
        """Whether "<20" and infinity stay at their end of the scale."""
        return self._ends is not None

    def has_codes(self, name: str) -> bool:
        """Whether this column's values count as written, so that 250.1 is not 250.10."""
        return name in self._codes

    def interprets(self, name: str) -> bool:
        """Whether this column came as text, which is read as in a file."""
        return name in self._respelled or name in (self.formats_ or {})

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return a readable name for each encoded column."""
        check_is_fitted(self)
        return np.array(self._names(), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _quantities(self) -> list[str]:
        return [name for name, kind in self.kinds_.items() if kind != "category"]

    def _keys(self, column: pd.Series) -> tuple[np.ndarray, list[str]]:
        """Return each row's position in a list of level keys, which may repeat."""
        if len(column) == 1:  # One row is how a server asks.
            positions, distinct = np.zeros(1, dtype=int), column.tolist()
        else:
            positions, distinct = pd.factorize(column, use_na_sentinel=False)
            distinct = distinct.tolist()
        keys = [label_key(cell) or BLANK for cell in distinct]
        if column.name in self._codes:
            pairs = zip(distinct, keys, strict=True)
            keys = [cell.strip() if isinstance(cell, str) else key for cell, key in pairs]
        return positions, keys

    def _slots(self, name: str, keys: list[str], otherwise: int) -> list[int]:
        """Each key's position among the column's levels."""
        spell = _normalized_key if name in self._respelled else str
        slots = _level_places(tuple(self.levels_[name]), spell)
        return [slots.get(spell(key), otherwise) for key in keys]

    def _filled(self, numbers: np.ndarray) -> np.ndarray:
        """Fill the blanks and pull the extremes in, in place."""
        np.copyto(numbers, self.medians_, where=np.isnan(numbers))
        return numbers if self.limits_ is None else numbers.clip(*self.limits_, out=numbers)

    def _width(self) -> int:
        return len(self.medians_) + self.has_blanks_.sum() + sum(map(len, self.levels_.values()))

    def _names(self) -> list[str]:
        names = self._quantities()
        names += [f"{names[i]} is blank" for i in np.flatnonzero(self.has_blanks_)]
        special = {BLANK: " is blank", None: " is other"}
        for name, levels in self.levels_.items():
            names += [name + special.get(level, f"={level}") for level in levels]
        return names

    def align(self, X: Any) -> pd.DataFrame:
        """Return X as a DataFrame that has the fit's columns under their names."""
        return self._without_left_out(self._named(to_pandas(X)))

    def _without_left_out(self, table: pd.DataFrame) -> pd.DataFrame:
        if not self.left_out_:
            return table
        table = table.copy(deep=False)
        table[list(self.left_out_)] = 0.0
        return table

    def _named(self, X: Any) -> pd.DataFrame:
        table = as_table(X)
        if (
            self._saw_frame
            and isinstance(X, pd.DataFrame)
            and {*table.columns.tolist()} == {*self.kinds_}
        ):
            return table
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            if missing := [name for name in self.kinds_ if name not in table]:
                raise InputError(
                    "X lacks {missing}, which the fit used.",
                    code="missing_columns",
                    missing=missing,
                )
            return table
        if table.shape[1] != self.n_features_in_:
            raise InputError(
                "X has {count} features, but TableEncoder is expecting {expected} features as "
                "input.",
                code="feature_count",
                count=table.shape[1],
                expected=self.n_features_in_,
            )
        return table.set_axis(list(self.kinds_), axis=1)

    def numbers(self, table: pd.DataFrame) -> np.ndarray:
        """Return the (rows, numbers and dates) of a table from `align`, unscaled."""
        return self._replace_infinity(self._as_given(table, self.reads_bounds))

    def _as_given(self, table: pd.DataFrame, reads_bounds: bool) -> np.ndarray:
        read = partial(
            as_numbers,
            formats=self.formats_ or {},
            past_dates=self._past_dates,
            reads_bounds=reads_bounds,
        )
        return as_matrix(table, {name: self.kinds_[name] for name in self._quantities()}, read)

    def _replace_infinity(self, numbers: np.ndarray) -> np.ndarray:
        """Put it at its end of the training rows' scale, in place."""
        if not (is_infinite := np.isinf(numbers)).any():
            return numbers
        if self._ends is None:
            raise InputError(
                "Column {column!r} holds infinity. Correct it, leave it blank, or fit again.",
                code="infinite_value",
                column=self._quantities()[is_infinite.any(axis=0).argmax()],
            )
        np.copyto(numbers, numbers.clip(*self._ends), where=is_infinite)
        return numbers


def _fewest_holders(table: pd.DataFrame, X: Any) -> int:
    """Under ten rows cannot hold two common levels: that is an example, not a table of people."""
    return 1 if len(table) < 2 * MIN_HOLDERS and not is_typed(X) else MIN_HOLDERS


def _outlier_distance(values: np.ndarray, median: float) -> float:
    """Return how far from the median a value may count as; infinity when none is extreme.

    Among the values that differ from the median, the farthest 1% or fewer are extreme when they
    lie 10 times as far out as all others. A larger share needs a larger jump: 50 times for 5%.
    They then count as twice the others' farthest, and so stay apart from them. That is rounded up
    to one digit, or it would give the farthest value away.
    """
    distances = np.abs(values - median)
    distances = distances[distances > 0]
    # Sorting takes time, and few columns reach 10 times as far as most of their values.
    if np.count_nonzero(distances < distances.max(initial=0) / _JUMP) < len(distances) / 2:
        return np.inf
    distances.sort()
    share = 1 - np.arange(1, len(distances)) / len(distances)
    needed = _JUMP * np.maximum(1, 100 * share)
    jumps = np.flatnonzero((share <= _MAX_SHARE) & (distances[1:] / needed > distances[:-1]))
    if not len(jumps):
        return np.inf
    step = 10 ** np.floor(np.log10(twice := 2 * distances[jumps[0]]))
    return float((twice // step + 1) * step)


@lru_cache(maxsize=4096)
def _level_places(levels: tuple[str | None, ...], spell: Callable[[str], str]) -> dict[str, int]:
    """Each level's position, by its key as `spell` gives it."""
    places = {spell(level): at for at, level in enumerate(levels) if level is not None}
    # A boolean has the key 1 or 0, and comes back from a file as text.
    truths = {normalize_value(key): at for key, at in places.items() if key != BLANK}
    if not truths.keys() <= _TRUTHS.keys():
        return places
    return {word: at for key, at in truths.items() for word in (key, *_TRUTHS[key])} | places


def _normalized_key(key: str) -> str:
    """The key under which the spellings of a text meet."""
    return BLANK if (folded := normalize_value(key)) in MISSING_WORDS else folded


def _level_sizes(positions: np.ndarray, keys: list[str], respelled: bool) -> pd.Series:
    """Each level's number of rows, the largest first. Its commonest spelling names a level."""
    sizes = pd.Series(np.bincount(positions), index=keys).groupby(level=0).sum()
    if respelled:
        names, totals = {BLANK: BLANK}, Counter[str]()
        for key, size in sizes.sort_values(ascending=False, kind="stable").items():
            totals[names.setdefault(_normalized_key(key), key)] += size
        sizes = pd.Series(totals).sort_index()
    return sizes.sort_values(ascending=False, kind="stable")


def as_table(X: Any) -> pd.DataFrame:
    """A pandas frame or an array as a frame whose columns have names, each its own."""
    if not isinstance(X, pd.DataFrame):
        cells = np.array(X, dtype=object) if isinstance(X, list) else X
        return pd.DataFrame(check_array(cells, dtype=None, ensure_all_finite=False)).add_prefix("x")
    if X.empty:
        raise InputError(
            "X needs rows and columns, but has the shape {shape}.",
            code="empty_input",
            shape=X.shape,
        )
    table = X if all(type(name) is str for name in X.columns.tolist()) else X.rename(columns=str)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()].unique()
        raise InputError(
            "X has more than one column named {columns}. Rename one.",
            code="duplicate_columns",
            columns=list(twice),
        )
    return table


def _median(values: np.ndarray) -> float:
    known = np.sort(values[~np.isnan(values)])
    middle = known[(len(known) - 1) // 2 : len(known) // 2 + 1]
    return blur(middle.mean(), known).item() if len(known) else 0.0


def _differing(values: np.ndarray, median: float) -> int:
    return int(np.count_nonzero(np.abs(values - median) > 0))
