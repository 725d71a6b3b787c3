"""Know a file again without keeping a row of it: renamed, sorted, or saved in another format."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.reader.labels import as_text, per_distinct
from fair_ssl_pipeline.data.reader.raw_table import UNNAMED, RawTable
from fair_ssl_pipeline.data.spellings import column_key

_SKETCHED = 128  # hashes, by which a file that shares a few percent of its rows is known
_FEWEST = 20  # rows; fewer can be the same as another file's by chance
_DATE = r"^(\d{1,4})[-/.](\d{1,2})[-/.](\d{2,4})(?:[ T].*)?$"


@dataclass(frozen=True, eq=False)
class FileFingerprint:
    """A hash of each row, whole and without the columns that may be filled in later."""

    whole: np.ndarray
    early: np.ndarray

    @classmethod
    def of(cls, raw: RawTable, late: Collection[str]) -> Self:
        """Hash a file's cells. The order of its columns does not count."""
        late = set(map(column_key, late))
        whole, early = np.zeros((2, len(raw.cells)), dtype=np.uint64)
        for name, cells in raw.cells.items():
            if not str(name).startswith(UNNAMED):
                text = per_distinct(as_text(cells), _plain).fillna("")
                hashed = pd.util.hash_array((f"{column_key(name)}=" + text).to_numpy(dtype=object))
                whole += hashed
                early += hashed * np.uint64(column_key(name) not in late)
        return cls(whole, early)

    @property
    def digest(self) -> str:
        """Stands for the file.

        Two files of few kinds of row often have the same counts, so there the order counts too.
        """
        return _digest(np.sort(self.whole) if _tells_apart(self.whole) else self.whole)

    @property
    def mark(self) -> dict[str, Any]:
        """What `rows_after` needs of this file."""
        by = "early" if _tells_apart(self.early) else "whole"
        hashes = getattr(self, by)
        mark = {"rows": len(hashes), "by": by, "digest": _digest(hashes)}
        mark["but_last"] = _digest(hashes[:-1])  # A file may have been read while it was written.
        if _tells_apart(hashes):
            distinct, counts = np.unique(hashes, return_counts=True)
            mark["sketch"] = distinct[:_SKETCHED].tolist()
            mark["twins"] = float(np.mean(counts > 1))
        return mark

    def overlaps(self, mark: dict[str, Any] | None, rows: np.ndarray) -> bool:
        """Whether these rows repeat more of an earlier file's than its own twins would explain."""
        if not mark or "sketch" not in mark:
            return False
        shared = np.isin(np.array(mark["sketch"], np.uint64), getattr(self, mark["by"])[rows]).sum()
        by_chance = (mark["twins"] + 1 / mark["rows"]) * max(rows.sum() / mark["rows"], 1)
        by_chance *= 3 * len(mark["sketch"])
        return bool(shared >= 3 + by_chance + 2 * by_chance**0.5)

    def rows_after(self, mark: dict[str, Any] | None) -> np.ndarray:
        """Mask the rows that are new, if this file is an earlier one with rows added at one end."""
        is_new = np.ones(len(self.whole), dtype=bool)
        if mark and _FEWEST <= mark["rows"] <= len(is_new):
            hashes, rows = getattr(self, mark["by"]), mark["rows"]
            is_whole = _digest(hashes[:rows]) == mark["digest"]
            if is_whole or _digest(hashes[: rows - 1]) == mark.get("but_last"):
                is_new[:rows] = False
            elif _digest(hashes[-rows:]) == mark["digest"]:
                is_new[-rows:] = False
        return is_new


def _plain(text: pd.Series) -> pd.Series:
    """Cells in a form that saving them again does not change."""
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
    # Formats differ in the last digits of a fraction, and in the order of a date's parts.
    numbers = numbers.where(numbers % 1 == 0, numbers.clip(-1e30, 1e30).astype(np.float32))
    if (is_date := text.str.match(_DATE)).any():
        numbers[is_date] = (text[is_date].str.extract(_DATE).astype(float) ** 2).sum(axis=1)
    return numbers.astype("str").fillna(text.str.lower())


def _tells_apart(hashes: np.ndarray) -> bool:
    return len(pd.unique(hashes)) >= max(_FEWEST, len(hashes) / 2)


def _digest(hashes: np.ndarray) -> str:
    return hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()[:32]
