"""Read a file to score a part at a time, so that memory does not grow with it."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader.columns import ColumnReader
from fair_ssl_pipeline.data.reader.formats.parts import load_parts
from fair_ssl_pipeline.data.reader.formats.request import Request
from fair_ssl_pipeline.data.reader.notes import printed
from fair_ssl_pipeline.data.reader.quantities import SETTING
from fair_ssl_pipeline.data.reader.reading import needed_to_score, read_features, typed_features
from fair_ssl_pipeline.errors import InputError

PART_BYTES = 1 << 24
_COUNT = re.compile(r"\d[\d,]*(?= (?:empty )?row\(s\))")
_ROWS = re.compile(r"(?<= row )\d[\d,]*(?: [\d.,]+)*")


class _NotApartError(Exception):
    """A part cannot be read as it would be inside the whole file."""


def read_in_parts(
    path: Path,
    description: TableDescription,
    work: Callable[[Iterator[pd.DataFrame]], object],
    *,
    with_groups: bool = False,
    size: int = PART_BYTES,
) -> list[str]:
    """Give `work` the table of `read_features` in parts, and return the warnings to print.

    A part's index counts the rows from the file's first. Text and Parquet come in parts of about
    `size` bytes; other files, and small ones, in one. If a part turns out to depend on the rest of
    the file, as 01/02/2024 may, `work` is interrupted and called again with the whole as one part.
    So it must start afresh each time, and let exceptions through.
    """
    if path.is_file() and path.stat().st_size > size // 4:
        said: list[tuple[str, str]] = []
        try:
            work(_parts(path, description, with_groups, size, said))
        except _NotApartError:
            pass
        else:
            return _added_up(said)
    whole = read_features(path, description, with_groups=with_groups)
    work(iter([whole.table]))
    return [*map(printed, whole.terminal_warnings)]


def _parts(
    path: Path, given: TableDescription, with_groups: bool, size: int, said: list[tuple[str, str]]
) -> Iterator[pd.DataFrame]:
    needed, done, formats = needed_to_score(given, with_groups), 0, _Formats()
    try:
        for raw in load_parts(path, Request(needed, given.encoding, given.sheet, True, True), size):
            if done and raw.cells.empty:
                continue
            part, reader = typed_features(raw, given, with_groups, is_file=True)
            formats.require_same(reader)
            given = given.model_copy(update=reader.settings)
            said += zip(part.warnings, map(printed, part.terminal_warnings), strict=True)
            yield part.table.set_axis(part.table.index + done)
            done += len(part.table)
    except InputError as fault:
        # The whole file may be readable. If it is not, its own refusal is the one to show.
        raise _NotApartError from fault
    if not done:
        raise _NotApartError


class _Formats:
    """The number format and the date order that the parts so far have needed, and shown."""

    def __init__(self) -> None:
        self._used: dict[str, set[Any]] = {kind: set() for kind in SETTING}
        self._shown: dict[str, set[Any]] = {kind: set() for kind in SETTING}

    def require_same(self, reader: ColumnReader) -> None:
        """Stop if an ambiguous cell was read in a way that any other cell speaks against."""
        for kind, setting in SETTING.items():
            used, shown = self._used[kind], self._shown[kind]
            for readings in reader.readings(kind):
                shown.update(readings.proofs)
                used.update([reader.settings[setting]] if len(readings.ambiguous) else [])
            if used and len(used | shown) > 1:
                raise _NotApartError


def _added_up(said: list[tuple[str, str]]) -> list[str]:
    """Make one warning of those that differ only in their rows, with the count of them all."""
    first: dict[str, str] = {}
    rows: dict[str, int] = {}
    for stored, shown in said:
        key = _ROWS.sub("", _COUNT.sub("", stored))
        first.setdefault(key, shown)
        count = _COUNT.search(stored)
        rows[key] = rows.get(key, 0) + (int(count[0].replace(",", "")) if count else 0)
    return [_COUNT.sub(f"{rows[key]:,}", shown, count=1) for key, shown in first.items()]
