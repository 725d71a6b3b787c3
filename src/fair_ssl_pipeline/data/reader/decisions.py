"""Read a file of anyone's decisions or scores, with the groups and the outcomes beside them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field

from fair_ssl_pipeline.data.description import TableDescription, Text, Texts
from fair_ssl_pipeline.data.reader import checks, privacy, roles
from fair_ssl_pipeline.data.reader.arrays import Distinct
from fair_ssl_pipeline.data.reader.columns import ColumnReader
from fair_ssl_pipeline.data.reader.describing import Draft, keep_usable, start_draft
from fair_ssl_pipeline.data.reader.hints import column_hints, joined
from fair_ssl_pipeline.data.reader.labels import read_ids
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.spellings import Kind, column_key, tidy
from fair_ssl_pipeline.errors import InputError, listing

SIDES = ["not selected", "selected"]


class _Columns(TableDescription):
    """Here the target is the decision or the score, and no feature is needed."""

    sensitive: Texts = Field([])
    features: dict[Text, Kind] = Field({})


@dataclass(frozen=True, eq=False)
class DecisionFile:
    """The typed rows of a file, under the row numbers that a user sees. Any cell may be blank.

    Two-sided decisions and outcomes are both written as `SIDES`, whatever the file's words were.
    `words` has those: for each such column, its `positive` and its `negative` values.
    """

    table: pd.DataFrame
    raw: RawTable
    description: TableDescription  # its target is the decision or the score
    has_scores: bool
    outcome: str | None
    labels: list[str]
    order: list[str] | None
    words: dict[str, dict[str, list[str]]]
    absent: list[str]
    unused: list[str]
    terminal_warnings: list[str]
    rare: list[str]  # decisions, outcomes and groups that few people hold

    def take(self, rows: Any) -> Self:
        """Return the rows of a mask."""
        return self if np.all(rows) else replace(self, table=self.table[rows])

    def _column(self, name: str | None) -> pd.Series | None:
        return None if name is None else self.table[name]

    @property
    def warnings(self) -> list[str]:
        """The warnings, in a wording that quotes no person's cell."""
        return [privacy.redacted(each, self.rare).stored for each in self.terminal_warnings]

    @property
    def pos_label(self) -> str | None:
        """The favourable label. Classes have none."""
        return SIDES[1] if self.labels == SIDES else None

    @property
    def decisions(self) -> pd.Series | None:
        """Each row's label, unless the file has scores."""
        return None if self.has_scores else self.table[self.description.target]

    @property
    def scores(self) -> pd.Series | None:
        """Each row's score, unless the file has decisions."""
        return self.table[self.description.target] if self.has_scores else None

    @property
    def outcomes(self) -> pd.Series | None:
        """What happened, in the labels of the decisions."""
        return self._column(self.outcome)

    @property
    def sensitive(self) -> pd.DataFrame:
        """The sensitive columns."""
        return self.table[self.description.sensitive]

    @property
    def group_proba(self) -> dict[str, pd.DataFrame] | None:
        """For a sensitive column, a column of probabilities for each of its groups."""
        found = {}
        for name, columns in self.description.probabilities.items():
            given = self.table[list(columns.values())].set_axis(list(columns), axis=1)
            others = [group for group in self.table[name].dropna().unique() if group not in columns]
            found[name] = given.assign(**dict.fromkeys(others, given.iloc[:, 0] * 0))
        return found or None

    @property
    def weight(self) -> pd.Series | None:
        """How much each row counts."""
        return self._column(self.description.weight)

    @property
    def ids(self) -> pd.Series | None:
        """Each row's id, as text."""
        return self._column(self.description.id)

    @property
    def people(self) -> pd.Series | None:
        """The person behind each row."""
        return self._column(self.description.split_by or self.description.id)

    @property
    def X(self) -> pd.DataFrame | None:
        """The other usable columns, if there are any."""
        return self.table[list(self.description.features)] if self.description.features else None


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
    **reading: Any,
) -> DecisionFile:
    """Read a file that has a `decision` or a `score`. `reading` is what `survey` takes.

    The `optional` columns are blank if the file lacks them. A file that `is_batch`, such as one
    night's, need not show every value that the arguments name, nor two groups.
    """
    target, outcome = tidy(decision or score or ""), outcome and tidy(outcome)
    worded = [*[target] * (score is None), *filter(None, [outcome])]
    amounts = [target] * (score is not None)
    found = start_draft(path, worded, amounts, optional, is_batch=is_batch, **reading)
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
    given, _ = keep_usable(found.raw, _Columns.parse(found.fields | own))
    if outcome and column_key(outcome) in map(column_key, given.columns):
        raise InputError(f"{outcome!r} is the outcome, so it can have no other role.")
    table, said = _typed(found, given, amounts, {name: words.get(name) for name in worded}, labels)
    if not is_batch:
        checks.require_usable(table, given)
        for name, sides in words.items():
            said += checks.one_outcome(table[name]) if name == outcome else []
            said += [
                *checks.lookalike_outcomes(name, **sides),
                *checks.undecided(sides["negative"]),
            ]
        said += [*joined(given), *column_hints(found.raw, table, given)]
    return DecisionFile(
        table,
        found.raw,
        given,
        has_scores=score is not None,
        outcome=outcome,
        labels=labels,
        order=labels if order and labels != SIDES else None,
        words=words,
        absent=[name for name in table if name not in found.raw],
        unused=[name for name in found.spare if name not in given.features],
        terminal_warnings=said,
        rare=found.rare(*worded, *given.sensitive),
    )


def _sides(
    found: Draft, name: str, flag: str, positive: Sequence[str], is_batch: bool
) -> dict[str, list[str]]:
    listed = [found.raw.labelled(name, value) for value in positive]
    values, merge = found.answers(name, listed)
    found.join(name, merge)
    if flag == "--positive" and len(values) > roles.MAX_OUTCOMES:
        raise InputError(
            f"{name!r} has {len(values):,} different values, too many for decisions. If they are "
            "scores, name the column in --score."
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
    given: TableDescription,
    amounts: list[str],
    worded: dict[str, dict[str, list[str]] | None],
    labels: list[str],
) -> tuple[pd.DataFrame, list[str]]:
    """The table, and what the user should know of the columns that have a role."""
    raw = found.raw
    numbers = [*amounts, *given.share_columns]
    kinds: dict[str, Kind] = {name: "number" for name in numbers if name in raw}
    kinds.update(dict.fromkeys(given.sensitive, "category"))
    reader = ColumnReader(raw, given, kinds | given.features)
    columns = {name: reader.read(name) for name in kinds}
    columns |= {name: _labelled(reader, name, words, labels) for name, words in worded.items()}
    said = list(reader.notes)
    columns |= {name: reader.read(name) for name in given.features}
    for name in filter(None, [given.id, given.split_by]):
        if name not in columns:
            cells = (
                raw.column(name) if name in raw else pd.Series(index=raw.cells.index, dtype="str")
            )
            columns[name] = read_ids(cells, given.unknown.get(name, []))
    columns |= {name: pd.Series(np.nan, raw.cells.index) for name in numbers if name not in raw}
    table = raw.without_empty_rows(pd.DataFrame(columns))
    estimated = {
        name: by_group
        for name, by_group in given.probabilities.items()
        if all(column in raw for column in by_group.values())
    }
    table, rescaled = roles.with_probabilities(table, estimated)
    said += [*rescaled, *checks.lookalike_groups(table[given.sensitive])]
    for name in amounts:
        said += checks.far_values(table[name], checks.people(table, given))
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
            f"{name!r} has {listing(new)}, but the decisions are {listing(sides, 12)}. List every "
            "class in --order, and any value that means a blank in --unknown."
        )
    return distinct.as_labels([sides[value] for value in distinct.values])
