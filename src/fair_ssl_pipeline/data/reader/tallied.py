"""Read a file that is too long to hold, in parts, as the table of counts that GROUP BY gives."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from fair_ssl_pipeline.data.reader import formats, parquet
from fair_ssl_pipeline.data.reader.raw_table import LIMITS, LoadRequest, RawTable, refusing
from fair_ssl_pipeline.data.spellings import column_key
from fair_ssl_pipeline.errors import DataWarning, InputError, listing

COUNT, _FIRST = "(rows)", "(first row)"
_PART_ROWS, _PART_BYTES = 1 << 20, 1 << 25


def load_tallied(path: Path, wanted: Collection[str], encoding: str) -> RawTable:
    """One row for each combination of the `wanted` columns, under the number of its first row."""
    is_parquet = path.is_dir() or path.suffix.lower() in parquet.SUFFIXES
    notes: list[DataWarning] = []
    parts = (
        _of_parquet(path, wanted, notes) if is_parquet else _of_text(path, wanted, encoding, notes)
    )
    waiting = []
    for part in parts:
        waiting.append(part)
        # Merging only when the waiting rows have doubled keeps the time linear.
        if sum(map(len, waiting)) > max(2 * len(waiting[0]), _PART_ROWS):
            waiting = [_merged(waiting)]
    total = _merged(waiting).sort_by(_FIRST)
    raw = parquet.from_arrow(total.drop_columns(_FIRST))
    return RawTable(raw.cells.set_axis(total[_FIRST].to_numpy()), list(dict.fromkeys(notes)))


def _of_parquet(
    path: Path, wanted: Collection[str], notes: list[DataWarning]
) -> Iterator[pa.Table]:
    with refusing(path, "Parquet"):
        parts, done = parquet.open_parts(path), 0
        names = _chosen(parts.schema.names, wanted, notes)
        for batch in parts.to_batches(names, batch_size=_PART_ROWS, batch_readahead=2):
            yield _tally(pa.table(batch), np.arange(done + 1, done + len(batch) + 1))
            done += len(batch)


def _of_text(
    path: Path, wanted: Collection[str], encoding: str, notes: list[DataWarning]
) -> Iterator[pa.Table]:
    # A part's last rows are not the file's, so none is taken for a total.
    request = LoadRequest(wanted, encoding, None, sheet_is_optional=True, to_score=True)
    for raw in formats.load_parts(path, request, _PART_BYTES):
        cells = raw.cells[_chosen(list(raw.cells), wanted, notes)]
        notes += [each for each in raw.notes if each.code != "scored_remarks"]
        yield _tally(pa.Table.from_pandas(cells, preserve_index=False), cells.index.to_numpy())


def _chosen(names: list[str], wanted: Collection[str], notes: list[DataWarning]) -> list[str]:
    keys = set(map(column_key, wanted))
    if others := [name for name in names if column_key(name) not in keys]:
        notes.append(
            DataWarning(
                "This file is so large that it is audited by the named columns alone, without "
                "{columns}. To use those in correcting for blanks, audit a random sample too.",
                code="too_large_for_features",
                columns=listing(others),
            )
        )
    if len(others) == len(names):
        raise InputError(
            "The table has no column {shown}.\nIts columns are {columns}.",
            code="missing_columns",
            shown=listing(wanted),
            columns=listing(names, 30),
        )
    return [name for name in names if name not in others]


def _tally(part: pa.Table, numbers: np.ndarray) -> pa.Table:
    names = part.column_names
    grouped = part.append_column(_FIRST, pa.array(numbers)).group_by(names)
    counted = grouped.aggregate([([], "count_all"), (_FIRST, "min")])
    # Each part has a dictionary of its own, and only values can be merged.
    plain = [
        each.cast(each.type.value_type) if pa.types.is_dictionary(each.type) else each
        for each in counted.columns
    ]
    return pa.table(plain, [*names, COUNT, _FIRST])


def _merged(tallies: list[pa.Table]) -> pa.Table:
    names = tallies[0].column_names
    grouped = pa.concat_tables(tallies).group_by(names[:-2])
    merged = grouped.aggregate([(COUNT, "sum"), (_FIRST, "min")]).rename_columns(names)
    if len(merged) > LIMITS["rows"]:
        raise InputError(
            "The named columns have more than {limit:,} different rows, which is the limit. Round "
            "the scores, weights or probabilities, or export a sample of the rows.",
            code="too_many_different_rows",
            limit=LIMITS["rows"],
        )
    return merged
