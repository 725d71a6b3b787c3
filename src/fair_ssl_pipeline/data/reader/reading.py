"""Turn a file or a frame into the typed table that a `TableDescription` promises."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader import checks, formats
from fair_ssl_pipeline.data.reader.inference import guess_kind, objection
from fair_ssl_pipeline.data.reader.labels import commonest, read_ids, read_labels
from fair_ssl_pipeline.data.reader.layout import RawTable, from_frame
from fair_ssl_pipeline.data.reader.quantities import SETTING, Readings, shown_by
from fair_ssl_pipeline.data.words import Kind
from fair_ssl_pipeline.errors import InputError, listing, suggestion

_MAX_SPELLINGS = 1_000


@dataclass(frozen=True, eq=False)
class Ingested:
    """A typed table, and what the user should know about it.

    `description` is settled: it has the number format, date order and spellings that the table
    showed. Stored with a model, it reads one new row as that row is read inside the table.
    """

    table: pd.DataFrame
    description: TableDescription
    warnings: list[str]


def read_table(description: TableDescription, root: str | os.PathLike[str]) -> Ingested:
    """Read and check the training file. A relative `description.path` starts at `root`."""
    if description.path is None:
        raise InputError("table.path is not set, and the catalog has no entry `raw_table`.")
    path = Path(root) / Path(description.path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}. If it has moved, correct table.path.")
    raw = formats.load(path, description.columns, description.encoding, description.sheet)
    return ingest(raw, description)


def read_frame(frame: pd.DataFrame, description: TableDescription) -> Ingested:
    """Read and check training rows that are already in memory, such as a SQL table's."""
    return ingest(from_frame(frame), description)


def read_features(
    source: str | os.PathLike[str] | pd.DataFrame,
    description: TableDescription,
    *,
    with_groups: bool = False,
) -> Ingested:
    """Read rows to score: the id if they have one, the features, and the groups if asked for."""
    needed = [*description.features, *(description.sensitive if with_groups else [])]
    if isinstance(source, pd.DataFrame):
        raw = from_frame(source)
    else:
        raw = formats.load(
            Path(source), needed, description.encoding, description.sheet, sheet_is_optional=True
        )
    raw.require(needed)
    kinds = _kinds(description, needed)
    # A file may come from another export than the training table. Rows in memory may come from
    # different callers, so they must not affect each other.
    reader = ColumnReader(raw, description, kinds, trust_file=not isinstance(source, pd.DataFrame))
    columns = {name: reader.read(name) for name in needed}
    if description.id is not None and description.id in raw:
        columns = {description.id: read_ids(raw.column(description.id))} | columns
    for name, seen in description.spellings.items():
        if name in needed and kinds[name] == "category" and len(seen) < _MAX_SPELLINGS:
            new = columns[name][~columns[name].isin(seen)].dropna()
            if len(new):
                reader.notes.append(
                    f"{name!r} has {listing(new.unique())} in {len(new):,} row(s), which the "
                    "training table did not have."
                )
    return Ingested(pd.DataFrame(columns).reset_index(drop=True), description, reader.notes)


def ingest(raw: RawTable, description: TableDescription) -> Ingested:
    """Type and check the cells of a training table."""
    raw.require(description.columns)
    _require_known_names(raw, description)
    kinds = _kinds(description, [*description.features, *description.sensitive])
    reader = ColumnReader(raw, description, kinds)
    columns = {description.target: _read_target(raw, description, reader.notes)}
    columns |= {name: reader.read(name) for name in kinds}
    ids = [name for name in description.columns if name not in columns]
    columns |= {name: read_ids(raw.column(name)) for name in ids}
    table = pd.DataFrame(columns, copy=False)[description.columns]
    # The line of an empty row in a spreadsheet is a row of nulls in Parquet or SQL.
    table = table[raw.cells.notna().any(axis=1)].reset_index(drop=True)
    checks.require_outcomes(table[description.target])
    checks.require_groups(table[description.sensitive])

    spellings = {
        name: commonest(table[name], _MAX_SPELLINGS)
        for name, kind in kinds.items()
        if kind == "category"
    }
    settled = description.model_copy(update={**reader.settings, "spellings": spellings})
    unused = raw.others([*description.columns, *description.drop])
    warnings = [
        *checks.suspicious_features(table, description),
        *checks.lookalike_groups(table[description.sensitive]),
        *(_explain_unused(raw, settled, name) for name in unused),
        *reader.notes,
    ]
    return Ingested(table, settled, warnings)


class ColumnReader:
    """Types the columns of one raw table under one number format and one date order."""

    def __init__(
        self,
        raw: RawTable,
        description: TableDescription,
        kinds: Mapping[str, Kind],
        *,
        trust_file: bool = False,
    ) -> None:
        self._raw, self._description = raw, description
        self._readings = {
            name: raw.quantities(name, kind, description.unknown.get(name, []))
            for name, kind in kinds.items()
            if kind != "category"
        }
        self.notes = list(raw.notes)
        self.settings: dict[str, Any] = {}
        for kind, setting in SETTING.items():
            given, shown = getattr(description, setting), shown_by(self._readings.values(), kind)
            self.settings[setting] = shown if given is None else given
            if trust_file and shown not in (None, self.settings[setting]):
                self.settings[setting] = shown
                self.notes.append(
                    f"This file writes {kind}s another way than the training table did, "
                    f"so it was read with `{setting}` {shown!r}."
                )

    def read(self, name: str) -> pd.Series:
        """Return one typed column, and add to `notes` what reading it changed."""
        if name in self._readings:
            readings = self._readings[name]
            self.notes += readings.notes
            return readings.values(self._setting_for(readings))
        given = self._description
        labels, notes = read_labels(
            self._raw.column(name),
            given.spellings.get(name, []),
            given.unknown.get(name, []),
            given.merge.get(name),
        )
        self.notes += notes
        return labels

    def _setting_for(self, readings: Readings) -> Any:
        setting = self.settings[SETTING[readings.kind]]
        # Semicolons are what a spreadsheet writes where the decimal mark is a comma.
        if setting is not None or readings.kind == "date" or self._raw.separator == ";":
            return setting
        if grouped := [cell for cell in readings.ambiguous.unique() if "," in cell]:
            self.notes.append(
                f"{readings.cells.name!r}: read the comma in {grouped[0]!r} as a thousands "
                'separator. If it is a decimal mark, set `decimal` to ",".'
            )
        return "."


def _kinds(description: TableDescription, names: list[str]) -> dict[str, Kind]:
    return {name: description.features.get(name, "category") for name in names}


def _require_known_names(raw: RawTable, description: TableDescription) -> None:
    """Refuse a misspelt column in a setting, which would otherwise do nothing."""
    names = [*description.columns, *raw.others(description.columns)]
    for setting in ("unknown", "merge", "spellings"):
        for name in getattr(description, setting):
            if name not in (*names, *description.drop):
                raise InputError(
                    f"table.{setting} names {name!r}, which is not a column."
                    + suggestion(name, names)
                )


def _read_target(raw: RawTable, description: TableDescription, notes: list[str]) -> pd.Series:
    name = description.target
    sides = dict.fromkeys(description.positive, description.favourable)
    sides |= dict.fromkeys(description.negative, description.unfavourable)
    labels, changes = read_labels(
        raw.column(name), [*sides], description.unknown.get(name, []), description.merge.get(name)
    )
    notes += changes
    new = labels[~labels.isin([*sides])].dropna()
    if len(new):
        raise InputError(
            f"{name!r} has the new value {listing(new.unique())} (first in row "
            f"{new.index[0]:,}). List it under `positive`, `negative` or `unknown`."
        )
    return labels.map(sides).astype("str")


def _explain_unused(raw: RawTable, description: TableDescription, name: str) -> str:
    """Say why a column that the description does not name would, or would not, be a feature."""
    entry = f"`{name}: TYPE`"
    try:
        kind = guess_kind(raw.column(name), description.unknown.get(name, []))
        entry = f"`{name}: {kind}`"
        reason = objection(ColumnReader(raw, description, {name: kind}).read(name))
    except InputError as fault:
        reason = str(fault)
    return (
        f"{reason or f'{name!r} is not among the features.'} The column is not used: to use it, "
        f"add {entry} to `features`; to silence this, list it under `drop`."
    )
