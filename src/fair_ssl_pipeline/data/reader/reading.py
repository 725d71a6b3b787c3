"""Turn a file or a frame into the typed table that a `TableDescription` promises."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.rare import MIN_HOLDERS, is_rare
from fair_ssl_pipeline.data.reader import checks, formats, notes, privacy, shares
from fair_ssl_pipeline.data.reader.arrays import Distinct
from fair_ssl_pipeline.data.reader.columns import ColumnReader
from fair_ssl_pipeline.data.reader.inference import guess_stored_kind, lossy_codes, objection
from fair_ssl_pipeline.data.reader.labels import (
    MAX_SPELLINGS,
    MISSING_WORDS,
    commonest,
    read_ids,
)
from fair_ssl_pipeline.data.reader.layout import RawTable, from_frame
from fair_ssl_pipeline.data.reader.threads import each_column
from fair_ssl_pipeline.data.words import Kind, fold
from fair_ssl_pipeline.errors import InputError, listing, suggestion


@dataclass(frozen=True, eq=False)
class Ingested:
    """A typed table, and what the user should know about it.

    `description` is settled: it has the number format, date order and spellings that the table
    showed. Stored with a model, it reads one new row as that row is read inside the table. It has
    no value of a feature or a group that fewer than five people hold.
    `warnings` may be stored too. `terminal_warnings` are the same, but may quote a person's cell.
    """

    table: pd.DataFrame
    description: TableDescription
    warnings: list[str]
    terminal_warnings: list[str] = field(default_factory=list)
    rare: list[str] = field(default_factory=list)  # outcomes and groups that few people hold

    def warned(self, warnings: Iterable[str]) -> Self:
        """Return the same table with further warnings."""
        found = [privacy.redacted(each, self.rare) for each in warnings]
        return replace(
            self,
            warnings=[*self.warnings, *map(notes.stored, found)],
            terminal_warnings=[*self.terminal_warnings, *found],
        )


def read_table(description: TableDescription, root: str | os.PathLike[str]) -> Ingested:
    """Read and check the training file. A relative `description.path` starts at `root`."""
    if description.path is None:
        raise InputError("table.path is not set, and the catalog has no entry `raw_table`.")
    path = Path(root) / Path(description.path).expanduser()
    if not path.is_file():
        fix = "If it has moved, correct table.path."
        # In double quotes, YAML reads the \n of data\new.csv as a line end.
        if not description.path.isprintable():
            fix = "In table.path, write / between folders, on Windows too."
        raise InputError(f"There is no file {str(path)!r}. {fix}")
    wanted = _in_file(description, description.columns)
    return ingest(formats.load(path, wanted, description.encoding, description.sheet), description)


def read_frame(frame: pd.DataFrame, description: TableDescription) -> Ingested:
    """Read and check training rows that are already in memory, such as a SQL table's."""
    return ingest(from_frame(frame), description)


def ingest(raw: RawTable, description: TableDescription) -> Ingested:
    """Type and check the cells of a training table. Its outcomes may still be to come."""
    raw.require(_in_file(description, description.columns))
    _require_known_names(raw, description)
    people = privacy.people_in(raw, description.split_by or description.id)
    rare = privacy.rare_cells(raw, privacy.answer_columns(description), people)
    description = privacy.without_aliases(_with_codes(raw, description), raw, rare)
    reader = ColumnReader(raw, description, _kinds(description, description.columns))
    table = _typed(raw, reader, description)
    table, rescaled = shares.with_probabilities(table, description.probabilities)
    checks.require_usable(table, description)
    settled = _settled(description, reader, table)
    warnings = [*checks.doubts(table, settled), *_unused(raw, settled), *reader.notes, *rescaled]
    return Ingested(table.reset_index(drop=True), settled, [], rare=rare).warned(warnings)


def read_features(
    source: str | os.PathLike[str] | pd.DataFrame,
    description: TableDescription,
    *,
    with_groups: bool = False,
) -> Ingested:
    """Read rows to score: the id if they have one, the features, and the groups if asked for."""
    if isinstance(source, pd.DataFrame):
        return typed_features(from_frame(source), description, with_groups, is_file=False)[0]
    needed, encoding = needed_to_score(description, with_groups), description.encoding
    raw = formats.load(
        Path(source), needed, encoding, description.sheet, sheet_is_optional=True, to_score=True
    )
    return typed_features(raw, description, with_groups, is_file=True)[0]


def needed_to_score(description: TableDescription, with_groups: bool) -> list[str]:
    """Return the columns that rows to score must have."""
    return _in_file(description, [*description.features, *description.sensitive * with_groups])


def typed_features(
    raw: RawTable, description: TableDescription, with_groups: bool, *, is_file: bool
) -> tuple[Ingested, ColumnReader]:
    """Type the cells of rows to score, and return them with their reader."""
    raw.require(needed_to_score(description, with_groups))
    names = [*description.features, *description.sensitive * with_groups]
    # A file may come from another export than the training table. Rows in memory may come from
    # different callers, so they must not affect each other.
    kinds = _kinds(description, names)
    reader = ColumnReader(raw, description, kinds, trust_file=is_file, rows_apart=not is_file)
    columns = reader.read_all(names)
    warnings = [*reader.notes, *_new_levels(columns, description)]
    if description.id is not None and description.id in raw:
        columns = {description.id: read_ids(raw.column(description.id))} | columns
    table = pd.DataFrame({name: column.values for name, column in columns.items()})
    return Ingested(table, description, []).warned(warnings), reader


def _in_file(description: TableDescription, names: list[str]) -> list[str]:
    """The columns that a file must have. Probabilities can stand in for a sensitive one."""
    optional = [*description.probabilities, *[description.target] * description.target_optional]
    return [name for name in names if name not in optional]


def _kinds(description: TableDescription, names: list[str]) -> dict[str, Kind]:
    """The type of each column but the target and the ids."""
    kinds = description.features.copy()
    kinds.update(dict.fromkeys(description.sensitive, "category"))
    kinds.update(dict.fromkeys(description.share_columns, "number"))
    if description.incumbent is not None:
        has_words = isinstance(description.incumbent_cutoff, list)
        kinds[description.incumbent] = "category" if has_words else "number"
    if description.time is not None:
        kinds[description.time] = "date"
    wanted = set(names)
    return {name: kind for name, kind in kinds.items() if name in wanted}


def _require_known_names(raw: RawTable, description: TableDescription) -> None:
    """Refuse a misspelt column in a setting, which would otherwise do nothing."""
    names = [*description.columns, *raw.others(description.columns)]
    for setting in ("unknown", "merge", "spellings", "codes", "typos"):
        for name in getattr(description, setting):
            if name not in (*names, *description.drop):
                raise InputError(
                    f"table.{setting} names {name!r}, which is not a column."
                    + suggestion(name, names)
                )


def _with_codes(raw: RawTable, description: TableDescription) -> TableDescription:
    """Add to `codes` each category in which two codes, such as 250.1 and 250.10, would be one."""
    codes = list(description.codes)
    for name, kind in description.features.items():
        if kind == "category" and name not in codes:
            written = lossy_codes(raw.column(name))
            codes += [name] * (len(set(map(fold, written))) < len(written))
    return description.model_copy(update={"codes": codes})


def _typed(raw: RawTable, reader: ColumnReader, description: TableDescription) -> pd.DataFrame:
    """The described columns, under the row numbers that a user sees."""
    columns = {description.target: reader.outcomes()}
    columns |= reader.read_all(_kinds(description, description.columns))
    ids = [name for name in description.columns if name not in columns]
    columns |= {name: read_ids(raw.column(name), description.unknown.get(name, [])) for name in ids}
    # A copy, since the numbers may lie in Arrow's memory or in the caller's frame.
    table = pd.DataFrame({name: columns[name] for name in description.columns}, copy=True)
    return raw.without_empty_rows(table)


def _settled(
    description: TableDescription, reader: ColumnReader, table: pd.DataFrame
) -> TableDescription:
    people = checks.people(table, description)

    def spelled(name: str) -> list[str]:
        labels = table[name]
        labels = labels[~rare] if (rare := is_rare(labels, people)).any() else labels
        # "NA" is nobody's secret, and without its entry it would be a blank when scored.
        kept = [v for v in description.spellings.get(name, []) if fold(v) in MISSING_WORDS]
        return sorted({*commonest(labels, MAX_SPELLINGS), *kept})

    kinds = _kinds(description, description.columns).items()
    names = [name for name, kind in kinds if kind == "category" and name != description.incumbent]
    spellings = dict(zip(names, each_column(spelled, names, len(table)), strict=True))
    return description.model_copy(update={**reader.settings, "spellings": spellings})


def _unused(raw: RawTable, description: TableDescription) -> Iterable[str]:
    """Say why each column that the description does not name would, or would not, be a feature."""
    for name in raw.others([*description.columns, *description.drop]):
        entry = f"`{name}: TYPE`"
        try:
            kind = guess_stored_kind(raw, name, description.unknown.get(name, []))
            entry = f"`{name}: {kind}`"
            reason = objection(ColumnReader(raw, description, {name: kind}).read(name))
        except InputError as fault:
            reason = fault.args[0]
        yield notes.extended(
            reason or f"{name!r} is not among the features.",
            f"The column is not used: to use it, add {entry} to `features`; to silence this, "
            "list it under `drop`.",
        )


def _new_levels(table: dict[str, pd.Series], description: TableDescription) -> Iterable[str]:
    for name, seen in description.spellings.items():
        if name not in table or table[name].dtype != "str" or len(seen) >= MAX_SPELLINGS:
            continue
        if set(Distinct(table[name]).values).difference(seen):
            new = table[name][~table[name].isin(seen)].dropna()
            end = f"in {len(new):,} row(s), which the training table did not have"
            end += f", or had for fewer than {MIN_HOLDERS} people."
            yield notes.Note(
                f"{name!r} has {listing(new.unique())} {end}",
                f"{name!r} has values, first in row {new.index[0]:,}, {end}",
            )
