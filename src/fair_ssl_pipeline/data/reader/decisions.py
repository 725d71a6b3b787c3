"""Read a file of anyone's decisions or scores, with the groups and the outcomes beside them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import (
    SIDES,
    DecisionDescription,
)
from fair_ssl_pipeline.data.reader import checks, roles
from fair_ssl_pipeline.data.reader.arrays import Distinct
from fair_ssl_pipeline.data.reader.columns import ColumnReader
from fair_ssl_pipeline.data.reader.counted import by_decision, read_counts
from fair_ssl_pipeline.data.reader.describing import Draft, keep_usable, start_draft
from fair_ssl_pipeline.data.reader.doubts import undecided_values, unfavourable_values
from fair_ssl_pipeline.data.reader.hints import column_hints, joined, table_doubts
from fair_ssl_pipeline.data.reader.labels import read_ids
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.reader.sentinels import far_values
from fair_ssl_pipeline.data.spellings import Kind, column_key, tidy
from fair_ssl_pipeline.errors import (
    DataWarning,
    InputError,
    listing,
)

_OF_REPEATED_IDS = ("repeated_ids", "shared_ids")


def read_decisions(
    path: Path,
    *,
    decision: str | None = None,
    positive: Sequence[str] = (),
    classes: bool = False,
    order: Sequence[str] = (),
    score: str | None = None,
    outcome: str | None = None,
    outcome_positive: Sequence[str] = (),
    optional: Collection[str] = (),
    is_batch: bool = False,
    with_features: bool = True,
    within: Sequence[str] = (),
    control: Sequence[str] = (),
    **reading: Any,
) -> tuple[Dataset[DecisionDescription], RawTable]:
    """Read a file of decisions, scores or selected counts. `reading` is what `start_draft` takes.

    Returns its rows, under the row numbers that a user sees, and its cells as they were stored.
    The `optional` columns are blank if the file lacks them. A file that `is_batch`, such as one
    night's, need not show every value that the arguments name, nor two groups.
    """
    selected = reading.get("selected_count")
    target, outcome = tidy(decision or score or selected or ""), outcome and tidy(outcome)
    worded, amounts = [target] if decision else [], [target] if score else []
    if outcome:
        worded.append(outcome)
    found = start_draft(path, worded, amounts, optional, is_batch=is_batch, **reading)
    within, control = _spare(found, within), _spare(found, control)
    found = replace(found, spare=[name for name in found.spare if name not in within])
    if outcome and (order or not classes):
        found.blank_implied(outcome, [*outcome_positive, *order])
    if classes or order:
        words, labels = _classes(found, worded, order, is_batch)
    else:
        flags = {
            target: ("--positive", positive),
            outcome: ("--outcome-positive", outcome_positive),
        }
        words = {name: _sides(found, name, *flags[name], is_batch) for name in worded}
        labels = SIDES

    features = found.kinds() if with_features else {}
    own = {"target": target, "positive": SIDES[1:], "typos": amounts, "features": features}
    given, _ = keep_usable(found.raw, DecisionDescription.parse(found.fields | own))
    control = [name for name in control if name not in within and _varies(found, given, name)]
    if outcome and column_key(outcome) in map(column_key, given.columns):
        raise InputError(
            "{column!r} is the outcome, so it can have no other role.",
            code="two_roles",
            column=outcome,
        )
    if given.count and column_key(given.count) in map(column_key, [*given.columns, *worded]):
        raise InputError(
            "{column!r} is the count, so it can have no other role.",
            code="two_roles",
            column=given.count,
        )
    table, said = _typed(found, given, amounts, {name: words.get(name) for name in worded}, labels)
    if selected:
        table[target] = read_counts(found.raw, target, reading.get("decimal"), may_be_none=True)
    if not is_batch:
        checks.require_usable(table, given)
        said += checks.one_outcome(table[outcome]) if outcome in words else []
        said += [*joined(given), *column_hints(found.raw, table, given)]
    for name in worded:
        known = found.known.get(name, ())
        if sides := words.get(name):
            option = "outcome_positive" if name == outcome else "positive"
            said += unfavourable_values(name, **sides, known=known, option=option)
        elif name == target and not order:
            said += undecided_values(name, labels, known, are_classes=True)
    doubts = table_doubts(
        found.raw, table, given, reading.get("decimal"), "weight" if is_batch else "count"
    )
    # The monitor's ids repeat where a late value joins its decision.
    said += [each for each in doubts if not (is_batch and each.code in _OF_REPEATED_IDS)]
    for name in within:
        table[name] = read_ids(found.raw.column(name), given.unknown.get(name, []))
    if given.count and selected:
        table = by_decision(table, given.count, target)
    settled: dict[str, Any] = {
        "has_scores": score is not None,
        "outcome": outcome,
        "words": words,
        "within": within,
        "controls": control,
        "unused": [name for name in found.spare if name not in given.features],
    }
    if labels != SIDES:
        settled |= {"positive": [], "classes": labels, "order": labels if order else []}
    rare = found.rare(*worded, *given.sensitive)
    rows = Dataset(table, given.model_copy(update=settled), rare=rare)
    return rows.warned(found.unstated(said)), found.raw


def _spare(found: Draft, names: Sequence[str]) -> list[str]:
    """The file's spelling of these columns, none of which may have another role."""
    found.raw.require(names)
    spare = {column_key(name): name for name in found.spare}
    if taken := [name for name in names if column_key(name) not in spare]:
        raise InputError(
            "{column!r} has another role or is dropped, so it cannot be held equal.",
            code="two_roles",
            column=taken[0],
        )
    return list(dict.fromkeys(spare[column_key(name)] for name in names))


def _varies(found: Draft, given: DecisionDescription, control: str) -> bool:
    """Whether a control tells rows apart. One that does must have been read as a feature."""
    if control not in given.features and found.raw.column(control).nunique() > 1:
        raise InputError(
            "The control {column!r} holds ids, free text or values that cannot be read. To compare "
            "people who share its value, name it in --within.",
            code="unusable_control",
            column=control,
        )
    return control in given.features


def unexplained_blanks(rows: Dataset[DecisionDescription], raw: RawTable) -> pd.Series:
    """Mask the rows with no decision or score, less those whose value is listed as unknown."""
    name = rows.description.target
    blank = rows.table[name].isna()
    if blank.any() and (listed := rows.description.unknown.get(name)):
        unknown = [raw.labelled(name, value) for value in listed]
        cells = raw.column(name)[blank.index]
        blank &= cells.isna() | read_ids(cells, unknown).notna()
    return blank


def _sides(
    found: Draft, name: str, flag: str, positive: Sequence[str], is_batch: bool
) -> dict[str, list[str]]:
    listed = [found.raw.labelled(name, value) for value in positive]
    values, merge = found.answers(name, listed)
    found.join(name, merge)
    if flag == "--positive" and len(values) > roles.MAX_OUTCOMES:
        raise InputError(
            "{column!r} has {count:,} different values, too many for decisions. If they are "
            "scores, name the column in --score.",
            code="too_many_decisions",
            column=name,
            count=len(values),
        )
    return roles.binary_outcomes(name, values, listed, merge, flag, may_lack=is_batch)


def _classes(
    found: Draft, names: list[str], order: Sequence[str], is_batch: bool
) -> tuple[dict[str, dict[str, list[str]]], list[str]]:
    """The words and the labels of decisions that keep their values. Two in order are two sides."""
    name = names[0]
    listed = [found.raw.labelled(name, value) for value in order]
    values, merge = found.answers(name, listed)
    found.join(name, merge)
    if is_batch and not order:
        return {}, values
    named = roles.class_outcomes(name, values, listed, merge)
    if "classes" in named:
        return {}, named["classes"]
    return dict.fromkeys(names, named), SIDES


def _typed(
    found: Draft,
    given: DecisionDescription,
    amounts: list[str],
    worded: dict[str, dict[str, list[str]] | None],
    labels: list[str],
) -> tuple[pd.DataFrame, list[DataWarning]]:
    """The table, and what the user should know of the columns that have a role."""
    raw = found.raw
    numbers = [*amounts, *given.share_columns]
    kinds: dict[str, Kind] = {name: "number" for name in numbers if name in raw}
    kinds.update(dict.fromkeys(given.sensitive, "category"))
    reader = ColumnReader(raw, given, kinds | given.features)
    columns = reader.read_all(kinds)
    columns |= {name: _labelled(reader, name, words, labels) for name, words in worded.items()}
    said = list(reader.notes)
    columns |= reader.read_all(given.features)
    ids = [name for name in (given.id, given.split_by) if name and name not in columns]
    columns |= {name: reader.ids(name) for name in ids}
    columns |= {name: pd.Series(np.nan, raw.cells.index) for name in numbers if name not in raw}
    if given.count is not None:
        columns[given.count] = pd.Series(raw.counts, raw.cells.index)
    table = raw.without_empty_rows(pd.DataFrame(columns))
    estimated = {
        name: by_group
        for name, by_group in given.probabilities.items()
        if all(column in raw for column in by_group.values())
    }
    table, rescaled = roles.with_probabilities(table, estimated)
    said += [*rescaled, *checks.lookalike_groups(table[given.sensitive])]
    for name in amounts:
        people = Dataset(table, given).clusters
        said += far_values(table[name], people, raw.counts, is_score=True)
    return table, said


def _labelled(
    reader: ColumnReader, name: str, words: dict[str, list[str]] | None, labels: list[str]
) -> pd.Series:
    sides = {label: label for label in labels}
    if words is not None:
        sides = dict.fromkeys(words["negative"], SIDES[0]) | dict.fromkeys(
            words["positive"], SIDES[1]
        )
    distinct = Distinct(reader.labels(name, list(sides)))
    if new := [value for value in distinct.values if value not in sides]:
        raise InputError(
            "{column!r} has {new}, but the decisions are {known}. List every class in --order, "
            "and any value that means a blank in --unknown.",
            code="new_decision",
            column=name,
            new=new,
            known=listing(sides, 12),
        )
    return distinct.as_labels([sides[value] for value in distinct.values])
