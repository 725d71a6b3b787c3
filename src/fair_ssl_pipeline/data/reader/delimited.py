"""Load text whose fields are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
import pyarrow.csv

from fair_ssl_pipeline.data.reader.arrays import each_column, from_arrow
from fair_ssl_pipeline.data.reader.inference import has_id_name
from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS
from fair_ssl_pipeline.data.reader.raw_table import (
    HEADER_WITHIN,
    LIMITS,
    LoadRequest,
    RawTable,
    find_header,
    from_grid,
    most_rows,
    refusing,
    require_shape,
)
from fair_ssl_pipeline.errors import DataWarning, InputError, Setting, init_flag

_SEPARATORS = ",;\t|"
_PIECE_BYTES = 1 << 18  # fits the processor's cache
_LINES_OF_A_CELL = 1_000  # a quote that stays open for longer is a stray one
_MOST = 0.8  # of a quoted value's lines and cells; some rows are short, and some cells differ


class _Layout(NamedTuple):
    """The separator, and what `find_header` says under it."""

    separator: str
    matches: int
    width: int
    header: int


def load_text(path: Path, request: LoadRequest) -> RawTable:
    """Load the rows under the separator and the header that show the wanted columns."""
    with refusing(path, "delimited text", (OSError, csv.Error, pd.errors.ParserError)):
        content = decoded(path, request.encoding).encode()
        return _parse(content, _find_layout(content, request.wanted), request)[0]


def load_parts(path: Path, request: LoadRequest, size: int) -> Iterator[RawTable]:
    """Yield parts of about `size` bytes, each parsed below the file's own header."""
    with refusing(path, "delimited text"), path.open(encoding=request.encoding) as file:
        content = _next_rows(file, size).removeprefix("\ufeff".encode())
        layout = _find_layout(content, request.wanted)
        if layout.separator == " " or not layout.matches:
            raise InputError("The header is not clear.", code="no_parts")
        reader = _records(content, layout.separator)
        for _ in range(layout.header + 1):
            next(reader)
        top = b"\n".join([*content.split(b"\n", reader.line_num)[: reader.line_num], b""])
        done = 0
        while content != top:
            raw, rows = _parse(content, layout, request, done)
            yield raw
            done, content = done + rows, top + _next_rows(file, size)


def _next_rows(file: TextIO, size: int) -> bytes:
    """Whole lines, and if a quoted value seems to be open at their end, the rest of that."""
    lines = [file.read(size), file.readline()]
    quotes = sum(each.count('"') for each in lines)
    while quotes % 2 and lines[-1] and len(lines) < _LINES_OF_A_CELL:
        lines.append(file.readline())
        quotes += lines[-1].count('"')
    content = "".join(lines).encode()
    if b"\0" in content:
        raise InputError("The text has NULs.", code="no_parts")
    return content


def _parse(
    content: bytes, layout: _Layout, request: LoadRequest, cut: int = 0
) -> tuple[RawTable, int]:
    """Return the table, and how many rows it has with the skipped ones. `from_grid` takes `cut`."""
    separator, matches, width, header = layout
    if not width:
        raise InputError("The file is empty.", code="empty_file")
    if separator == " ":
        content = _single_spaced(content, header)
    widths, grid, notes = None, _even_grid(content, separator, header), []
    if grid is None:
        widths = _field_counts(content, separator, header)
        require_shape(len(widths) - header - 1, widths.max())
        grid = _grid(content, separator, widths)
        if _has_row_names(content, separator, grid, widths, header):
            grid.iloc[header] = ["", *grid.iloc[header, :-1]]
            widths[header] += 1
            notes.append(
                DataWarning(
                    "Each row has one field more than the header, so the first was taken for the "
                    "row's name, as R writes it.",
                    code="row_names",
                )
            )
    raw = from_grid(grid, header, to_score=request.to_score, cut=cut)
    raw.notes += notes
    raw.separator = separator
    if matches and widths is not None:
        _check_widths(raw, grid, widths, header, cut)
    return raw, len(grid) - header - 1


def decoded(path: Path, encoding: str) -> str:
    """Return a file's text, with every line end as \\n."""
    try:
        content = path.read_text(encoding=encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(
            "{setting} is {encoding!r}, which is not a text encoding.",
            code="unknown_encoding",
            setting=Setting("encoding"),
            encoding=encoding,
        ) from None
    except UnicodeError as error:
        raise _not_text(path, encoding, str(error)) from None
    if "\0" in content:
        line = content.count("\n", 0, content.index("\0")) + 1
        cause = f"it has NULs, first in line {line:,}. If they only pad a value, remove them"
        raise _not_text(path, encoding, cause)
    return content


def _not_text(path: Path, encoding: str, cause: str) -> InputError:
    return InputError(
        "{file!r} is not {encoding} text: {cause}.\nSet {setting}{init}, or save the file as "
        "UTF-8. Excel on Windows writes cp1252, and its 'Unicode text' is utf-16.",
        code="wrong_encoding",
        file=path.name,
        encoding=encoding,
        cause=cause,
        setting=Setting("encoding"),
        init=init_flag("--encoding"),
    )


def _find_layout(content: bytes, wanted: Collection[str]) -> _Layout:
    """Find the separator and the header in the start of a file."""
    # A cut at the csv module's field limit keeps a wrong separator's endless quote harmless.
    head = content[: csv.field_size_limit()].decode(errors="ignore").encode()
    headers = {
        mark: find_header(islice(_records(head, mark), HEADER_WITHIN), wanted)
        for mark in _SEPARATORS
    }
    separator = max(headers, key=lambda mark: headers[mark][:2])
    matches, width, _ = headers[separator]
    spaced = find_header(islice(_records(head.replace(b"\t", b" "), " "), HEADER_WITHIN), wanted)
    # Names and titles have spaces too, so spaces separate only where nothing else does better.
    # One name in "annual income,age" must not make it so.
    if spaced[0] > max(matches, 1) or (width == 1 and not matches and spaced[1] > 1):
        return _Layout(" ", *spaced)
    return _Layout(separator, *headers[separator])


def _single_spaced(content: bytes, header: int) -> bytes:
    """Take off padding and comments."""
    lines = [line.strip() for line in content.replace(b"\t", b" ").split(b"\n")]
    names = lines[header].removeprefix(b"#").lstrip()  # NumPy writes its header as a comment.
    rows = [b"" if line.startswith(b"# ") else line for line in lines[header + 1 :]]
    return b"\n".join([*lines[:header], names, *rows])


def _even_grid(content: bytes, separator: str, header: int) -> pd.DataFrame | None:
    """Parse with Arrow, if each line is a row as wide as the header.

    That saves `fair-ssl init` over a fifth of its time on a long file (docs/speed.md). Other files
    go to pandas, since Arrow has no way to pad a short row, nor to skip a space before a quote.
    """
    has_quotes = b'"' in content
    if separator == " " or (has_quotes and b' "' in content):
        return None
    if not content.endswith(b"\n"):
        content += b"\n"
    pieces = np.array_split(np.frombuffer(content, np.uint8), 1 + len(content) // _PIECE_BYTES)
    # Three times as fast as `content.count`.
    lines = sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)
    width = len(next(islice(_records(content, separator), header, None)))
    if lines - header - 1 > most_rows(width) or width > LIMITS["columns"]:
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pyarrow.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pyarrow.ArrowInvalid:
        return None
    # A quote that the last line leaves open takes in that line's end.
    if table.num_rows != lines or "\n" in (table[-1][-1].as_py() or ""):
        return None
    columns = table.columns
    del table  # Each column's pieces are then freed as soon as they are joined.

    def join(at: int) -> None:
        columns[at] = from_arrow(columns[at].combine_chunks())

    each_column(join, range(width), lines)
    return pd.DataFrame(dict(enumerate(columns)), copy=False)


def _field_counts(content: bytes, separator: str, header: int) -> np.ndarray:
    """Count each row's fields, since pandas pads a short row without a word."""
    limit, mark = header + LIMITS["rows"] + 2, separator.encode()
    if b'"' not in content and separator != " ":
        counts: Iterator[int] = (line.count(mark) + 1 for line in io.BytesIO(content))
        return np.fromiter(islice(counts, limit), dtype=np.int64)
    width = len(next(islice(_records(content, separator), header, None)))
    reader = _records(content, separator)
    try:
        widths = np.fromiter(islice(map(len, reader), limit), dtype=np.int64)
    except csv.Error:
        _require_closed_quotes(content, separator, width)
        raise
    if reader.line_num > len(widths):
        _require_closed_quotes(content, separator, width)
    return widths


def _grid(content: bytes, separator: str, widths: np.ndarray) -> pd.DataFrame:
    """Parse any file with pandas."""
    # A first line of words makes every column text, six times as fast as dtype=str does.
    words = separator.join("x" * widths.max()).encode() + b"\n"
    try:
        return pd.read_csv(
            io.BytesIO(words + content),
            sep=separator,
            header=None,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        if "EOF inside string" not in str(error):
            raise
        raise InputError(
            "Row {row:,} opens a quote that is never closed.",
            code="unclosed_quote",
            row=len(widths),
        ) from None


def _has_row_names(
    content: bytes, separator: str, grid: pd.DataFrame, widths: np.ndarray, header: int
) -> bool:
    """Whether each row starts with a name that has no cell in the header.

    A separator at each row's end, or inside a value such as `Smith, Jo`, also makes one field more.
    """
    own = widths[header + 1 :]
    if not (is_row := own > 1).any() or (own[is_row] != widths[header] + 1).any():
        return False
    rows = grid.iloc[header + 1 :][is_row]
    names, first = rows.iloc[:, 0], content.split(b"\n", header + 2)[header + 1]
    if not names.is_unique or (rows.iloc[:, widths[header]] == "").all():
        return False
    if first.startswith(b'"'):
        return True
    # Bare digits under the heading `id` are more likely that id, unless the next column is one too.
    is_id = has_id_name(grid.iloc[header, 0]) and not rows.iloc[:, 1].is_unique
    is_prose = separator == "," and b", " in re.sub(rb'"[^"]*"', b"", first)
    return bool(names.str.isdecimal().all()) and not (is_id or is_prose)


def _check_widths(
    raw: RawTable, grid: pd.DataFrame, widths: np.ndarray, header: int, cut: int
) -> None:
    """Refuse rows that spill past the header, and report those that stop short of it."""
    rows = raw.cells.index.to_numpy() - cut - 1
    spills = (grid.iloc[:, widths[header] :] != "").any(axis=1).to_numpy()
    spilled = rows[spills[rows]]
    if len(spilled):
        raise InputError(
            "Row {row:,} has {fields} fields, but the header has {expected}. Put quotes round any "
            "value that holds {separator!r}.",
            code="long_row",
            row=spilled[0] + 1,
            fields=widths[spilled[0]],
            expected=widths[header],
            separator=raw.separator,
        )
    named = int(np.flatnonzero(grid.iloc[header] != "").max()) + 1
    if not len(short := rows[widths[rows] < named]):
        return
    if raw.separator == " ":
        raise InputError(
            "Row {row:,} has {fields} fields, but the header has {expected}, and spaces do not "
            "show which is missing. Write NA for a blank, or save the file as CSV.",
            code="short_spaced_row",
            row=short[0] + 1,
            fields=widths[short[0]],
            expected=named,
        )
    raw.notes.append(
        DataWarning(
            "{rows:,} row(s), first row {row:,}, have fewer fields than the header. Their last "
            "columns were read as blank; check that the file is whole.",
            code="short_rows",
            rows=len(short),
            row=short[0] + cut + 1,
        )
    )


def _records(content: bytes, separator: str) -> Any:
    """Return a `csv.reader` of UTF-8 text."""
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _require_closed_quotes(content: bytes, separator: str, width: int) -> None:
    """Refuse a quoted value whose lines are rows of the table, as from `"rush` to `screen 15"`.

    A note of several lines is fine.
    """
    reader, line = _records(content, separator), 1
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
        "Line {line:,} opens a quote that it does not close, so the lines up to {last:,} would be "
        "read as one row. Remove the quote, or close it.",
        code="stray_quote",
        line=line,
        last=reader.line_num,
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
    alike = sum(_are_alike(*pair) for pair in known)
    return are_whole and alike >= _MOST * len(known)


def _are_alike(above: str, below: str) -> bool:
    """Whether two cells could be of one column. A clause of prose is unlike a word or a number."""
    fewer, more = sorted(len(cell.split()) for cell in (above, below))
    return any(map(str.isdigit, above)) == any(map(str.isdigit, below)) and more <= 2 * fewer + 2
