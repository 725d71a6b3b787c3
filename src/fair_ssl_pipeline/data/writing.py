"""Write CSV files that are safe to open in a spreadsheet."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pandas as pd

from fair_ssl_pipeline.files import atomic_path

_FORMULA_START = ("-", "=", "+", "@")
_NEGATIVE_NUMBER = r"-[0-9]+(?:\.[0-9]+)?"


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading '."""
    with csv_writer(path) as write:
        write(frame)


@contextmanager
def csv_writer(path: str | os.PathLike[str]) -> Iterator[Callable[[pd.DataFrame], None]]:
    """`write_csv` a part at a time: yield a function that adds a frame's rows to the file."""
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:

        def write(frame: pd.DataFrame) -> None:
            columns = [_escaped(column).array for _, column in frame.items()]
            safe = pd.DataFrame(dict(enumerate(columns)))  # by position, since names may repeat
            safe.columns = _escaped(pd.Series(frame.columns, dtype=object))
            safe.to_csv(file, header=not file.tell(), index=False, lineterminator="\r\n")

        yield write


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
