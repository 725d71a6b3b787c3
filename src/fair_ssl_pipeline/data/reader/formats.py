"""Load the cells of a delimited text file, a workbook or a Parquet file, without typing them."""

import csv
import io
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet

from fair_ssl_pipeline.data.reader.layout import (
    HEADER_WITHIN,
    RawTable,
    find_header,
    from_frame,
    from_grid,
)
from fair_ssl_pipeline.data.reader.limits import LIMITS, require_shape, require_within
from fair_ssl_pipeline.errors import InputError, listing, suggestion

_SEPARATORS = ",;\t|"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_PARQUET = (".parquet", ".pq")
_OTHER_FORMATS = (".gz", ".zip", ".bz2", ".json", ".jsonl", ".ods", ".xlsb", ".db", ".sqlite")
_ENCODING_FIX = (
    "Set `encoding` (--encoding in fair-ssl init), or save the file as UTF-8. Excel on Windows "
    "writes cp1252, and its 'Unicode text' is utf-16."
)


def load(
    path: Path,
    wanted: Collection[str],
    encoding: str,
    sheet: str | None,
    *,
    sheet_is_optional: bool = False,
) -> RawTable:
    """Load a file. The separator, sheet and header are those that show the `wanted` columns."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}. Check the path.")
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"{path.name!r} is not CSV, TSV, Excel or Parquet. Save it as one of these, "
            "or load it through the catalog entry `raw_table`."
        )
    if path.stat().st_size == 0:
        raise InputError("The file is empty.")
    require_within("megabytes", path.stat().st_size / 1e6)
    if suffix in _WORKBOOKS:
        return _load_workbook(path, wanted, sheet, sheet_is_optional)
    if suffix in _PARQUET:
        return _load_parquet(path)
    with _refusing(path, "delimited text", (OSError, csv.Error, pd.errors.ParserError)):
        return _load_text(_as_utf8(path, encoding), wanted)


@contextmanager
def _refusing(
    path: Path, form: str, faults: tuple[type[Exception], ...] = (Exception,)
) -> Iterator[None]:
    """Turn a reader's failure into a refusal. A damaged binary file can raise any type."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except faults as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path.name!r} cannot be read as {form}: {cause}") from error


def _as_utf8(path: Path, encoding: str) -> bytes:
    try:
        content = path.read_text(encoding=encoding).removeprefix("\ufeff").encode()
    except LookupError:
        raise InputError(f"`encoding` is {encoding!r}, which is not a text encoding.") from None
    except UnicodeError as error:
        raise InputError(
            f"{path.name!r} is not {encoding} text: {error}.\n{_ENCODING_FIX}"
        ) from None
    if b"\0" in content:
        raise InputError(f"{path.name!r} is not {encoding} text: it has NULs.\n{_ENCODING_FIX}")
    return content


def _records(content: bytes, separator: str) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _load_text(content: bytes, wanted: Collection[str]) -> RawTable:
    headers = {
        separator: find_header(_first_records(content, separator), wanted)
        for separator in _SEPARATORS
    }
    separator = max(headers, key=lambda candidate: headers[candidate][:2])
    matches, filled, header = headers[separator]
    if not filled:
        raise InputError("The file is empty.")
    widths = _field_counts(content, separator, header + LIMITS["rows"] + 2)
    require_shape(len(widths) - header - 1, widths.max())
    # A first line of words makes every column text, six times as fast as dtype=str does.
    words = separator.join("x" * widths.max()).encode() + b"\n"
    try:
        grid = pd.read_csv(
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
        raise InputError(f"Row {len(widths):,} opens a quote that is never closed.") from None
    raw = from_grid(grid, header)
    raw.separator = separator
    if matches:
        _check_widths(raw, grid, widths, header)
    return raw


def _field_counts(content: bytes, separator: str, limit: int) -> np.ndarray:
    """Count each row's fields, since pandas pads a short row without a word."""
    mark = separator.encode()
    if b'"' in content:
        counts: Iterator[int] = map(len, _records(content, separator))
    else:
        counts = (line.count(mark) + 1 for line in io.BytesIO(content))
    return np.fromiter(islice(counts, limit), dtype=np.int64)


def _first_records(content: bytes, separator: str) -> list[list[str]]:
    # A cut at the csv module's field limit keeps a wrong separator's endless quote harmless.
    head = content[: csv.field_size_limit()].decode(errors="ignore").encode()
    return list(islice(_records(head, separator), HEADER_WITHIN))


def _check_widths(raw: RawTable, grid: pd.DataFrame, widths: np.ndarray, header: int) -> None:
    """Refuse rows that spill past the header, and report those that stop short of it."""
    rows = raw.cells.index.to_numpy() - 1
    spills = (grid.iloc[:, widths[header] :] != "").any(axis=1).to_numpy()
    spilled = rows[spills[rows]]
    if len(spilled):
        raise InputError(
            f"Row {spilled[0] + 1:,} has {widths[spilled[0]]} fields, but the header has "
            f"{widths[header]}. Put quotes round any value that holds {raw.separator!r}."
        )
    named = int(np.flatnonzero(grid.iloc[header] != "").max()) + 1
    if len(short := rows[widths[rows] < named]):
        raw.notes.append(
            f"{len(short):,} row(s), first row {short[0] + 1:,}, have fewer fields than the "
            "header. Their last columns were read as blank; check that the file is whole."
        )


def _load_workbook(
    path: Path, wanted: Collection[str], sheet: str | None, sheet_is_optional: bool
) -> RawTable:
    with _refusing(path, "an Excel workbook"), warnings.catch_warnings():
        # The engines warn of styles, extensions and their own age, none of which touch a value.
        warnings.simplefilter("ignore")
        if is_zipped := zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(part.file_size for part in archive.infolist())
            require_within("megabytes when unpacked", unpacked / 1e6)
        with pd.ExcelFile(path, engine="openpyxl" if is_zipped else "xlrd") as book:
            read = partial(pd.read_excel, book, header=None, dtype=object, na_filter=False)
            names = _sheets(book.sheet_names, sheet, sheet_is_optional)
            if is_zipped:
                # One stray cell in the far corner would unfold into billions of blanks.
                for page in (book.book[name] for name in names):
                    require_within("cells", (page.max_row or 0) * (page.max_column or 0))
            headers = {
                name: find_header(read(name, nrows=HEADER_WITHIN).to_numpy(), wanted)
                for name in names
            }
            sheet = _best_sheet(headers)
            grid = read(sheet)
    require_shape(*grid.shape)
    # With no NA filter, pandas gives NaN only for error cells such as #DIV/0!.
    raw = from_grid(grid.where(grid.notna(), "#N/A"), headers[sheet][2])
    raw.sheet = sheet
    return raw


def _sheets(names: list[str], sheet: str | None, sheet_is_optional: bool) -> list[str]:
    if sheet in names:
        return [sheet]
    if sheet is None or sheet_is_optional:
        return names
    raise InputError(
        f"`sheet` is {sheet!r}, but the workbook has {listing(names)}.{suggestion(sheet, names)}"
    )


def _best_sheet(headers: dict[str, tuple[int, int, int]]) -> str:
    best = max(headers, key=lambda name: headers[name][:2])
    tied = [name for name, score in headers.items() if score[0] == headers[best][0] > 0]
    if len(tied) > 1:
        raise InputError(
            f"The sheets {listing(tied)} all have the table's columns. "
            "Name one in `sheet` (--sheet in fair-ssl init)."
        )
    return best


def _load_parquet(path: Path) -> RawTable:
    with _refusing(path, "Parquet"):
        size = pyarrow.parquet.read_metadata(path)
        require_shape(size.num_rows, size.num_columns)
        # Nullable types keep the last digits of a long integer id beside a blank.
        return from_frame(pd.read_parquet(path, dtype_backend="numpy_nullable"))
