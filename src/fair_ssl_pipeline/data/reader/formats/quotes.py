"""Find a stray quote that swallows the rows below it, as in `"rush` above `screen 15"`."""

import csv
import io
from typing import Any

from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS
from fair_ssl_pipeline.errors import InputError

_MOST = 0.8


def records(content: bytes, separator: str) -> Any:
    """Return a `csv.reader` of UTF-8 text."""
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def require_closed_quotes(content: bytes, separator: str, width: int) -> None:
    """Refuse a quoted value whose lines are rows of the table. A note of several lines is fine."""
    reader, line = records(content, separator), 1
    try:
        for record in reader:
            if reader.line_num > line and _holds_rows(record, separator, width):
                break
            line = reader.line_num + 1
        else:
            return
    except csv.Error:  # A value of more than `csv.field_size_limit()` characters.
        if reader.line_num == line:
            raise
    raise InputError(
        f"Line {line:,} opens a quote that it does not close, so the lines up to "
        f"{reader.line_num:,} would be read as one row. Remove the quote, or close it."
    )


def _holds_rows(record: list[str], separator: str, width: int) -> bool:
    at = next((at for at, cell in enumerate(record) if "\n" in cell), 0)
    lines = [line.split(separator) for line in record[at].split("\n") if line.strip()]
    if separator == " ":
        lines = [list(filter(None, cells)) for cells in lines]
    if len(lines) < 2:
        return False
    lines[0], lines[-1] = record[:at] + lines[0], lines[-1] + record[at + 1 :]
    # A stray quote also ends at the start of a quoted value, whose separators then count.
    if any('"' in cell for cell in record[at + 1 :]):
        lines[-1] = lines[-1][:width]
    are_whole = sum(len(cells) == width for cells in lines) >= _MOST * len(lines)
    pairs = [pair for column, pair in enumerate(zip(*lines[:2], strict=False)) if column != at]
    known = [pair for pair in pairs if not MISSING_WORDS & {c.strip().casefold() for c in pair}]
    alike = sum(_has_digit(above) == _has_digit(below) for above, below in known)
    return are_whole and alike >= _MOST * len(known)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
