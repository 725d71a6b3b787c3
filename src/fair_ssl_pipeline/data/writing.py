"""Write CSV files that are safe to open in a spreadsheet."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fair_ssl_pipeline.files import atomic_path

_FORMULA_START = ("-", "=", "+", "@")
_NEGATIVE_NUMBER = r"-[0-9]+(?:\.[0-9]+)?"


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading '."""
    with atomic_path(path) as scratch:
        _safe(frame).to_csv(scratch, index=False, encoding="utf-8", lineterminator="\r\n")


@contextmanager
def csv_writer(path: str | os.PathLike[str]) -> Iterator[Callable[[pd.DataFrame], None]]:
    """For a long file, yield a function that adds a frame's rows. Arrow quotes all text."""
    with atomic_path(path) as scratch, scratch.open("wb") as file:

        def write(frame: pd.DataFrame) -> None:
            safe = _safe(frame)
            table = pa.table([_for_arrow(column) for _, column in safe.items()], list(safe))
            options = pyarrow.csv.WriteOptions(include_header=not file.tell())
            pyarrow.csv.write_csv(table, file, options)

        yield write


def _for_arrow(column: pd.Series) -> pa.Array:
    """Arrow writes 1.0 as 1, so a column of such numbers would be read back as integers."""
    is_whole = column.dtype.kind == "f" and (column.round() == column).all()
    return pa.array(column.astype("str") if is_whole else column)


def _safe(frame: pd.DataFrame) -> pd.DataFrame:
    columns = [_escaped(column).array for _, column in frame.items()]
    safe = pd.DataFrame(dict(enumerate(columns)), copy=False)  # by position: names may repeat
    return safe.set_axis(_escaped(pd.Series(frame.columns, dtype=object)), axis=1)


def _escaped(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iufbM":
        return column
    text = column.astype("str")
    is_formula = text.str.lstrip().str.startswith(_FORMULA_START) | text.str.startswith(
        ("\t", "\r")
    )
    if not is_formula.any():
        return text
    return text.mask(is_formula & ~text.str.fullmatch(_NEGATIVE_NUMBER), "'" + text)
