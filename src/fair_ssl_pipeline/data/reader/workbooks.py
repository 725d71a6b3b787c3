"""Load a sheet of an Excel workbook as it is shown."""

import re
import warnings
import zipfile
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.reader.quantities import EXCEL_DAY_ZERO
from fair_ssl_pipeline.data.reader.raw_table import (
    HEADER_WITHIN,
    LoadRequest,
    RawTable,
    best_table,
    find_header,
    from_grid,
    refusing,
    require_shape,
    require_unpacked,
    require_within,
)
from fair_ssl_pipeline.data.reader.remarks import FORMULA
from fair_ssl_pipeline.errors import InputError, Setting, suggestion

_MAC_DAY_ZERO = pd.Timestamp("1904-01-01")
_NEEDS_SCAN = re.compile(rb'<(?:\w+:)?(?:mergeCell|f)[ />]| hidden="(?:1|true)"')


@dataclass
class _SheetMetadata:
    """What pandas does not tell of a sheet. Rows and columns count from 0."""

    counts_from_1904: bool
    merged: list[tuple[int, int, int]] = field(default_factory=list)  # first, past last, column
    uncalculated: list[tuple[int, int]] = field(default_factory=list)
    hidden: list[int] = field(default_factory=list)  # rows


def load_workbook(path: Path, request: LoadRequest) -> RawTable:
    """Load the sheet that is named, or else the only one that has the wanted columns."""
    with refusing(path, "an Excel workbook"), warnings.catch_warnings():
        # The engines warn of styles, extensions and their own age, none of which touch a value.
        warnings.simplefilter("ignore")
        with _opened(path) as book:
            read = partial(_cells, book)
            tops = {name: read(name, nrows=HEADER_WITHIN) for name in _sheets(book, request)}
            scores = {n: find_header(top.to_numpy(), request.wanted)[:2] for n, top in tops.items()}
            sheet = best_table(scores, "sheets")
            grid = read(sheet)
            is_zipped = book.engine == "openpyxl"
            metadata = _in_xlsx(path, sheet) if is_zipped else _in_xls(book.book, sheet)
    require_shape(*grid.shape)
    # With no NA filter, pandas gives NaN only for error cells such as #DIV/0!.
    grid = _as_shown(grid.where(grid.notna(), "#N/A"), metadata)
    header = find_header(grid.head(HEADER_WITHIN).to_numpy(), request.wanted)[2]
    raw = from_grid(grid, header, to_score=request.to_score)
    raw.sheet = sheet
    raw.day_zero = _MAC_DAY_ZERO if metadata.counts_from_1904 else EXCEL_DAY_ZERO
    raw.has_formulas = bool(metadata.uncalculated)
    raw.hidden = list(raw.cells.index.intersection([row + 1 for row in metadata.hidden]))
    return raw


def _cells(book: pd.ExcelFile, sheet: str, nrows: int | None = None) -> pd.DataFrame:
    """openpyxl leaves a control character as it is stored: a carriage return as _x000D_."""
    from openpyxl.utils.escape import unescape

    cells = book.parse(sheet, header=None, dtype=object, na_filter=False, nrows=nrows).to_numpy()
    plain = np.frompyfunc(lambda c: unescape(c) if type(c) is str and "_x00" in c else c, 1, 1)
    return pd.DataFrame(plain(cells), dtype=object)


def _opened(path: Path) -> pd.ExcelFile:
    if not zipfile.is_zipfile(path):
        # xlrd lists merged cells only along with the formatting.
        return pd.ExcelFile(path, engine="xlrd", engine_kwargs={"formatting_info": True})
    with zipfile.ZipFile(path) as archive:
        require_unpacked(sum(part.file_size for part in archive.infolist()))
    return pd.ExcelFile(path, engine="openpyxl")


def _sheets(book: pd.ExcelFile, request: LoadRequest) -> list[str]:
    names, sheet = book.sheet_names, request.sheet
    if sheet in names:
        names = [sheet]
    elif sheet is not None and not request.sheet_is_optional:
        raise InputError(
            "{setting} is {sheet!r}, but the workbook has {sheets}.{hint}",
            code="no_sheet",
            setting=Setting("sheet"),
            sheet=sheet,
            sheets=names,
            hint=suggestion(sheet, names),
        )
    if book.engine == "openpyxl":
        # One stray cell in the far corner would unfold into billions of blanks.
        for page in (book.book[name] for name in names):
            require_within("cells", (page.max_row or 0) * (page.max_column or 0))
    return names


def _in_xls(book: Any, sheet: str) -> _SheetMetadata:
    page = book.sheet_by_name(sheet)
    return _SheetMetadata(
        book.datemode == 1,
        merged=[(first, end, left) for first, end, left, _ in page.merged_cells],
        hidden=[row for row, style in page.rowinfo_map.items() if style.hidden],
    )


def _in_xlsx(path: Path, sheet: str) -> _SheetMetadata:
    """Scan the sheet's XML: openpyxl tells these things only with every cell in memory."""
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

    reader = ExcelReader(path, read_only=True)
    with reader.archive as archive:
        reader.read_manifest()
        reader.read_workbook()
        parts = {page.name: link.target for page, link in reader.parser.find_sheets()}
        content, settings = map(archive.read, (parts[sheet], reader.parser.workbook_part_name))
    metadata = _SheetMetadata(reader.wb.epoch.year == 1904)
    if not _NEEDS_SCAN.search(content):
        return metadata
    results, row = {}, 0
    for _, node in iterparse(BytesIO(content)):
        tag = node.tag.rpartition("}")[2]
        if tag == "mergeCell":
            left, first, _, last = range_boundaries(node.attrib["ref"])
            metadata.merged.append(((first or 1) - 1, last or 0, (left or 1) - 1))
        elif tag == "c" and node.find("{*}f") is not None and "r" in node.attrib:
            # A formula that was calculated and gave "" is marked as text.
            is_text = node.get("t") in ("str", "inlineStr")
            results[node.attrib["r"]] = node.findtext("{*}v") or ("" if is_text else None)
        elif tag == "row":
            row = int(node.get("r", row + 1))
            if node.get("hidden") in ("1", "true"):
                metadata.hidden.append(row - 1)
            node.clear()
    # XlsxWriter stores 0 for every formula, and asks Excel to calculate on opening.
    are_stand_ins = b'fullCalcOnLoad="1"' in settings and set(results.values()) == {"0"}
    places = (place for place, result in results.items() if result is None or are_stand_ins)
    metadata.uncalculated = [(r - 1, c - 1) for r, c in map(coordinate_to_tuple, places)]
    return metadata


def _as_shown(grid: pd.DataFrame, metadata: _SheetMetadata) -> pd.DataFrame:
    """Mark formulas without a value, and give a merged cell's value to each row that it spans."""
    if not (metadata.merged or metadata.uncalculated):
        return grid
    # pandas leaves out the last rows and columns if they have no stored value.
    rows, columns = np.max(
        [grid.shape, *((r + 1, c + 1) for r, c in metadata.uncalculated)], axis=0
    )
    require_shape(rows, columns)
    cells = np.full((rows, columns), "", dtype=object)
    cells[: len(grid), : grid.shape[1]] = grid.to_numpy()
    for place in metadata.uncalculated:
        cells[place] = FORMULA
    # A tall title or footnote spans rows that hold nothing else, and those stay empty.
    is_used = (cells != "").any(axis=1)
    for first, end, column in metadata.merged:
        if first < rows and column < columns:
            cells[first:end, column][is_used[first:end]] = cells[first, column]
    return pd.DataFrame(cells, dtype=object)
