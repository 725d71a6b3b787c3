"""Turn a raw table, with strings, dates and blanks, into a matrix of numbers."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer, StandardScaler
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from fair_ssl_pipeline.errors import InputError, listing, require_choice, require_number
from fair_ssl_pipeline.sample import label_keys

# With more cells than this (800 MB), category columns keep fewer levels.
MAX_CELLS = 200_000_000
_BLANK = ""  # No label has the empty key, so it can stand for the blank level.
_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime", "datetime64", "date"}


class TableEncoder(TransformerMixin, BaseEstimator):
    """Scale numbers and dates, and one-hot encode everything else.

    A blank number takes the training median and sets an indicator column. A blank category is a
    level of its own. A level that was rare or unseen in training goes to the column `other`, or
    to no column when training had no rare level. A DataFrame's columns are matched by name.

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

    def __init__(self, scaling: str = "standard", max_levels: int = 50) -> None:
        self.scaling = scaling
        self.max_levels = max_levels

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, scale and levels from the training rows."""
        require_choice("scaling", self.scaling, ("standard", "minmax", "quantile"))
        require_number("max_levels", self.max_levels, 1, whole=True)
        table = _as_table(X)
        self.n_features_in_ = table.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(X.columns, dtype=object)
        self.kinds_ = {name: _kind(column) for name, column in table.items()}

        numbers = self._numbers(table)
        blank = np.isnan(numbers)
        self.has_blanks_ = blank.any(axis=0)
        self.medians_ = pd.DataFrame(numbers).median().fillna(0.0).to_numpy()
        self.scaler_ = None
        if numbers.size:
            self.scaler_ = self._scaler(len(table)).fit(np.where(blank, self.medians_, numbers))

        categories = [name for name, kind in self.kinds_.items() if kind == "category"]
        affordable = MAX_CELLS // (len(table) * max(len(categories), 1))
        limit = min(self.max_levels, max(affordable, 2))
        self.levels_ = {name: _levels(table[name], limit) for name in categories}
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return (rows, encoded columns) as float32: numbers, their blanks, then levels."""
        check_is_fitted(self)
        table = self._align(X)
        encoded = np.zeros((len(table), len(self._names())), dtype=np.float32)
        numbers = self._numbers(table)
        blank = np.isnan(numbers)
        start = numbers.shape[1] + int(self.has_blanks_.sum())
        if self.scaler_ is not None:
            scaled = self.scaler_.transform(np.where(blank, self.medians_, numbers))
            encoded[:, : numbers.shape[1]] = np.clip(scaled, -1e6, 1e6)
            encoded[:, numbers.shape[1] : start] = blank[:, self.has_blanks_]
        for name, levels in self.levels_.items():
            positions, keys = _factorize(table[name])
            slots = {level: slot for slot, level in enumerate(levels)}
            slot = np.array([slots.get(key, slots.get(None, -1)) for key in keys])[positions]
            rows = np.flatnonzero(slot >= 0)
            encoded[rows, start + slot[rows]] = 1
            start += len(levels)
        return encoded

    def unseen_levels(self, X: Any) -> dict[str, list[str]]:
        """Return the values that training never had, for each column that kept all its levels."""
        check_is_fitted(self)
        table = self._align(X)
        unseen = {
            name: sorted(set(_factorize(table[name])[1]) - {*levels, _BLANK})
            for name, levels in self.levels_.items()
            if None not in levels
        }
        return {name: values for name, values in unseen.items() if values}

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return a readable name for each encoded column."""
        check_is_fitted(self)
        return np.array(self._names(), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _names(self) -> list[str]:
        names = [name for name, kind in self.kinds_.items() if kind != "category"]
        names += [f"{names[i]} is blank" for i in np.flatnonzero(self.has_blanks_)]
        special = {_BLANK: " is blank", None: " is other"}
        for name, levels in self.levels_.items():
            names += [name + special.get(level, f"={level}") for level in levels]
        return names

    def _scaler(self, rows: int) -> Any:
        scalers = {
            "standard": StandardScaler(),
            "minmax": MinMaxScaler(clip=True),
            "quantile": QuantileTransformer(n_quantiles=min(rows, 256), subsample=None),
        }
        return scalers[self.scaling].set_output(transform="default")

    def _align(self, X: Any) -> pd.DataFrame:
        table = _as_table(X)
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            if missing := [name for name in self.kinds_ if name not in table]:
                raise InputError(f"X lacks {listing(missing)}, which the fit used.")
            return table
        if table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but TableEncoder is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table.set_axis(list(self.kinds_), axis=1)

    def _numbers(self, table: pd.DataFrame) -> np.ndarray:
        columns = [
            _as_numbers(table[name], kind)
            for name, kind in self.kinds_.items()
            if kind != "category"
        ]
        return np.array(columns, dtype=float).reshape(len(columns), len(table)).T


def _as_table(X: Any) -> pd.DataFrame:
    if sparse.issparse(X):
        raise InputError("X is sparse, and sparse input is not supported. Pass X.toarray().")
    if not isinstance(X, pd.DataFrame):
        cells = np.array(X, dtype=object) if isinstance(X, list) else X
        return pd.DataFrame(check_array(cells, dtype=None, ensure_all_finite=False)).add_prefix("x")
    if X.empty:
        raise InputError(f"X needs rows and columns, but has the shape {X.shape}.")
    table = X.rename(columns=str)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()].unique()
        raise InputError(f"X has more than one column named {listing(twice)}. Rename one.")
    return table


def _kind(column: pd.Series) -> str:
    content = pd.api.types.infer_dtype(column.dropna())
    if content in _NUMERIC or content.startswith("timedelta"):
        return "number"
    return "date" if content in _DATES else "category"


def _as_numbers(column: pd.Series, kind: str) -> np.ndarray:
    """Return floats with NaN for blanks; dates and durations count days."""
    try:
        if kind == "date":
            column = pd.to_datetime(column, utc=True, format="ISO8601") - pd.Timestamp(0, tz="UTC")
        if column.dtype.kind == "m":
            column = column / pd.Timedelta(days=1)
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"Column {column.name!r} held {kind}s in the fit: {cause}") from error
    if np.isinf(numbers).any():
        raise InputError(f"Column {column.name!r} holds infinity. Correct it or leave it blank.")
    return numbers


def _factorize(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each row's position in a list of level keys, which may repeat."""
    positions, distinct = pd.factorize(column, use_na_sentinel=False)
    return positions, [key or _BLANK for key in label_keys(distinct)]


def _levels(column: pd.Series, limit: int) -> list[str | None]:
    """Return the kept levels, then None for `other` when some were left out."""
    positions, keys = _factorize(column)
    sizes = pd.Series(np.bincount(positions), index=keys).groupby(level=0).sum()
    sizes = sizes.sort_values(ascending=False, kind="stable")
    if len(sizes) <= limit:
        return list(sizes.index)
    # In a column of names or ids, a value seen once is one person's and teaches nothing.
    return [*sizes.index[sizes > 1][:limit], None]
