"""What `init` points out once: the values that it joined, and columns that seem to want a flag."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.description import MIN_CLASSES, TableDescription
from fair_ssl_pipeline.data.reader import doubts
from fair_ssl_pipeline.data.reader.arrays import Distinct
from fair_ssl_pipeline.data.reader.columns import ColumnReader
from fair_ssl_pipeline.data.reader.incumbent import one_sided
from fair_ssl_pipeline.data.reader.inference import FEW_LEVELS
from fair_ssl_pipeline.data.reader.labels import as_text, read_ids
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.reader.roles import rounding_room
from fair_ssl_pipeline.data.spellings import Kind
from fair_ssl_pipeline.errors import Aside, DataWarning, InputError, Setting, listing, suggestion

_SAMPLE = 1_000
_MANY_AGES = 10
_RECENT_DAYS = (36_526, 51_136)  # 2000 to 2040


def hints(
    raw: RawTable, table: pd.DataFrame, description: TableDescription, kinds: Mapping[str, Kind]
) -> list[DataWarning]:
    """Return the hints for a raw table and its ingested form.

    `kinds` has the features and also the columns that must not decide, such as `p_black`.
    """
    numbers = {name: kind for name, kind in kinds.items() if kind == "number"}
    with_barred: Iterable[DataWarning] = ()
    if numbers.keys() - description.features.keys():
        read = ColumnReader(raw, description, numbers).read
        with_barred = _probabilities(pd.DataFrame({name: read(name) for name in numbers}))
    return [
        *with_barred,
        *joined(description),
        *_outcomes(raw, description),
        *one_sided(table, description),
        *column_hints(raw, table, description),
        *_serial_dates(_numbers(table, description)),
    ]


def _numbers(table: pd.DataFrame, description: TableDescription) -> pd.DataFrame:
    return table[[name for name, kind in description.features.items() if kind == "number"]]


def column_hints(
    raw: RawTable, table: pd.DataFrame, description: TableDescription
) -> list[DataWarning]:
    """Return the hints that bear on a verdict, so also on a file of decisions."""
    numbers = _numbers(table, description)
    return [
        *_absent_groups(raw, description),
        *_probabilities(numbers),
        *_bands(table[description.sensitive]),
    ]


def table_doubts(
    raw: RawTable,
    table: pd.DataFrame,
    description: TableDescription,
    decimal: str | None,
    count_option: str,
) -> Iterator[DataWarning]:
    """Yield the doubts about rows, groups and roles.

    `decimal` is the mark that the user gave. A command without `--count` offers the `count_option`
    "weight", which gives the same rates.
    """
    given, numbers = description, _numbers(table, description)
    if given.rows is None:
        yield from doubts.hidden_rows(len(raw.hidden), len(raw.cells))
    groups = table[[name for name in given.sensitive if name in raw]]
    for name in (name for name in groups if name not in given.bands):
        cells, read = Distinct(as_text(raw.column(name))).counts, Distinct(groups[name])
        blanks = len(raw.cells) - read.sizes.sum()
        yield from doubts.group_codes(name, cells, read.values, blanks)
    for name in filter(None, [given.target, given.weight, *given.bands]) if decimal is None else ():
        if name in raw and (name in given.bands or table[name].dtype.kind == "f"):
            readings = raw.quantities(name, "number", given.unknown.get(name, []))
            yield from doubts.thousands(readings, given.decimal or ".")
    if given.weight is None:
        yield from doubts.likely_weights(numbers)
    if raw.counts is not None:
        return
    if given.weight is None and given.split_by is None:
        others = table[[*given.features, *groups]]
        counts = doubts.likely_counts(numbers, others, table[given.target], count_option)
        # An id says that a row is one person's, unless it numbers the cells of a table.
        yield from (each for each in counts if given.id is None or each.is_likely)
    if given.split_by is None:
        yield from _people(raw, table, given, groups)


def _people(
    raw: RawTable, table: pd.DataFrame, description: TableDescription, groups: pd.DataFrame
) -> Sequence[DataWarning]:
    if description.id is not None and (seen := doubts.repeats(ids := table[description.id])):
        return list(doubts.shared_ids(ids, groups, seen)) or [
            DataWarning(
                "{reason} Rows with the same id count as one person's. If they are different "
                "people's, leave out --id.",
                code="repeated_ids",
                column=description.id,
                reason=seen,
            )
        ]
    roles = [name for name in description.columns if name not in description.features]
    columns = []
    for name in raw.others([*roles, *description.drop]):
        with suppress(InputError):  # Reported with the unused columns.
            if doubts.may_name_people(raw.stored(name)):
                columns.append(raw.without_empty_rows(read_ids(raw.column(name)).to_frame())[name])
    return doubts.likely_people(columns, groups)


def joined(description: TableDescription) -> Iterator[DataWarning]:
    """Say which values were read as one."""
    for name, merge in description.merge.items():
        read = "; ".join(f"{listing(others)} as {value!r}" for value, others in merge.items())
        yield DataWarning(
            "{column!r}: read {read}.{undo}",
            code="joined_answers",
            column=name,
            read=read,
            undo=Aside(" If they differ, remove them from `merge`."),
        )


def _outcomes(raw: RawTable, description: TableDescription) -> Iterator[DataWarning]:
    name, count = description.target, len(description.positive) + len(description.negative)
    if name not in raw:
        yield (
            DataWarning(
                "The table has no column {column!r}, so every outcome is blank. If another column "
                "holds the outcome, start again with that one as --target.",
                code="no_target",
                column=name,
            )
        )
    elif count >= MIN_CLASSES and description.negative:
        yield (
            DataWarning(
                "--positive folds the {count} values of {column!r} into two. To keep them apart, "
                "use --classes in its place, or --order if they run from worst to best.",
                code="classes_folded",
                column=name,
                count=count,
            )
        )


def _absent_groups(raw: RawTable, description: TableDescription) -> Iterator[DataWarning]:
    """A misspelt name would leave the known groups among the features."""
    for name in description.probabilities:
        if name not in raw and (near := suggestion(name, raw.others([description.target]))):
            yield DataWarning(
                "The table has no column {column!r}, so only its probabilities are used.{hint}",
                code="probabilities_alone",
                column=name,
                hint=near,
            )


def _probabilities(numbers: pd.DataFrame) -> Iterator[DataWarning]:
    sample = numbers.iloc[:: len(numbers) // _SAMPLE + 1]
    sample = pd.DataFrame(sample.to_numpy(float), columns=sample.columns)
    for whole in (1, 100):
        shares = sample.loc[:, (sample.min() >= 0) & (sample.max() <= whole)] / whole
        shares = shares.loc[:, shares.nunique() > 2]
        while names := _adding_up(shares):
            shares, sample = shares.drop(columns=names), sample.drop(columns=names)
            yield (
                DataWarning(
                    "{shown} add up to {total}, and are used as features. If they are the "
                    "probabilities of a sensitive column's groups, add --probabilities "
                    "COL={columns}.",
                    code="likely_probabilities",
                    shown=listing(names, 10),
                    total=whole,
                    columns=",".join(names),
                )
            )


def _adding_up(shares: pd.DataFrame) -> list[str]:
    """Return one set of columns that adds up to 1 in nearly every row that has it, if any."""
    if shares.shape[1] < 2:
        return []
    from scipy.optimize import nnls  # It takes as long to import as a large file to read.

    rows = shares[(shares > 0).any(axis=1)]
    # Least squares finds the set without trying every subset, but needs rows with no blank.
    # Those may be few, so columns that are blank in the same rows are also tried by themselves.
    patterns = defaultdict(list)
    for name, column in rows.items():
        patterns[column.isna().to_numpy().tobytes()].append(name)
    for names in (list(rows), *patterns.values()):
        known = rows[names].dropna()
        if len(names) < 2 or len(known) < max(FEW_LEVELS, 2 * len(names)):
            continue
        chosen = known.loc[:, nnls(known.to_numpy(), np.ones(len(known)))[0] > 0.5]
        totals = chosen.sum(axis=1).loc[lambda total: total > 0]
        adds_up = (totals - 1).abs() <= rounding_room(chosen.shape[1])
        if chosen.shape[1] > 1 and adds_up.mean() >= 0.95:
            return list(chosen)
    return []


def _serial_dates(numbers: pd.DataFrame) -> Iterator[DataWarning]:
    for name, column in numbers.items():
        days = column.to_numpy()
        is_recent = not ((days < _RECENT_DAYS[0]) | (days > _RECENT_DAYS[1])).any()
        if is_recent and column.nunique() > FEW_LEVELS:
            yield (
                DataWarning(
                    "{column!r} is used as a number. If it holds dates as Excel counts them, make "
                    "it a `date` in {setting}.",
                    code="likely_serial_dates",
                    column=name,
                    setting=Setting("features"),
                )
            )


def _bands(sensitive: pd.DataFrame) -> Iterator[DataWarning]:
    for name, column in sensitive.items():
        if len(column.unique()) <= _MANY_AGES:
            continue
        numbers = pd.to_numeric(column, errors="coerce")
        if numbers.nunique() > _MANY_AGES and numbers.count() > 0.8 * column.count():
            cuts = numbers.quantile([1 / 3, 2 / 3], interpolation="nearest").unique()
            start = (
                "Each of the {count:,} values of {column!r} is a group of its own. To compare "
                "ranges, add --bands "
            )
            yield DataWarning(
                start + "{column}={cuts}, with the cuts that matter to you.",
                stored=start + "with the cuts that matter to you.",
                code="likely_bands",
                column=name,
                count=column.nunique(),
                cuts=",".join(f"{cut:g}" for cut in cuts),
            )
