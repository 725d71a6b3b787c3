"""Read `audit`'s arguments in one way, and find the guesses in that reading."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.doubt import Doubt, Reading
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.arguments import (
    named_groups,
    read_decision_arguments,
    read_group_argument,
)
from fair_ssl_pipeline.data.rare import is_rare, redacted
from fair_ssl_pipeline.data.reader import doubts
from fair_ssl_pipeline.data.spellings import normalize_value
from fair_ssl_pipeline.errors import DataWarning, InputError, Setting, require_choice
from fair_ssl_pipeline.judging.inputs import read_clusters, read_rows
from fair_ssl_pipeline.judging.judge import Judgement, judge
from fair_ssl_pipeline.sample import (
    UNKNOWN,
    Sample,
    as_column,
    is_typed,
    label_key,
    misaligned,
    sensitive_columns,
)

_LABELS = ("decisions", "y_true")
_OF_FLAG = {"weight": "sample_weight", "split_by": "clusters", "count": "counts"}
_WITH_SLIP = {"positive": "decisions", "outcome_positive": "y_true"}


@dataclass(frozen=True)
class AuditArguments:
    """What `audit` was given for each row, and what its caller has stated of how to read that."""

    per_row: dict[str, Any]  # as `read_rows` takes them
    requirement: Requirement
    reference_group: Any = None
    known: Mapping[str, list[Any]] = field(default_factory=dict)
    unknown: Mapping[str, list[Any]] = field(default_factory=dict)
    undecided: str | None = None
    match: str | None = None

    def __post_init__(self) -> None:
        for name, listed in {"known": self.known, "unknown": self.unknown}.items():
            is_mapping = isinstance(listed, Mapping)
            if not (is_mapping and all(map(pd.api.types.is_list_like, listed.values()))):
                raise InputError(
                    "{setting.name} must map a column's name to a list of values, as in "
                    '{{"decisions": ["pending"]}}.',
                    code="not_values_by_column",
                    setting=Setting(name),
                )
        require_choice("undecided", self.undecided or "unknown", ["unknown", "unfavourable"])
        require_choice("match", self.match or "index", ["position", "index"])

    def stating(self, reading: Reading) -> Self:
        """The arguments with the one that states this reading."""
        option, first, X = reading.option, reading.values[0], self.per_row["X"]
        if reading.column is not None:
            listed = getattr(self, option)
            values = [*listed.get(reading.column, []), *reading.values]
            return replace(self, **{option: {**listed, reading.column: values}})  # type: ignore[arg-type]
        if option in _OF_FLAG:
            return replace(self, per_row=self.per_row | {_OF_FLAG[option]: X[first]})
        if name := _WITH_SLIP.get(option):
            column = self.per_row[name]
            column = column if isinstance(column, pd.Series) else as_column(column, name)
            mended = column.astype(object).mask(_holds(column, [first]), self.requirement.pos_label)
            return replace(self, per_row=self.per_row | {name: mended})
        return replace(self, **{option: first})  # type: ignore[arg-type]

    def spelled(self, reading: Reading) -> str:
        """The argument that states this reading, as it stands in a call."""
        option, first = reading.option, reading.values[0]
        if option == "drop":
            return f"X=X.drop(columns={first!r})" if self.per_row["X"].shape[1] > 1 else "X=None"
        if option in _OF_FLAG:
            return f"{_OF_FLAG[option]}=X[{first!r}]"
        if name := _WITH_SLIP.get(option):
            return f"{name}=pd.Series({name}).replace({first!r}, {self.requirement.pos_label!r})"
        return f"{option}={getattr(self.stating(reading), option)!r}"

    def judged(self) -> tuple[Judgement, list[DataWarning]]:
        """The verdict under this reading, and the warnings, with the doubts among them."""
        given, warnings = _matched(self.per_row, self.match)
        cells = _cells(given)
        read, declared = self._as_stated(given, cells)
        labels = [*self.requirement.named_labels]
        labels += [value for name in _LABELS for value in self.known.get(name, [])]
        read["decisions"], read["y_true"], notes = read_decision_arguments(
            read["decisions"], read["y_true"], labels
        )
        named = dict(named_groups(given["group_proba"], self.reference_group))
        for name in cells.keys() & self.known.keys():
            named[name] = [*named.get(name, named.get(None, ())), *map(str, self.known[name])]
        read["sensitive_features"], said = read_group_argument(read["sensitive_features"], named)
        sample, decided = read_rows(self.requirement, **read)

        found = [*self._of_labels(given, read), *_of_groups(given, read)]
        found += _of_features(given, read)
        blank = decided == UNKNOWN
        if declared is not None:
            # Rows that count nobody are in no sample.
            is_whole = len(sample) == len(declared)
            blank &= ~(declared if is_whole else declared[as_column(read["counts"], "counts") > 0])
        decided, of_blanks = self._with_undecided(sample, decided, blank)
        found = [each for each in found if not doubts.is_stated(each, self.known, self.unknown)]
        doubted = {value for each in found for value in each.taken.values}
        # A doubt about a word says more than the note on it.
        notes = [n for n in notes + said if not doubted.issuperset(n.values.get("labels", [None]))]
        return judge(sample, decided, self.requirement), [*warnings, *found, *of_blanks, *notes]

    def for_report(self, warning: DataWarning) -> DataWarning:
        """A doubt's mention keeps its arguments, since the result is where the caller reads it."""
        if (seen := warning.values.get("seen")) is None:
            return warning
        given, name, rare = self.per_row, seen.values.get("column"), []
        columns = {each: given[each] for each in _LABELS} | _cells(given)
        if columns.get(name) is not None:
            cells = as_column(columns[name], name)
            people = read_clusters(given["clusters"], len(cells))
            rare = list(map(str, cells[is_rare(cells, people)].unique()))
        return redacted(DataWarning(str(warning), code=warning.code), rare)

    def _as_stated(
        self, given: dict[str, Any], cells: dict[str, pd.Series]
    ) -> tuple[dict[str, Any], np.ndarray | None]:
        """The arguments under `known` and `unknown`, and a mask of the decisions so made blank."""
        read, declared = dict(given), None
        names = [*(name for name in _LABELS if given[name] is not None), *cells]
        for name in (*self.known, *self.unknown):
            require_choice("Each key of known and unknown", name, names)

        def as_stated(name: str, cells: pd.Series) -> pd.Series:
            cells = cells.mask(_holds(cells, self.unknown.get(name, [])))
            if (is_known := _holds(cells, self.known.get(name, []))).any():
                # As text, even -1 is a label.
                return cells.astype(object).mask(is_known, cells[is_known].map(label_key))
            return cells

        stated = {*self.known, *self.unknown}
        for name in stated.intersection(_LABELS):
            read[name] = as_stated(name, as_column(given[name], name))
        if stated.intersection(cells):
            read["sensitive_features"] = {
                name: as_stated(name, each) if name in stated else each
                for name, each in cells.items()
            }
        if listed := self.unknown.get("decisions"):
            declared = _holds(as_column(given["decisions"], "decisions"), listed)
        return read, declared

    def _of_labels(self, given: dict[str, Any], read: dict[str, Any]) -> Iterator[Doubt]:
        requirement = self.requirement
        if requirement.order or requirement.classes:
            return
        for option, name in _WITH_SLIP.items():
            if given[name] is None or is_typed(given[name]):
                continue
            column = as_column(read[name], name)
            keys = [key for key in map(label_key, column.unique()) if key not in (None, "-1")]
            are_classes = requirement.pos_label is None
            if name == "decisions" and are_classes and len(keys) > 1 and not self.undecided:
                yield from _minus_one(as_column(given[name], name), column)
            if len(keys) > 2:
                values = [str(key) for key in keys if key != label_key(requirement.pos_label)]
                known = list(map(str, self.known.get(name, [])))
                if are_classes:
                    yield from doubts.undecided_values(name, values, known, are_classes=True)
                else:
                    positive = [str(label_key(requirement.pos_label))]
                    yield from doubts.unfavourable_values(name, positive, values, known, option)

    def _with_undecided(
        self, sample: Sample, decided: np.ndarray, blank: np.ndarray
    ) -> tuple[np.ndarray, list[DataWarning]]:
        """The decisions with the `blank` ones read as `undecided` says, or else a doubt."""
        has_classes = sample.n_classes > 2
        if self.undecided == "unknown" or not blank.any() or (has_classes and not self.undecided):
            return decided, []
        found = list(doubts.undecided_rows("decisions", blank, sample, decided))
        needs_sides = self.undecided or isinstance(found[0], Doubt)
        if needs_sides and (has_classes or not sample.labels.is_favourable):
            raise InputError(
                "decisions is blank in {blank:,} of {rows:,} rows. If that may mean a refusal, "
                'name the favourable label in {setting.name}. If not, pass undecided="unknown".',
                code="blank_decisions",
                blank=found[0].values["blank"],
                rows=found[0].values["rows"],
                setting=Setting("pos_label"),
            )
        return (np.where(blank, 0, decided), []) if self.undecided else (decided, found)


def _minus_one(cells: pd.Series, read: pd.Series) -> Iterator[Doubt]:
    """-1 marks a blank, as in scikit-learn, but among decisions it may be a class."""
    if _holds(pd.Series((cells if read.hasnans else read).unique()), [-1]).any():
        other, taken = doubts.value_readings(
            "decisions", ["-1"], "it is a class of its own", "it is a blank"
        )
        yield Doubt(
            "{column} has -1.", code="undecided_value", taken=taken, other=other, column="decisions"
        )


def _cells(given: dict[str, Any]) -> dict[str, pd.Series]:
    groups = given["sensitive_features"]
    return {} if groups is None else sensitive_columns(groups)


def _holds(column: pd.Series, values: list[Any]) -> np.ndarray:
    """Mask the rows that hold one of these values, however it is spelled."""
    positions, distinct = pd.factorize(column)
    keys = {normalize_value(str(value)) for value in values}
    return np.array([*(normalize_value(str(each)) in keys for each in distinct), False])[positions]


def _matched(given: dict[str, Any], match: str | None) -> tuple[dict[str, Any], list[DataWarning]]:
    """The arguments with their rows in one order, which is that of the first with an index."""
    pair = None if match else misaligned(**given)
    if pair is None and match != "index":
        return given, []
    indexes = []

    def aligned(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: aligned(each) for name, each in value.items()}
        if not isinstance(value, pd.Series | pd.DataFrame):
            return value
        indexes.append(value.index)
        if not value.index.is_unique and not value.index.equals(indexes[0]):
            raise InputError(
                "The indexes differ and repeat their labels, so they cannot match the rows. Put "
                'the rows in one order, and pass match="position".',
                code="row_order",
            )
        return value.reindex(indexes[0])

    by_index = {name: aligned(value) for name, value in given.items()}
    if pair is None:
        return by_index, []
    readings = [
        Reading("rows go together by their position", "match", ("position",)),
        Reading("rows go together by their index", "match", ("index",)),
    ]
    # An index that only counts from 0 is what an array gets, and need not name any row.
    taken, other = readings if pair.has_plain_index else readings[::-1]
    doubt = Doubt(
        "{first} and {second} share their index labels, in different orders.",
        code="row_order",
        taken=taken,
        other=other,
        first=pair.first,
        second=pair.second,
    )
    return given if pair.has_plain_index else by_index, [doubt]


def _of_groups(given: dict[str, Any], read: dict[str, Any]) -> Iterator[Doubt]:
    if is_typed(given["sensitive_features"]):
        return
    for (name, column), labels in zip(_cells(given).items(), _cells(read).values(), strict=True):
        if isinstance(column.dtype, pd.CategoricalDtype):
            continue  # Its labels are meant.
        sizes = labels.value_counts()
        sizes = sizes[sizes > 0].drop(-1, errors="ignore") if len(sizes) > 2 else sizes
        blanks = len(labels) - sizes.sum()
        written = column.value_counts() if blanks else sizes
        counts = {str(label_key(value)): rows for value, rows in written.items()}
        yield from doubts.group_codes(
            name, counts, [str(label_key(g)) for g in sizes.index], blanks
        )


def _of_features(given: dict[str, Any], read: dict[str, Any]) -> list[Doubt]:
    X = given["X"]
    if not isinstance(X, pd.DataFrame) or is_typed(X) or X.columns.has_duplicates:
        return []
    X = X[[name for name in X if isinstance(name, str)]].reset_index(drop=True)
    numbers, found = X.select_dtypes("number"), []
    groups = pd.DataFrame(_cells(read))
    if given["sample_weight"] is None:
        found += doubts.likely_weights(numbers)
    if given["counts"] is None and given["clusters"] is None:
        if given["sample_weight"] is None:
            decisions = as_column(read["decisions"], "decisions")
            found += doubts.likely_counts(numbers, X.assign(**groups), decisions, "count")
        ids = filter(doubts.may_name_people, (column for _, column in X.items()))
        found += doubts.likely_people(ids, groups)
    return found
