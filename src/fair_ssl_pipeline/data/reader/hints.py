"""What `init` points out once: the values that it joined, and columns that seem to want a flag."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.description import MIN_CLASSES, TableDescription
from fair_ssl_pipeline.data.reader.arrays import count_distinct
from fair_ssl_pipeline.data.reader.incumbent import one_sided
from fair_ssl_pipeline.data.reader.inference import FEW_LEVELS, has_id_name
from fair_ssl_pipeline.data.reader.labels import read_ids
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.reader.roles import rounding_room
from fair_ssl_pipeline.data.spellings import name_words
from fair_ssl_pipeline.errors import Aside, DataWarning, InputError, Setting, listing, suggestion

_SAMPLE = 1_000
_MANY_AGES = 10
_RECENT_DAYS = (36_526, 51_136)  # 2000 to 2040
# The last two are how NHANES and the American Community Survey name theirs.
_WEIGHT = re.compile(r"weights?|ipw|\w*(wt|wgt|wght)|wt[a-z]{2,3}|p?wgtp")
_OF_A_BODY = {"kg", "g", "lb", "lbs", "pounds", "grams", "body", "birth", "loss", "gain", "bwt"}


def hints(raw: RawTable, table: pd.DataFrame, description: TableDescription) -> list[DataWarning]:
    """Return the hints for a raw table and its ingested form."""
    return [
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
        *(_weights(numbers) if description.weight is None else ()),
        *(
            _people(raw, table, description)
            if description.split_by is None and raw.counts is None
            else ()
        ),
        *_bands(table[description.sensitive]),
    ]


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
        if name not in raw and (near := suggestion(name, description.features)):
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


def _weights(numbers: pd.DataFrame) -> Iterator[DataWarning]:
    has_height = any("height" in name_words(name) for name in numbers)
    for name, column in numbers.items():
        words = name_words(name)
        is_body = _OF_A_BODY.intersection(words) or (has_height and words in (["weight"], ["wt"]))
        if any(map(_WEIGHT.fullmatch, words)) and not is_body and column.min() >= 0:
            yield (
                DataWarning(
                    "{column!r} is used as a feature. If it says how much each row counts, as a "
                    "survey weight does, add --weight {column}.",
                    code="likely_weight",
                    column=name,
                )
            )


def _people(
    raw: RawTable, table: pd.DataFrame, description: TableDescription
) -> Iterator[DataWarning]:
    if description.id is not None and (count := _repeats(table[description.id])):
        yield (
            DataWarning(
                "{column!r} repeats: {count}. Rows with the same id count as one person's. "
                "If they are different people's, leave out --id.",
                code="repeated_ids",
                column=description.id,
                count=count,
            )
        )
        return
    taken = [description.target, *description.sensitive, *filter(None, [description.id])]
    for name in filter(has_id_name, raw.others(taken)):
        try:
            ids = read_ids(raw.column(name))
        except InputError:  # Reported with the unused columns.
            continue
        if ids.nunique() > max(FEW_LEVELS, len(ids) // 100) and (count := _repeats(ids)):
            yield (
                DataWarning(
                    "{column!r} repeats: {count}. If it names a person, add --split-by {column}, "
                    "or each of their rows counts as another person and the verdict is too sure.",
                    code="likely_person",
                    column=name,
                    count=count,
                )
            )


def _repeats(ids: pd.Series) -> str:
    values, rows = count_distinct(ids), ids.count()
    return f"{values:,} different values in {rows:,} rows" if values < rows else ""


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
