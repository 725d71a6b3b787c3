"""Turn a file or a frame into the typed table that a `TableDescription` promises."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from fair_ssl_pipeline.data.barred import barred_columns
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.embedding import encoders
from fair_ssl_pipeline.data.rare import MIN_HOLDERS, is_rare
from fair_ssl_pipeline.data.reader import checks, formats, privacy, roles
from fair_ssl_pipeline.data.reader.arrays import Distinct, each_column, one_ahead
from fair_ssl_pipeline.data.reader.columns import ColumnReader
from fair_ssl_pipeline.data.reader.inference import guess_stored_kind, lossy_codes, why_unusable
from fair_ssl_pipeline.data.reader.labels import (
    MAX_SPELLINGS,
    MISSING_WORDS,
    commonest,
    read_ids,
)
from fair_ssl_pipeline.data.reader.quantities import SETTING
from fair_ssl_pipeline.data.reader.raw_table import LoadRequest, RawTable, from_frame
from fair_ssl_pipeline.data.spellings import Kind, column_key, normalize_value
from fair_ssl_pipeline.errors import (
    DataWarning,
    InputError,
    Problem,
    Setting,
    as_one,
    init_flag,
    suggestion,
)

_PART_BYTES = 1 << 24
# What becomes of a feature that must not decide. `init` leaves it out; a paper's recipe keeps it.
OnBarred = Literal["warn", "leave out", "keep"]


def read_table(description: TableDescription, root: str | os.PathLike[str]) -> Dataset:
    """Read and check the training file. A relative `description.path` starts at `root`."""
    if description.path is None:
        raise InputError(
            "{setting:table} is not set, and the catalog has no entry `raw_table`.",
            code="no_path",
            setting=Setting("path"),
        )
    path = Path(root) / Path(description.path).expanduser()
    if not path.exists():
        fix = "If it has moved, correct {setting:table}."
        # In double quotes, YAML reads the \n of data\new.csv as a line end.
        if not description.path.isprintable():
            fix = "In {setting:table}, write / between folders, on Windows too."
        raise InputError(
            "There is no file {path!r}. " + fix,
            code="no_file",
            path=str(path),
            setting=Setting("path"),
        )
    wanted = _in_file(description, description.columns)
    return ingest(
        formats.load_file(path, wanted, description.encoding, description.sheet), description
    )


def read_frame(
    frame: pd.DataFrame, description: TableDescription, barred: OnBarred = "warn"
) -> Dataset:
    """Read and check training rows that are already in memory, such as a SQL table's."""
    return ingest(from_frame(frame), description, barred)


def ingest(raw: RawTable, description: TableDescription, barred: OnBarred = "warn") -> Dataset:
    """Type and check the cells of a training table. Its outcomes may still be to come."""
    raw = raw.limited_to(description.rows)
    raw.require(_in_file(description, description.columns))
    _require_known_names(raw, description)
    description = _with_encoders(_with_allowed(raw, description))
    people = raw.people(description.person)
    rare = privacy.rare_cells(raw, privacy.answer_columns(description), people)
    description = privacy.without_aliases(_with_codes(raw, description), raw, rare)
    reader = ColumnReader(raw, description, _kinds(description, description.columns))
    table = _typed(raw, reader, description)
    table, rescaled = roles.with_probabilities(table, description.probabilities)
    checks.require_usable(table, description)
    spare, unused = _spare_columns(raw, description.model_copy(update=reader.settings), table.index)
    reasons = {} if barred == "keep" else barred_columns(Dataset(table, description), spare)
    left_out = [name for name in description.features if barred == "leave out" and name in reasons]
    description = _without(description, left_out, reasons)
    table = table.drop(columns=left_out)
    settled = _settled(description, reader, table)
    warnings = [
        *checks.table_warnings(table, settled),
        *(_barred_warning(each, name in settled.features) for name, each in reasons.items()),
        *(each for name, each in unused.items() if name not in reasons),
        *(note for note in reader.notes if note.values.get("column") not in left_out),
        *rescaled,
    ]
    return Dataset(table.reset_index(drop=True), settled, rare=rare).warned(warnings)


def read_features(
    source: str | os.PathLike[str] | pd.DataFrame,
    description: TableDescription,
    *,
    with_groups: bool = False,
) -> Dataset:
    """Read rows to score: the id if they have one, the features, and the groups if asked for."""
    if isinstance(source, pd.DataFrame):
        return _typed_features(from_frame(source), description, with_groups, is_file=False)[0]
    needed, encoding = _needed_to_score(description, with_groups), description.encoding
    raw = formats.load_file(
        Path(source), needed, encoding, description.sheet, sheet_is_optional=True, to_score=True
    )
    return _typed_features(raw, description, with_groups, is_file=True)[0]


def read_in_parts(
    path: Path,
    description: TableDescription,
    work: Callable[[Iterator[pd.DataFrame]], object],
    *,
    with_groups: bool = False,
    size: int = _PART_BYTES,
) -> list[DataWarning]:
    """Give `work` the table of `read_features` in parts, and return the warnings.

    A part's index counts the rows from the file's first. Text and Parquet come in parts of about
    `size` bytes; other files, and small ones, in one. If a part turns out to depend on the rest of
    the file, as 01/02/2024 may, `work` is interrupted and called again with the whole as one part.
    So it must start afresh each time, and let exceptions through.
    """
    if path.is_file() and path.stat().st_size > size // 4:
        said: list[DataWarning] = []
        try:
            work(one_ahead(_parts(path, description, with_groups, size, said)))
        except _NotApartError:
            pass
        else:
            return _added_up(said)
    whole = read_features(path, description, with_groups=with_groups)
    work(iter([whole.table]))
    return whole.problems


def _needed_to_score(description: TableDescription, with_groups: bool) -> list[str]:
    """Return the columns that rows to score must have."""
    return _in_file(
        description, [*description.features, *(description.sensitive if with_groups else ())]
    )


def _typed_features(
    raw: RawTable, description: TableDescription, with_groups: bool, *, is_file: bool
) -> tuple[Dataset, ColumnReader]:
    """Type the cells of rows to score, and return them with their reader."""
    raw.require(_needed_to_score(description, with_groups))
    names = [*description.features, *(description.sensitive if with_groups else ())]
    # A file may come from another export than the training table. Rows in memory may come from
    # different callers, so they must not affect each other.
    kinds = _kinds(description, names)
    reader = ColumnReader(raw, description, kinds, trust_file=is_file, rows_apart=not is_file)
    columns = reader.read_all(names)
    warnings = [*reader.notes, *_new_levels(columns, description)]
    if description.id is not None and description.id in raw:
        columns = {description.id: read_ids(raw.column(description.id))} | columns
    table = pd.DataFrame({name: column.values for name, column in columns.items()})
    return Dataset(table, description).warned(warnings), reader


def _in_file(description: TableDescription, names: list[str]) -> list[str]:
    """The columns that a file must have. Probabilities can stand in for a sensitive one."""
    optional = list(description.probabilities)
    if description.target_optional:
        optional.append(description.target)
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
    for setting in ("unknown", "merge", "spellings", "codes", "typos", "past_dates", "allow"):
        for name in getattr(description, setting):
            if name not in (*names, *description.drop) and not (setting == "allow" and name in raw):
                raise InputError(
                    "{setting:table} names {column!r}, which is not a column.{hint}",
                    code="not_a_column",
                    setting=Setting(setting),
                    column=name,
                    hint=suggestion(name, names),
                )


def _with_allowed(raw: RawTable, description: TableDescription) -> TableDescription:
    """Make a feature of each column under `allow`, so that letting one in is one edit."""
    allowed = set(map(column_key, description.allow))
    if groups := [name for name in description.sensitive if column_key(name) in allowed]:
        raise InputError(
            "{setting} names {columns}, which is sensitive and so is no feature. To decide with "
            "it, set models.fair_classifier.group_aware and selection.allow_group_aware.",
            code="allows_sensitive",
            setting=Setting("allow"),
            columns=groups,
        )
    more = {
        name: guess_stored_kind(raw, name, description.unknown.get(name, []))
        for name in raw.others([*description.columns, *description.drop])
        if column_key(name) in allowed
    }
    return description.model_copy(update={"features": description.features | more})


def _with_encoders(description: TableDescription) -> TableDescription:
    """Pin the encoder of each kind of embedded feature."""
    pinned = {
        f"{kind}_model": encoders.pinned(model or encoders.DEFAULTS[kind])
        for kind, model in description.encoders.items()
    }
    return description.model_copy(update=pinned)


def _without(
    description: TableDescription, names: list[str], reasons: dict[str, Problem]
) -> TableDescription:
    kept = {name: kind for name, kind in description.features.items() if name not in names}
    if not kept:
        none = InputError("No column can be a feature.", code="no_features")
        raise as_one([none, *(_barred_warning(reasons[name], False) for name in names[:5])])
    return description.model_copy(update={"features": kept})


def _barred_warning(reason: Problem, is_used: bool) -> DataWarning:
    end = (
        "A model that reads it is not promoted until you list it under {drop} or {allow}."
        if is_used
        else "It is left out. List it under {allow}{init} to use it, or {drop} to silence this."
    )
    return DataWarning(
        "{reason} " + end,
        code=reason.code,
        column=reason.values["column"],
        reason=reason,
        drop=Setting("drop"),
        allow=Setting("allow"),
        init=init_flag("--allow"),
    )


def _with_codes(raw: RawTable, description: TableDescription) -> TableDescription:
    """Add to `codes` each category in which two codes, such as 250.1 and 250.10, would be one."""
    codes = list(description.codes)
    for name, kind in description.features.items():
        if kind == "category" and name not in codes:
            written = lossy_codes(raw.column(name))
            if len(set(map(normalize_value, written))) < len(written):
                codes.append(name)
    return description.model_copy(update={"codes": codes})


def _typed(raw: RawTable, reader: ColumnReader, description: TableDescription) -> pd.DataFrame:
    """The described columns, under the row numbers that a user sees."""
    columns = {description.target: reader.outcomes()}
    columns |= reader.read_all(_kinds(description, description.columns))
    ids = [name for name in description.columns if name not in columns]
    columns |= {name: reader.ids(name) for name in ids}
    # A copy, since the numbers may lie in Arrow's memory or in the caller's frame.
    table = pd.DataFrame({name: columns[name] for name in description.columns}, copy=True)
    return raw.without_empty_rows(table)


def _settled(
    description: TableDescription, reader: ColumnReader, table: pd.DataFrame
) -> TableDescription:
    people = Dataset(table, description).clusters

    def spelled(name: str) -> list[str]:
        labels = table[name]
        labels = labels[~rare] if (rare := is_rare(labels, people)).any() else labels
        # "NA" is nobody's secret, and without its entry it would be a blank when scored.
        kept = [
            v for v in description.spellings.get(name, []) if normalize_value(v) in MISSING_WORDS
        ]
        return sorted({*commonest(labels, MAX_SPELLINGS), *kept})

    kinds = _kinds(description, description.columns).items()
    names = [name for name, kind in kinds if kind == "category" and name != description.incumbent]
    spellings = dict(zip(names, each_column(spelled, names, len(table)), strict=True))
    return description.model_copy(update={**reader.settings, "spellings": spellings})


def _spare_columns(
    raw: RawTable, description: TableDescription, rows: pd.Index
) -> tuple[dict[str, pd.Series], dict[str, DataWarning]]:
    """The undescribed columns that could be features, and a warning for every undescribed one."""
    usable, warnings = {}, {}
    for name in raw.others([*description.columns, *description.drop]):
        kind: Kind | None = None
        reason: Problem | None
        try:
            kind = guess_stored_kind(raw, name, description.unknown.get(name, []))
            column = ColumnReader(raw, description, {name: kind}).read(name)
            if not (reason := why_unusable(column)):
                usable[name] = column.loc[rows]
        except InputError as fault:
            reason = fault
        warnings[name] = DataWarning(
            "{reason} The column is not used: to use it, add `{column}: {kind}` to {features}; to "
            "silence this, list it under {drop}.",
            code="unused_column",
            column=name,
            reason=reason or f"{name!r} is not among the features.",
            kind="text" if reason and reason.code == "free_text" else kind or "TYPE",
            features=Setting("features"),
            drop=Setting("drop"),
        )
    return usable, warnings


def _new_levels(
    table: dict[str, pd.Series], description: TableDescription
) -> Iterable[DataWarning]:
    for name, seen in description.spellings.items():
        if name not in table or table[name].dtype != "str" or len(seen) >= MAX_SPELLINGS:
            continue
        if set(Distinct(table[name]).values).difference(seen):
            new = table[name][~table[name].isin(seen)].dropna()
            end = (
                "in {rows:,} row(s), which the training table did not have, or had for fewer than "
                f"{MIN_HOLDERS} people."
            )
            yield DataWarning(
                "{column!r} has {levels} " + end,
                stored="{column!r} has values, first in row {row:,}, " + end,
                code="new_levels",
                column=name,
                levels=list(new.unique()),
                rows=len(new),
                row=new.index[0],
            )


class _NotApartError(Exception):
    """A part cannot be read as it would be inside the whole file."""


def _parts(
    path: Path, given: TableDescription, with_groups: bool, size: int, said: list[DataWarning]
) -> Iterator[pd.DataFrame]:
    needed, done, seen = _needed_to_score(given, with_groups), 0, _ValueFormats()
    request = LoadRequest(
        needed, given.encoding, given.sheet, sheet_is_optional=True, to_score=True
    )
    try:
        for raw in formats.load_parts(path, request, size):
            if done and raw.cells.empty:
                continue
            part, reader = _typed_features(raw, given, with_groups, is_file=True)
            seen.require_same(reader)
            given = given.model_copy(update=reader.settings)
            said += part.problems
            yield part.table.set_axis(part.table.index + done)
            done += len(part.table)
    except InputError as fault:
        # The whole file may be readable. If it is not, its own refusal is the one to show.
        raise _NotApartError from fault
    if not done:
        raise _NotApartError


class _ValueFormats:
    """The number format and the date order that the parts so far have needed, and shown."""

    def __init__(self) -> None:
        self._used: dict[str, set[Any]] = {kind: set() for kind in SETTING}
        self._shown: dict[str, set[Any]] = {kind: set() for kind in SETTING}

    def require_same(self, reader: ColumnReader) -> None:
        """Stop if an ambiguous cell was read in a way that any other cell speaks against."""
        for kind, setting in SETTING.items():
            used, shown = self._used[kind], self._shown[kind]
            for readings in reader.readings(kind):
                shown.update(readings.proofs)
                if reader.settings[setting] not in used and len(readings.ambiguous):
                    used.add(reader.settings[setting])
            if used and len(used | shown) > 1:
                raise _NotApartError


def _added_up(warnings: list[DataWarning]) -> list[DataWarning]:
    """Make one warning of those that differ only in their rows, with the count of them all."""
    alike = defaultdict(list)
    for each in warnings:
        alike[each.with_values(rows=0, row=0).worded(stored=True)].append(each)
    return [
        same[0].with_values(rows=sum(each.values["rows"] for each in same))
        if "rows" in same[0].values
        else same[0]
        for same in alike.values()
    ]
