"""Unpack a compressed file into a temporary folder, and load the table that it holds."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from fair_ssl_pipeline.data.reader.formats import statistical, workbooks
from fair_ssl_pipeline.data.reader.formats.request import Request, best_table, refusing
from fair_ssl_pipeline.data.reader.layout import RawTable
from fair_ssl_pipeline.data.reader.limits import require_unpacked, require_within
from fair_ssl_pipeline.errors import InputError, listing, suggestion

STREAMS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_TABLES = {".csv", ".tsv", ".parquet", ".pq", ".arff", *workbooks.SUFFIXES, *statistical.READERS}
# A file with one of these may as well be the archive's notes.
_MAYBE_TABLES = {"", ".txt", ".dat", ".data", ".tab", ".psv"}
_CHUNK = 1 << 20

Loader = Callable[[Path, Request], RawTable]


def load_stream(path: Path, request: Request, load: Loader) -> RawTable:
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


def load_zip(path: Path, request: Request, load: Loader) -> RawTable:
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


def _named(tables: list[str], request: Request) -> tuple[str | None, str | None]:
    """Split `sheet`, which is FILE, FILE/SHEET or SHEET, into the file and the sheet."""
    if not tables:
        raise InputError("The archive holds no table. Unpack it, and name the table's file.")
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
        f"`sheet` is {sheet!r}, but the archive has {listing(tables)}.{suggestion(sheet, tables)}"
    )


def _unpack(archive: zipfile.ZipFile, names: list[str], folder: Path) -> dict[str, Path]:
    """`extract` keeps each file inside the folder, and reads no more than its stated size."""
    require_within("files", len(names))
    catalogs = [name for name in archive.namelist() if name.lower().endswith(statistical.CATALOG)]
    require_unpacked(sum(archive.getinfo(name).file_size for name in (*names, *catalogs)))
    for name in catalogs:
        archive.extract(name, folder)
    return {name: Path(archive.extract(name, folder)) for name in names}


def _only_match(files: dict[str, Path], request: Request, load: Loader) -> RawTable:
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
            f"In the archive's {doubtful[0]!r}: {faults[doubtful[0]]}\nIf the table is in another "
            "file, name that in `sheet` (--sheet in fair-ssl init)."
        )
    chosen = best_table(scores, "archive's files")
    if others := [name for name in files if name != chosen and _suffix(name) in _TABLES]:
        best.notes.insert(
            0,
            f"Read {chosen!r} of the archive, and not {listing(others)}. To choose, set `sheet`.",
        )
    return best
