"""Load the cells of a file, without typing them."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import pandas as pd
import pyarrow
import pyarrow.parquet

from fair_ssl_pipeline.data.reader import delimited, workbooks
from fair_ssl_pipeline.data.reader.delimited import decoded, records
from fair_ssl_pipeline.data.reader.raw_table import (
    LoadRequest,
    RawTable,
    best_table,
    from_frame,
    most_rows,
    refusing,
    require_shape,
    require_unpacked,
    require_within,
)
from fair_ssl_pipeline.data.spellings import name_words
from fair_ssl_pipeline.errors import DataWarning, InputError, Setting, init_flag, suggestion

# Load the cells of a file, without typing them. Each kind of file has a module.


# Load a file of SPSS, Stata or SAS, with the labels of its values.


# Each suffix's program, and its function in pyreadstat.
STATISTICAL_READERS = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
SAS_CATALOG = ".sas7bcat"
_RECORD_BYTES = 80
_DAY_ZERO = pd.Timestamp("1960-01-01")


def load_statistical(path: Path, request: LoadRequest) -> RawTable:
    """Load the codes and their labels. What the file marks as missing is blank."""
    import pyreadstat

    program, function = STATISTICAL_READERS[path.suffix.lower()]
    read = getattr(pyreadstat, function)
    # A transport file does not state its length, so this is the only sign that rows are missing.
    if function == "read_xport" and path.stat().st_size % _RECORD_BYTES:
        raise InputError(
            "{file!r} ends in the middle of a record. Copy or export it again.",
            code="truncated_file",
            file=path.name,
        )
    # These files state their encoding, so the setting only corrects one that does not.
    states_it = request.encoding == "utf-8" or function == "read_por"
    encoding: dict[str, Any] = {} if states_it else {"encoding": request.encoding}
    with refusing(path, f"{program} data"):
        _, header = read(path, metadataonly=True, **encoding)
        require_shape(header.number_rows or 0, header.number_columns)
        frame, about = read(
            path,
            # Some files do not state their length.
            row_limit=0 if header.number_rows else most_rows(header.number_columns) + 1,
            dates_as_pandas_datetime=True,
            **encoding,
            **(_stata_dates(header) if program == "Stata" else {}),
        )
        labels = about.variable_value_labels
        if program == "SAS" and (catalog := _catalog(path)):
            formats = pyreadstat.read_sas7bcat(catalog, **encoding)[1].value_labels
            labels = {n: formats[f] for n, f in about.variable_to_label.items() if f in formats}
    # As a double, Stata's float 0.35 would be 0.3499999940395355.
    singles = [name for name, kind in about.readstat_variable_types.items() if kind == "float"]
    raw = from_frame(frame.astype({n: "float32" for n in singles if frame[n].dtype.kind == "f"}))
    raw.day_zero = _DAY_ZERO
    for name, by_code in labels.items():
        raw.label(name, by_code)
    return raw


def _stata_dates(header: Any) -> dict[str, list[str]]:
    """pyreadstat knows a few of Stata's ways to show a date. The first letters tell them all."""
    shown = set(filter(None, header.original_variable_types.values()))
    return {
        "extra_date_formats": [form for form in shown if form.startswith(("%td", "%-td"))],
        "extra_datetime_formats": [form for form in shown if form.startswith(("%tc", "%-tc"))],
    }


def _catalog(path: Path) -> Path | None:
    """SAS keeps labels in a file of their own: the table's namesake, or its library's `formats`."""
    options = (path.with_suffix(SAS_CATALOG), path.with_name(f"formats{SAS_CATALOG}"))
    return next(filter(Path.is_file, options), None)


# Load an ARFF file, the format of Weka and OpenML.


_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.I)


def load_arff(path: Path, request: LoadRequest) -> RawTable:
    """Load the rows. A nominal attribute is a category, even if its values are digits."""
    import arff

    lines = decoded(path, request.encoding).split("\n")
    attributes = [found.groups() for line in lines if (found := _ATTRIBUTE.match(line))]
    require_shape(0, len(attributes))
    names = [name.strip("'\"") for name, _ in attributes]
    numbers = count(1)
    with refusing(path, "ARFF"):
        try:
            content = arff.load(map(_declared, lines, numbers), return_type=arff.DENSE_GEN)
            rows = list(islice(content["data"], most_rows(len(names)) + 1))
        except arff.ArffException as fault:
            # Its own text has no line for a row, and fails on a value with a percent sign.
            raise InputError(
                "{file!r} cannot be read as ARFF: line {line:,} has a {fault}. Correct that line.",
                code="unreadable_file",
                file=path.name,
                line=next(numbers) - 1,
                fault=" ".join(name_words(type(fault).__name__)),
            ) from None
        raw = from_frame(pd.DataFrame(rows, columns=names))
    for name, (_, values) in zip(names, content["attributes"], strict=True):
        if isinstance(values, list):
            raw.label(name, {value: value for value in values if value})
    return raw


def _declared(line: str, number: int) -> str:
    """Put a line of the header in the terms that liac-arff reads.

    It has no dates, cuts an integer's decimals off, and stumbles over tabs and quoted names.
    """
    if not (found := _ATTRIBUTE.match(line)):
        return "@relation table" if line.lstrip()[:9].lower() == "@relation" else line.lstrip()
    kind = found[2].strip()
    if not kind.startswith("{"):
        word = kind.split(maxsplit=1)[0].lower() if kind else ""
        kind = {"date": "string", "integer": "numeric"}.get(word, word)
    elif "}" in kind:
        kind = kind[: kind.rindex("}") + 1]
    return f"@attribute line{number} {kind}"


# Unpack a compressed file into a temporary folder, and load the table that it holds.


STREAMS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_TABLES = {".csv", ".tsv", ".parquet", ".pq", ".arff", *workbooks.SUFFIXES, *STATISTICAL_READERS}
# A file with one of these may as well be the archive's notes.
_MAYBE_TABLES = {"", ".txt", ".dat", ".data", ".tab", ".psv"}
_CHUNK = 1 << 20

Loader = Callable[[Path, LoadRequest], RawTable]


def load_stream(path: Path, request: LoadRequest, load: Loader) -> RawTable:
    """Load a file such as loans.csv.gz as loans.csv."""
    with TemporaryDirectory() as folder:
        inner = Path(folder) / path.stem
        opener = STREAMS[path.suffix.lower()]
        with refusing(path, path.suffix[1:]), opener(path) as packed, inner.open("wb") as file:
            # The format does not state its unpacked size, so it is counted on the way.
            while chunk := packed.read(_CHUNK):
                require_unpacked(file.tell() + len(chunk))
                file.write(chunk)
        return load(inner, request)


def load_zip(path: Path, request: LoadRequest, load: Loader) -> RawTable:
    """Load the file that `sheet` names, or else the only one that has the wanted columns."""
    with TemporaryDirectory() as folder:
        with refusing(path, "zip"), zipfile.ZipFile(path) as archive:
            tables = [name for name in archive.namelist() if _suffix(name) is not None]
            named, sheet = _named(tables, request)
            files = _unpack(archive, [named] if named else tables, Path(folder))
        inner = replace(request, sheet=sheet)
        if len(files) == 1:
            raw = load(files.popitem()[1], inner)
        else:
            raw = _only_match(files, inner, load)
    if named:
        raw.sheet = "/".join(filter(None, [named, raw.sheet]))
    return raw


def _suffix(name: str) -> str | None:
    """The suffix of a file that could be a table. macOS adds hidden twins of each."""
    file = PurePosixPath(name.lower())
    if name.endswith("/") or file.name.startswith((".", "~$")) or "__macosx" in file.parts:
        return None
    suffix = PurePosixPath(file.stem).suffix if file.suffix in STREAMS else file.suffix
    return suffix if suffix in _TABLES | _MAYBE_TABLES else None


def _named(tables: list[str], request: LoadRequest) -> tuple[str | None, str | None]:
    """Split `sheet`, which is FILE, FILE/SHEET or SHEET, into the file and the sheet."""
    if not tables:
        raise InputError(
            "The archive holds no table. Unpack it, and name the table's file.",
            code="empty_archive",
        )
    if (sheet := request.sheet) is None:
        return None, None
    for name in tables:
        if sheet == name or sheet.startswith(f"{name}/"):
            return name, sheet[len(name) + 1 :] or None
    books = [name for name in tables if _suffix(name) in workbooks.SUFFIXES]
    short = [name for name in tables if PurePosixPath(name).name == sheet]
    short = short or [n for n in tables if PurePosixPath(n).stem == sheet and n not in books]
    if len(short) == 1:
        return short[0], None
    if request.sheet_is_optional or books == [n for n in tables if _suffix(n) in _TABLES] != []:
        return None, sheet
    raise InputError(
        "{setting} is {sheet!r}, but the archive has {sheets}.{hint}",
        code="no_sheet",
        setting=Setting("sheet"),
        sheet=sheet,
        sheets=tables,
        hint=suggestion(sheet, tables),
    )


def _unpack(archive: zipfile.ZipFile, names: list[str], folder: Path) -> dict[str, Path]:
    """`extract` keeps each file inside the folder, and reads no more than its stated size."""
    require_within("files", len(names))
    catalogs = [name for name in archive.namelist() if name.lower().endswith(SAS_CATALOG)]
    require_unpacked(sum(archive.getinfo(name).file_size for name in (*names, *catalogs)))
    for name in catalogs:
        archive.extract(name, folder)
    return {name: Path(archive.extract(name, folder)) for name in names}


def _only_match(files: dict[str, Path], request: LoadRequest, load: Loader) -> RawTable:
    scores: dict[str, tuple[int, ...]] = {}
    faults: dict[str, InputError] = {}
    best = None
    for name, file in files.items():
        try:
            raw = load(file, request)
        except InputError as fault:
            faults[name] = fault
            continue
        scores[name] = (sum(wanted in raw for wanted in request.wanted), raw.cells.shape[1])
        if scores[name] == max(scores.values()):
            best = raw
    # A table that cannot be read may be the one that the user means.
    found = any(matches for matches, _ in scores.values())
    doubtful = [name for name in faults if _suffix(name) in _TABLES or not found]
    if doubtful or best is None:
        raise InputError(
            "In the archive's {file!r}: {fault}\nIf the table is in another file, name that in "
            "{setting}{init}.",
            code="unreadable_member",
            file=doubtful[0],
            fault=faults[doubtful[0]],
            setting=Setting("sheet"),
            init=init_flag("--sheet"),
        )
    chosen = best_table(scores, "archive's files")
    if others := [name for name in files if name != chosen and _suffix(name) in _TABLES]:
        best.notes.insert(
            0,
            DataWarning(
                "Read {file!r} of the archive, and not {others}. To choose, set {setting}.",
                code="other_members",
                file=chosen,
                others=others,
                setting=Setting("sheet"),
            ),
        )
    return best


# Hand a file to the loader that its suffix names.


PARQUET = (".parquet", ".pq")
_OTHER_FORMATS = (
    *(".json", ".jsonl", ".ods", ".xlsb", ".db", ".sqlite", ".rds", ".rdata", ".sas7bcat"),
    *(".tar", ".tgz", ".7z", ".rar", ".zst"),
)


def load_file(
    path: Path,
    wanted: Collection[str],
    encoding: str,
    sheet: str | None,
    *,
    sheet_is_optional: bool = False,
    to_score: bool = False,
) -> RawTable:
    """Load a file. The separator, sheet and header are those that show the `wanted` columns.

    In a file `to_score`, no row is skipped as a total or a footnote.
    """
    if not path.is_file():
        raise InputError(
            "There is no file {path!r}. Check the path.", code="no_file", path=str(path)
        )
    return _load(path, LoadRequest(wanted, encoding, sheet, sheet_is_optional, to_score))


def is_text(path: Path) -> bool:
    """Whether a file is read as delimited text."""
    return path.suffix.lower() not in (*_LOADERS, *_OTHER_FORMATS)


def _load(path: Path, request: LoadRequest) -> RawTable:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"{path.name!r} is not text, Excel, Parquet, ARFF, SPSS, Stata or SAS data, nor a zip "
            "or gzip of one. Save it as one of these, or load it through the catalog entry "
            "`raw_table`."
        )
    if path.stat().st_size == 0:
        raise InputError("The file is empty.", code="empty_file")
    require_within("megabytes", path.stat().st_size / 1e6)
    return _LOADERS.get(suffix, delimited.load_delimited)(path, request)


def _load_parquet(path: Path, request: LoadRequest) -> RawTable:
    with refusing(path, "Parquet"):
        size = pyarrow.parquet.read_metadata(path)
        require_shape(size.num_rows, size.num_columns)
        # Nullable types keep the last digits of a long integer id beside a blank.
        return from_frame(pd.read_parquet(path, dtype_backend="numpy_nullable"))


_LOADERS: dict[str, Callable[[Path, LoadRequest], RawTable]] = {
    **dict.fromkeys(workbooks.SUFFIXES, workbooks.load_workbook),
    **dict.fromkeys(PARQUET, _load_parquet),
    **dict.fromkeys(STATISTICAL_READERS, load_statistical),
    ".arff": load_arff,
    **dict.fromkeys(STREAMS, partial(load_stream, load=_load)),
    ".zip": partial(load_zip, load=_load),
}


# Load a large file to score a part at a time. Each part has the file's own row numbers.


_BYTES_OF_A_CELL = 8
_LINES_OF_A_CELL = 1_000
# As in a whole Parquet file, a long integer id keeps its last digits beside a blank.
_NULLABLE = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}


def load_parts(path: Path, request: LoadRequest, size: int) -> Iterator[RawTable]:
    """Yield parts of about `size` bytes. An `InputError` means that it has to be loaded whole."""
    if path.suffix.lower() in PARQUET:
        return _of_parquet(path, size)
    if is_text(path):
        return _of_text(path, request, size)
    raise InputError(f"{path.name!r} has no parts.")


def _of_parquet(path: Path, size: int) -> Iterator[RawTable]:
    with refusing(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        if any(isinstance(index, dict) and index["name"] for index in indexes):
            raise InputError("pandas stored a column as a range, which no part holds.")
        done = 0
        for batch in file.iter_batches(max(1, size // _BYTES_OF_A_CELL // len(file.schema_arrow))):
            raw = from_frame(batch.to_pandas(types_mapper=_NULLABLE.get))
            yield RawTable(raw.cells.set_axis(raw.cells.index + done))
            done += len(batch)


def _of_text(path: Path, request: LoadRequest, size: int) -> Iterator[RawTable]:
    with refusing(path, "delimited text"), path.open(encoding=request.encoding) as file:
        content = _next_rows(file, size).removeprefix("\ufeff".encode())
        layout = delimited.find_layout(content, request.wanted)
        if layout.separator == " " or not layout.matches:
            raise InputError("The header is not clear.")
        reader = records(content, layout.separator)
        for _ in range(layout.header + 1):
            next(reader)
        top = b"\n".join([*content.split(b"\n", reader.line_num)[: reader.line_num], b""])
        done = 0
        while content != top:
            raw, rows = delimited.parse(content, layout, request, done)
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
        raise InputError("The text has NULs.")
    return content
