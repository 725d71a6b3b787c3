"""Write CSV files that are safe to open in a spreadsheet."""

import os

import pandas as pd

from fair_ssl_pipeline.files import atomic_path

_SIGNS = ("=", "+", "-", "@")
_NUMBER = r"-\d+(?:\.\d+)?"


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading '."""
    safe = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype.kind not in "iufbM":
            safe[name] = _as_text(column)
    header = list(_as_text(frame.columns.to_series()))
    with atomic_path(path) as scratch:
        # With this line ending, a lone carriage return inside a value is quoted too.
        safe.to_csv(scratch, index=False, header=header, lineterminator="\r\n")


def _as_text(column: pd.Series) -> pd.Series:
    text = column.astype("str")
    is_formula = text.str.lstrip().str.startswith(_SIGNS) | text.str.startswith(("\t", "\r"))
    return text.mask(is_formula & ~text.str.fullmatch(_NUMBER), "'" + text)
