"""Embeddings by a digest of the encoder and the content, so that nothing is embedded twice."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Protocol

IN_WORKSPACE = Path("data/04_feature/embeddings.sqlite")
_MAX_IN_MEMORY = 200_000  # about 300 MB
_WAIT_SECONDS = 60


class Cache(Protocol):
    """The part of a dict that embedding needs."""

    def get(self, key: bytes, /) -> bytes | None: ...

    def update(self, vectors: Mapping[bytes, bytes], /) -> None: ...


class MemoryCache:
    """The latest embeddings of this process."""

    def __init__(self) -> None:
        self._vectors: dict[bytes, bytes] = {}

    def get(self, key: bytes, /) -> bytes | None:
        return self._vectors.get(key)

    def update(self, vectors: Mapping[bytes, bytes], /) -> None:
        self._vectors.update(vectors)
        for key in list(islice(self._vectors, max(len(self._vectors) - _MAX_IN_MEMORY, 0))):
            self._vectors.pop(key, None)


class _FileCache:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def get(self, key: bytes, /) -> bytes | None:
        query = "SELECT vector FROM embeddings_v1 WHERE key = ?"
        found = self._connection.execute(query, (key,)).fetchall()
        return found[0][0] if found else None

    def update(self, vectors: Mapping[bytes, bytes], /) -> None:
        with self._connection:  # Each batch is kept, so a run that stops loses no work.
            self._connection.executemany(
                "INSERT OR IGNORE INTO embeddings_v1 VALUES (?, ?)", vectors.items()
            )


@contextmanager
def file_cache(path: Path) -> Iterator[Cache]:
    """An SQLite file that only its owner can read: an embedding tells much of its content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS)) as connection:
        connection.execute(
            "CREATE TABLE IF NOT EXISTS embeddings_v1 (key BLOB PRIMARY KEY, vector BLOB NOT NULL)"
        )
        yield _FileCache(connection)
