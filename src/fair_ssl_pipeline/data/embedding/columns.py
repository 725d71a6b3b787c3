"""Embed the text and image columns of a table."""

import base64
import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.embedding import encoders
from fair_ssl_pipeline.data.embedding.cache import Cache, MemoryCache, file_cache
from fair_ssl_pipeline.data.embedding.projection import vector_column
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.progress import doing

if TYPE_CHECKING:
    from fair_ssl_pipeline.data.description import TableDescription

MAX_CHARACTERS = 20_000
MAX_IMAGE_BYTES = 30_000_000
_SHOWN = 100  # characters of a path, in a message


@dataclass(frozen=True)
class Storage:
    """Where relative image paths start, and where embeddings are kept.

    With no `folder`, an image's cell is its content in base64, and no file is ever opened.
    """

    folder: Path | None = None
    cache: Path | Cache | None = None


NO_FILES = Storage()


def with_embeddings(
    table: pd.DataFrame, description: "TableDescription", storage: Storage = NO_FILES
) -> pd.DataFrame:
    """The table with a `vector_column` for each text and image feature that has none yet."""
    ids = table.get(description.id or "")
    return embed(table, description.embedded, description.encoders, storage, ids)


def embed(
    table: pd.DataFrame,
    kinds: Mapping[str, str],
    models: Mapping[str, str],
    storage: Storage,
    ids: pd.Series | None = None,
) -> pd.DataFrame:
    """The same for columns of these `kinds`, with the pinned encoder of each kind."""
    if not (names := [name for name in kinds if vector_column(name) not in table]):
        return table
    kept = storage.cache or MemoryCache()
    with file_cache(kept) if isinstance(kept, Path) else nullcontext(kept) as cache:
        columns = [_Column(table[name], kinds[name], storage.folder, ids) for name in names]
        # Every cell is checked before the slow part starts.
        keys = [column.keys(models[column.kind]) for column in columns]
        vectors = {
            vector_column(name): column.vectors(own, models[column.kind], cache)
            for name, column, own in zip(names, columns, keys, strict=True)
        }
    return table.assign(**vectors)


def check_cells(table: pd.DataFrame, description: "TableDescription", folder: Path) -> None:
    """Refuse a text that is too long, or an image's file that is absent or too large."""
    ids = table.get(description.id or "")
    for name, kind in description.embedded.items():
        _Column(table[name], kind, folder, ids).keys("")


def to_profile(table: pd.DataFrame, description: "TableDescription") -> pd.DataFrame:
    """The features as drift is measured on them: a text's length, and whether an image is there.

    Components would not do, since each fit has its own.
    """
    if not (kinds := description.embedded):
        return table
    measures = {
        f"length of {name}" if kind == "text" else f"has {name}": (
            table[name].str.len().astype(float) if kind == "text" else table[name].notna() * 1.0
        )
        for name, kind in kinds.items()
    }
    dropped = [*kinds, *map(vector_column, kinds)]
    return table.drop(columns=dropped, errors="ignore").assign(**measures)


@dataclass(frozen=True, eq=False)
class _Column:
    cells: pd.Series
    kind: str
    folder: Path | None
    ids: pd.Series | None

    def keys(self, model: str) -> dict[int, bytes]:
        """By position, a digest of the encoder and the content of each cell that is not blank."""
        doing(f"Reading {self.cells.name!r}")
        known = np.flatnonzero(self.cells.notna()).tolist()
        start = f"{model}\0".encode()
        return {
            at: hashlib.sha256(start + self._checked(at, self._content, cell)).digest()
            for at, cell in zip(known, self.cells.iloc[known], strict=True)
        }

    def vectors(self, keys: dict[int, bytes], model: str, cache: Cache) -> pd.Series:
        """Each cell's embedding. Only content that the cache lacks is read again."""
        from tqdm import tqdm

        places = {key: at for at, key in reversed(keys.items())}
        found = {key: cache.get(key) for key in places}
        waiting = sorted(places[key] for key, vector in found.items() if vector is None)
        if self.kind == "text":  # Texts of like length need little padding.
            waiting.sort(key=lambda at: len(self.cells.iloc[at]))
        title = f"Embedding {self.cells.name}"
        with tqdm(desc=title, total=len(waiting), unit=self.kind, delay=1, disable=None) as bar:
            for start in range(0, len(waiting), encoders.BATCH):
                doing(f"{title}, {start:,} of {len(waiting):,}" if bar.disable else "")
                batch = waiting[start : start + encoders.BATCH]
                inputs = [self._checked(at, self._input, self.cells.iloc[at]) for at in batch]
                vectors = encoders.encode(model, self.kind, inputs)
                new = {keys[at]: each.tobytes() for at, each in zip(batch, vectors, strict=True)}
                cache.update(new)
                found |= new
                bar.update(len(batch))
        cells = [found[keys[at]] if at in keys else None for at in range(len(self.cells))]
        return pd.Series(cells, self.cells.index, object)

    def _input(self, cell: Any) -> Any:
        return cell if self.kind == "text" else encoders.decoded(self._content(cell))

    def _content(self, cell: Any) -> bytes:
        if self.kind == "text":
            if len(cell) > MAX_CHARACTERS:
                raise ValueError(f"has {len(cell):,} characters; the limit is {MAX_CHARACTERS:,}")
            return cell.encode()
        if not isinstance(cell, bytes):
            cell = _from_base64(cell) if self.folder is None else _from_file(self.folder, cell)
        if len(cell) > MAX_IMAGE_BYTES:
            raise ValueError(f"is larger than {MAX_IMAGE_BYTES // 10**6} MB. Scale it down")
        return cell

    def _checked(self, at: int, read: Callable[[Any], Any], cell: Any) -> Any:
        try:
            return read(cell)
        except ValueError as fault:
            name = None if self.ids is None else self.ids.iloc[at]
            is_path = self.kind == "image" and self.folder and not isinstance(cell, bytes)
            raise InputError(
                "{column!r}, row {row:,} of the data{id}: the {kind}{path} {fault}.",
                code=f"unreadable_{self.kind}",
                column=self.cells.name,
                row=self.cells.index[at] + 1,
                id="" if pd.isna(name) else f" (id {name})",
                kind=self.kind,
                path=f" {str(cell)[:_SHOWN]!r}" if is_path else "",
                fault=str(fault),
            ) from None


def _from_base64(cell: str) -> bytes:
    try:
        return base64.b64decode("".join(cell.split()), validate=True)
    except ValueError:
        raise ValueError("must be its bytes in base64. No path or address is opened") from None


def _from_file(folder: Path, cell: Any) -> bytes:
    if not isinstance(cell, str | os.PathLike):
        raise ValueError("must be a path, or a file's bytes")
    # A table that was made on Windows has its separator.
    path = folder / Path(os.fspath(cell).strip().replace("\\", "/")).expanduser()
    try:
        if not path.is_file():
            raise ValueError(f"is no file. A relative path starts at {folder.resolve()}")
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_IMAGE_BYTES + 1))
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
