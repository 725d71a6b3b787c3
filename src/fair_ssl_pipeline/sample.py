"""The data contract: the only place that encodes or decodes the outcome y and the group s.

Inside the project both are integer codes from 0, and `UNKNOWN` marks a blank.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.errors import DataWarning, InputError, Setting

UNKNOWN = -1
MAX_GROUPS = 100
MAX_CELLS = 200_000_000  # of a matrix of features: 800 MB as float32
INTERSECTION = " & "

_NEARLY_ALL = 0.9  # of two indexes' labels; a split's test rows share far fewer with a plain one
_FLOAT_ERROR = 1e-6  # more than a few sums of float32 gather
_TYPED = "fair_ssl_typed"


def to_pandas(values: Any) -> Any:
    """Return a polars or Arrow frame or column as pandas, and anything else as it is.

    A sparse matrix becomes an array, and so does a masked one, with a blank in each masked cell.
    """
    if isinstance(values, np.ma.MaskedArray):
        if not np.ma.is_masked(values):
            return values.data
        # NaN would turn integer labels into floats.
        is_float = values.dtype.kind == "f" or (values.ndim == 2 and values.dtype.kind in "biu")
        if is_float:
            return np.where(values.mask, np.nan, values.data)
        return np.where(values.mask, None, values.data.astype(object))  # type: ignore[call-overload]
    if hasattr(type(values), "tocsr"):
        return _dense(values)
    if hasattr(type(values), "collect"):
        raise InputError(
            f"A {type(values).__name__} holds no rows yet. Call its collect() first.",
            code="lazy_frame",
        )
    return values.to_pandas() if hasattr(type(values), "to_pandas") else values


def _dense(matrix: Any) -> np.ndarray:
    if np.prod(matrix.shape, dtype=float) > MAX_CELLS:
        raise InputError(
            "A sparse matrix of the shape {shape} has over {limit:,} cells when written out. Pass "
            "the columns from before the one-hot step, or fewer columns.",
            code="sparse_too_large",
            shape=matrix.shape,
            limit=MAX_CELLS,
        )
    return matrix.toarray()


def typed(values: Any) -> Any:
    """Mark a DataFrame or Series as already read: its text is never taken for a blank or a number.

    The mark is in `attrs`, so the rows and columns that are picked from it keep it.
    """
    marked = values.copy(deep=False)
    marked.attrs[_TYPED] = True
    return marked


def is_typed(values: Any) -> bool:
    """Whether `typed` has marked these values."""
    return isinstance(values, pd.DataFrame | pd.Series) and _TYPED in values.attrs


class Misalignment(NamedTuple):
    """Two pandas inputs whose indexes pair their rows otherwise than their positions do."""

    first: str
    second: str
    has_plain_index: bool  # whether one only counts from 0, and so need not name its rows
    shared: float  # of the labels


def misaligned(**inputs: Any) -> Misalignment | None:
    """Find two inputs whose indexes hold nearly the same labels, in other places."""
    indexes = [
        (name, each.index)
        for name, given in inputs.items()
        for each in (given.values() if isinstance(given, dict) else [given])
        if isinstance(each, pd.DataFrame | pd.Series)
    ]
    found = []
    for (name, index), (other_name, other) in combinations(indexes, 2):
        if len(index) != len(other) or index.equals(other):
            continue
        is_plain = any(each.equals(pd.RangeIndex(len(each))) for each in (index, other))
        # Dropping rows leaves gaps in an index, and the rows in order.
        if is_plain and index.is_monotonic_increasing and other.is_monotonic_increasing:
            continue
        shared = min(index.isin(other).mean(), other.isin(index).mean())
        if shared == 1 or (shared >= _NEARLY_ALL and index.is_unique and other.is_unique):
            found.append(Misalignment(name, other_name, is_plain, shared))
    return min(found, key=lambda each: (each.has_plain_index, -each.shared), default=None)


def check_row_order(**inputs: Any) -> list[DataWarning]:
    """Refuse pandas inputs whose indexes hold the same labels in different orders.

    Where one index only counts from 0, or a few labels differ, the rows may well be in one order.
    That gives a warning.
    """
    if (pair := misaligned(**inputs)) is None:
        return []
    message = (
        f"{pair.first} and {pair.second} have {'the' if pair.shared == 1 else 'nearly the'} same "
        "index in different orders, and rows are matched by position. Align them with .loc, or "
        "pass .to_numpy() if they are right."
    )
    if pair.shared == 1 and not pair.has_plain_index:
        raise InputError(message, code="row_order")
    return [DataWarning(message, code="row_order")]


def label_key(value: object) -> str | None:
    """Return the text that identifies a label, or None for a blank.

    1, 1.0, True and the text "1.0" are one label. Text with a leading zero, such as the
    postcode "01067", is a code and stays as it is.
    """
    if value is None or (pd.api.types.is_scalar(value) and pd.isna(value)):
        return None
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    text = str(value).strip()
    if "_" in text or (text[:1] == "0" and text[1:2].isdigit()):
        return text
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text or None
    if not number.is_finite() or abs(number.adjusted()) > 30:
        return text
    digits = f"{number:f}"
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def as_column(values: Any, name: str) -> pd.Series:
    """Return any one-dimensional input as a Series indexed by position."""
    values = to_pandas(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        # Through numpy, a NaN in a list of strings would become the text "nan".
        array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        values = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
        if values.ndim != 1:
            raise InputError(
                f"{name} should be a 1d array, but has the shape {array.shape}.",
                code="not_one_column",
            )
    return (values if isinstance(values, pd.Series) else pd.Series(values)).reset_index(drop=True)


def _distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each row's position in the list of distinct values; -1 for a blank."""
    positions, values = pd.factorize(column)
    return positions, list(values)


def label_keys(values: Any, name: str = "the column") -> np.ndarray:
    """`label_key` of every row, as an object array, at the cost of one call per distinct value."""
    positions, distinct = _distinct(as_column(values, name))
    return np.array([*map(label_key, distinct), None], dtype=object)[positions]


def _is_minus_one(value: object) -> bool:
    return not isinstance(value, str) and label_key(value) == "-1"


def is_numeral(key: str) -> bool:
    """Whether a label's key is a plain number."""
    return key.removeprefix("-").replace(".", "", 1).isdecimal()


def _label_order(key: str) -> tuple[bool, float, str]:
    return (False, float(key), key) if is_numeral(key) else (True, 0.0, key)


@dataclass(frozen=True, eq=False)
class Codebook:
    """The user's labels of one column, in sorted order. A label's code is its position."""

    labels: np.ndarray

    @classmethod
    def fit(cls, values: Any, name: str) -> Self:
        """Collect the labels. The number -1 is a blank beside two or more other values.

        Text counts as it is written: `data/arguments.py` and the reader have read it.
        """
        by_key: dict[str, Any] = {}
        for value in _distinct(as_column(values, name))[1]:
            if (key := label_key(value)) is not None:
                by_key.setdefault(key, value)
        if len(by_key) > 2 and _is_minus_one(by_key.get("-1")):
            del by_key["-1"]
        labels = [by_key[key] for key in sorted(by_key, key=_label_order)]
        has_text = any(isinstance(label, str) for label in labels)
        return cls(np.array(labels, dtype=object if has_text else None))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def names(self) -> list[str]:
        """The labels as a person reads them."""
        return [
            str(label) if isinstance(label, bool | np.bool_) else str(label_key(label))
            for label in self.labels
        ]

    def encode(self, values: Any, name: str) -> np.ndarray:
        """Return the code of each row, `UNKNOWN` for a blank. An unseen label is refused."""
        positions, distinct = _distinct(as_column(values, name))
        known = {label_key(label): code for code, label in enumerate(self.labels)}
        allowed = {None, *known}
        unseen = [
            value
            for value in distinct
            if label_key(value) not in allowed and not _is_minus_one(value)
        ]
        if unseen:
            raise InputError(
                "{name} holds {unseen}, which the fit never saw; it saw {labels}. "
                "Correct the value, leave it blank, or fit again.",
                code="unseen_label",
                name=name,
                unseen=unseen,
                labels=self.names,
            )
        codes = [known.get(label_key(value), UNKNOWN) for value in distinct]
        return np.array([*codes, UNKNOWN], dtype=np.int64)[positions]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Return the user's labels for codes that are all known."""
        return self.labels[codes]

    def positive(self, pos_label: object = None) -> int:
        """Return the code of the favourable label: `pos_label`, or else 1 or True."""
        keys = [label_key(label) for label in self.labels]
        wanted = label_key(1 if pos_label is None else pos_label)
        if wanted in keys:
            return keys.index(wanted)
        if pos_label is None:
            raise InputError(
                "Set {setting.name} to the favourable one of {labels}.",
                code="pos_label_needed",
                setting=Setting("pos_label"),
                labels=self.names,
            )
        raise InputError(
            "{setting.name} is {value!r}, but the labels are {labels}.",
            code="unknown_pos_label",
            setting=Setting("pos_label"),
            value=pos_label,
            labels=self.names,
        )


def sensitive_columns(sensitive_features: Any) -> dict[str, pd.Series]:
    """Split one or several sensitive columns, in any container, into named Series."""
    given = to_pandas(sensitive_features)
    if isinstance(given, dict):
        return {str(name): as_column(column, str(name)) for name, column in given.items()}
    if not isinstance(given, pd.DataFrame):
        if (given if hasattr(given, "ndim") else np.asarray(given, dtype=object)).ndim != 2:
            name = getattr(given, "name", None)
            return {"group" if name is None else str(name): as_column(given, "sensitive_features")}
        given = pd.DataFrame(np.asarray(given, dtype=object)).add_prefix("group_")
    if given.shape[1] == 0 or given.columns.has_duplicates:
        raise InputError(
            "sensitive_features needs one or more columns, each with its own name.",
            code="bad_sensitive_columns",
        )
    return {str(name): column.reset_index(drop=True) for name, column in given.items()}


def sensitive_names(sensitive_features: Any) -> list[str] | None:
    """The sensitive columns' names; None when their container gives them none."""
    given = to_pandas(sensitive_features)
    if isinstance(given, pd.Series):
        return None if given.name is None else [str(given.name)]
    return list(map(str, given)) if isinstance(given, dict | pd.DataFrame) else None


def match_sensitive(sensitive_features: Any, names: Sequence[str] | None) -> Any:
    """Pick the columns that a fit's `sensitive_names` gave. Under other names, order counts."""
    given = sensitive_names(sensitive_features)
    if names is None or given is None or given == list(names):
        return sensitive_features
    if missing := [name for name in names if name not in given]:
        shared = [name for name in names if name in given]
        in_place = all(names.index(name) == given.index(name) for name in shared)
        if not shared or (in_place and len(given) == len(names)):
            return sensitive_features
        raise InputError(
            "sensitive_features lacks {missing}, which the fit used.",
            code="missing_sensitive_column",
            missing=missing,
        )
    columns = sensitive_columns(sensitive_features)
    return {name: columns[name] for name in names}


def intersect(sensitive_features: Any) -> pd.Series:
    """Return one group column. Several become "a & b", blank where any of them is blank."""
    columns = sensitive_columns(sensitive_features)
    if len(columns) == 1:
        return next(iter(columns.values()))
    parts = []
    for name, column in columns.items():
        book = Codebook.fit(column, name)
        names = np.array([*book.names, None], dtype=object)
        parts.append(pd.Series(names[book.encode(column, name)], dtype="str"))
    return parts[0].str.cat(parts[1:], sep=INTERSECTION)


def warn_of(doubts: Sequence[str | DataWarning]) -> None:
    """Give each as a `DataWarning`."""
    for doubt in doubts:
        warnings.warn(doubt, DataWarning, stacklevel=3)


def encode_outcome(y: Any) -> tuple[Codebook, np.ndarray]:
    """Return the classes and each row's code."""
    classes = Codebook.fit(y, "y")
    if classes.labels.dtype.kind == "f":
        if not np.isfinite(classes.labels).all():
            raise InputError("y holds infinity, which is not a class.", code="infinite_outcome")
        if (classes.labels % 1 != 0).any():
            raise InputError(
                "y is continuous, but a classifier needs classes. Cut it into bands.",
                code="continuous_outcome",
            )
    return classes, classes.encode(y, "y")


def encode_groups(sensitive_features: Any) -> tuple[Codebook, np.ndarray]:
    """Return the groups (the intersections, for several columns) and each row's code."""
    column = intersect(sensitive_features)
    groups = Codebook.fit(column, "sensitive_features")
    if len(groups) > MAX_GROUPS:
        raise InputError(
            f"sensitive_features has {len(groups):,} groups; the limit is {MAX_GROUPS}. "
            "Merge rare values, or cut a number such as age into bands.",
            code="too_many_groups",
        )
    return groups, groups.encode(column, "sensitive_features")


def without_rounding_error(proba: np.ndarray) -> np.ndarray:
    """Put a probability on 0 or 1 if it is outside by a float's error, as 1 - a - b can be."""
    inside = proba.clip(0, 1)
    return np.where(np.abs(proba - inside) < _FLOAT_ERROR, inside, proba)


def one_hot(codes: np.ndarray, size: int) -> np.ndarray:
    """Return (rows, size) indicators; a blank is a row of zeros."""
    return (codes[:, None] == np.arange(size)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class GroupColumn:
    """One sensitive column as codes, or the intersection of several."""

    name: str
    groups: list[str]
    s: np.ndarray  # (rows,) positions in `groups`, or UNKNOWN
    proba: np.ndarray | None = None  # (rows, groups) from the user; NaN in a row that has none
    given: tuple[str, ...] = ()  # the groups' own names, once `groups` hides the rare ones

    @cached_property
    def is_proxy(self) -> bool:
        """Whether probabilities stand in place of the group, which no row has."""
        return self.proba is not None and bool((self.s == UNKNOWN).all())

    @cached_property
    def blank(self) -> np.ndarray:
        """A mask of the rows with no group, or with no probabilities in its place."""
        if self.proba is not None and self.is_proxy:
            return np.isnan(self.proba[:, 0])
        return self.s == UNKNOWN

    @property
    def membership(self) -> np.ndarray:
        """(groups + 1, rows): how much each row counts toward each group, and last as a blank."""
        if self.proba is not None and self.is_proxy:
            return np.vstack([np.nan_to_num(self.proba.T), self.blank])
        return self.s == np.append(np.arange(len(self.groups)), UNKNOWN)[:, None]

    def position(self, label: object) -> int | None:
        """Where the group with this label is, however the label is spelled."""
        # `groups` spells the label True as "True", and `label_key` spells it "1".
        spellings = (label_key(label), str(label))
        names = self.given or self.groups
        return next((at for at, group in enumerate(names) if group in spellings), None)

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows picked by a mask or by positions."""
        return replace(self, s=self.s[rows], proba=None if self.proba is None else self.proba[rows])


class LabelNames(NamedTuple):
    """What the codes of outcomes and decisions stand for, as a report names them."""

    names: tuple[str, ...] = ()  # with more than two classes, each code's label
    counted: str = ""  # with two, the label coded as 1
    is_favourable: bool = False  # whether a higher code is known to be the better one
    numbers: tuple[float, ...] = ()  # the values of `names`, if all are numbers


@dataclass(frozen=True, eq=False)
class Sample:
    """Validated rows as codes: what a method trains on, and what decisions are judged on."""

    # A method gets (rows, features) float32 with no blank, and `judge` a raw frame or None.
    X: Any
    y: np.ndarray  # (rows,) class codes, or UNKNOWN
    columns: Sequence[GroupColumn]  # a method gets one, the intersection of several
    n_classes: int
    weight: np.ndarray  # (rows,) weight of a row in a loss or a rate
    fairness_weight: np.ndarray  # (rows,) further weight of a row in a loss's fairness term
    clusters: np.ndarray | None = None  # (rows,) each row's person; None when nobody repeats
    causes: Sequence[np.ndarray] = ()  # numbers beside X that blanks may follow
    labels: LabelNames = field(default_factory=LabelNames)
    # (rows,) how many people, at least 1, each row stands for. Only `judge` takes them.
    counts: np.ndarray | None = None
    # Also for `judge` alone: what makes people alike, and amounts to judge in place of decisions.
    strata: GroupColumn | None = None
    controls: pd.DataFrame | None = None
    amounts: np.ndarray | None = None
    chance: np.ndarray | None = None  # (rows,) of a follow-up: see `judging.follow_up`

    def __len__(self) -> int:
        return len(self.y)

    @property
    def s(self) -> np.ndarray:
        """(rows,) the group codes of the only sensitive column, or UNKNOWN."""
        (column,) = self.columns
        return column.s

    @property
    def n_groups(self) -> int:
        """How many groups the only sensitive column has."""
        (column,) = self.columns
        return len(column.groups)

    @property
    def labeled(self) -> np.ndarray:
        """Mask of the rows with an outcome."""
        return self.y != UNKNOWN

    @property
    def grouped(self) -> np.ndarray:
        """Mask of the rows with a group."""
        return self.s != UNKNOWN

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows picked by a mask or by positions."""
        X = self.X.iloc if isinstance(self.X, pd.DataFrame) else self.X
        return replace(
            self,
            X=None if X is None else X[rows],
            y=self.y[rows],
            columns=[column.take(rows) for column in self.columns],
            weight=self.weight[rows],
            fairness_weight=self.fairness_weight[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
            causes=[cause[rows] for cause in self.causes],
            counts=None if self.counts is None else self.counts[rows],
            strata=None if self.strata is None else self.strata.take(rows),
            controls=None if self.controls is None else self.controls.iloc[rows],
            amounts=None if self.amounts is None else self.amounts[rows],
            chance=None if self.chance is None else self.chance[rows],
        )
