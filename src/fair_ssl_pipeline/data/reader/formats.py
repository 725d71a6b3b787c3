"""Load the cells of a file, without typing them. `FORMATS`, at the end, lists the kinds of file."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from fair_ssl_pipeline.data.reader import delimited, json_lines, parquet, statistical, workbooks
from fair_ssl_pipeline.data.reader.raw_table import (
    LoadRequest,
    RawTable,
    best_table,
    refusing,
    require_unpacked,
    require_within,
)
from fair_ssl_pipeline.errors import DataWarning, InputError, Setting, init_flag, suggestion

_STREAMS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Read as text, these would end in a refusal that does not name the cause.
_UNSUPPORTED = (
    *(".ods", ".xlsb", ".db", ".sqlite", ".rds", ".rdata", ".sas7bcat"),
    *(".tar", ".tgz", ".7z", ".rar", ".zst"),
)
# In an archive, a file with one of these may as well be its notes.
_MAYBE_TABLES = {"", ".txt", ".dat", ".data", ".tab", ".psv"}
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class FileFormat:
    """A kind of file. `load` may return `from_frame`, or `from_grid` to have the header found."""

    name: str
    suffixes: tuple[str, ...]
    load: Callable[[Path, LoadRequest], RawTable]
    # Yields parts of about so many bytes, under the file's own row numbers.
    load_parts: Callable[[Path, LoadRequest, int], Iterator[RawTable]] | None = None


def load_file(
    path: Path,
    wanted: Collection[str],
    encoding: str,
    sheet: str | None,
    *,
    sheet_is_optional: bool = False,
    to_score: bool = False,
) -> RawTable:
    """Load a file, or a folder of Parquet parts.

    The separator, sheet and header are those that show the `wanted` columns. In a file
    `to_score`, no row is skipped as a total or a footnote.
    """
    if path.is_dir():
        return parquet.load_folder(path)
    if not path.is_file():
        raise InputError(
            "There is no file {path!r}. Check the path.", code="no_file", path=str(path)
        )
    return _load(path, LoadRequest(wanted, encoding, sheet, sheet_is_optional, to_score))


def load_parts(path: Path, request: LoadRequest, size: int) -> Iterator[RawTable]:
    """Yield parts of about `size` bytes. An `InputError` means that it has to be loaded whole."""
    if (load := _format_of(path).load_parts) is None:
        raise InputError("{file!r} has no parts.", code="no_parts", file=path.name)
    return load(path, request, size)


def _load(path: Path, request: LoadRequest) -> RawTable:
    load = _format_of(path).load
    if path.stat().st_size == 0:
        raise InputError("The file is empty.", code="empty_file")
    require_within("megabytes", path.stat().st_size / 1e6)
    return load(path, request)


def _format_of(path: Path) -> FileFormat:
    """Text goes by too many suffixes to list, so a file that has no other format is text."""
    suffix = path.suffix.lower()
    found = next((each for each in (*FORMATS, *_ON_THEIR_OWN) if suffix in each.suffixes), None)
    if found is None and suffix in _UNSUPPORTED:
        *names, last = (each.name for each in FORMATS)
        raise InputError(
            "{file!r} is not {formats} data, nor a zip or gzip of one. Save it as one of these, or "
            "load it through the catalog entry `raw_table`.",
            code="unsupported_format",
            file=path.name,
            formats=f"{', '.join(names)} or {last}",
        )
    return found or _TEXT


def _is_table(suffix: str | None) -> bool:
    return any(suffix in each.suffixes for each in FORMATS)


def _load_stream(path: Path, request: LoadRequest) -> RawTable:
    """Load a file such as loans.csv.gz as loans.csv."""
    with TemporaryDirectory() as folder:
        inner = Path(folder) / path.stem
        opener = _STREAMS[path.suffix.lower()]
        with refusing(path, path.suffix[1:]), opener(path) as packed, inner.open("wb") as file:
            # The format does not state its unpacked size, so it is counted on the way.
            while chunk := packed.read(_CHUNK_BYTES):
                require_unpacked(file.tell() + len(chunk))
                file.write(chunk)
        return _load(inner, request)


def _load_zip(path: Path, request: LoadRequest) -> RawTable:
    """Load the file that `sheet` names, or else the only one that has the wanted columns."""
    with TemporaryDirectory() as folder:
        with refusing(path, "zip"), zipfile.ZipFile(path) as archive:
            tables = [name for name in archive.namelist() if _suffix(name) is not None]
            named, sheet = _named(tables, request)
            files = _unpack(archive, [named] if named else tables, Path(folder))
        inner = replace(request, sheet=sheet)
        raw = _load(files.popitem()[1], inner) if len(files) == 1 else _only_match(files, inner)
    if named:
        raw.sheet = "/".join(filter(None, [named, raw.sheet]))
    return raw


def _suffix(name: str) -> str | None:
    """The suffix of a file that could be a table. macOS adds hidden twins of each."""
    file = PurePosixPath(name.lower())
    if name.endswith("/") or file.name.startswith((".", "~$")) or "__macosx" in file.parts:
        return None
    suffix = PurePosixPath(file.stem).suffix if file.suffix in _STREAMS else file.suffix
    return suffix if suffix in _MAYBE_TABLES or _is_table(suffix) else None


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
    books = [name for name in tables if _suffix(name) in _EXCEL.suffixes]
    short = [name for name in tables if PurePosixPath(name).name == sheet]
    short = short or [n for n in tables if PurePosixPath(n).stem == sheet and n not in books]
    if len(short) == 1:
        return short[0], None
    if request.sheet_is_optional or books == [n for n in tables if _is_table(_suffix(n))] != []:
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
    catalogs = [
        name for name in archive.namelist() if name.lower().endswith(statistical.SAS_CATALOG)
    ]
    require_unpacked(sum(archive.getinfo(name).file_size for name in (*names, *catalogs)))
    for name in catalogs:
        archive.extract(name, folder)
    return {name: Path(archive.extract(name, folder)) for name in names}


def _only_match(files: dict[str, Path], request: LoadRequest) -> RawTable:
    scores: dict[str, tuple[int, ...]] = {}
    faults: dict[str, InputError] = {}
    best = None
    for name, file in files.items():
        try:
            raw = _load(file, request)
        except InputError as fault:
            faults[name] = fault
            continue
        scores[name] = (sum(wanted in raw for wanted in request.wanted), raw.cells.shape[1])
        if scores[name] == max(scores.values()):
            best = raw
    # A table that cannot be read may be the one that the user means.
    found = any(matches for matches, _ in scores.values())
    doubtful = [name for name in faults if _is_table(_suffix(name)) or not found]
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
    if others := [name for name in files if name != chosen and _is_table(_suffix(name))]:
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


_TEXT = FileFormat("text", (".csv", ".tsv"), delimited.load_text, delimited.load_parts)
_EXCEL = FileFormat("Excel", (".xlsx", ".xlsm", ".xls"), workbooks.load_workbook)
# A format that is added here is read by every command, inside an archive too.
FORMATS = [
    _TEXT,
    _EXCEL,
    FileFormat("Parquet", parquet.SUFFIXES, parquet.load_parquet, parquet.load_parts),
    FileFormat("JSON Lines", (".jsonl", ".ndjson"), json_lines.load_records),
    FileFormat("ARFF", (".arff",), statistical.load_arff),
    FileFormat("SPSS", (".sav", ".zsav", ".por"), statistical.load_spss),
    FileFormat("Stata", (".dta",), statistical.load_stata),
    FileFormat("SAS", (".sas7bdat", ".xpt"), statistical.load_sas),
]
# Inside an archive, these are not taken for tables: a .json file there is usually its metadata.
_ON_THEIR_OWN = [
    FileFormat("JSON", (".json",), json_lines.load_records),
    FileFormat("compressed", tuple(_STREAMS), _load_stream),
    FileFormat("zip", (".zip",), _load_zip),
]
