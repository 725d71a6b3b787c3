"""The frames in whatever a catalog entry loads: one frame, its chunks, or its partitions."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.sample import to_pandas


def frames_of(loaded: Any, entry: str) -> Iterator[pd.DataFrame]:
    """Each part in turn. A partition is loaded only then, and all must have the same columns."""
    whole = to_pandas(loaded)
    if isinstance(whole, Mapping):
        parts: Iterable[Any] = (whole[name] for name in sorted(whole))
    else:
        parts = whole if isinstance(whole, Iterator | list) else [whole]
    columns = None
    for part in parts:
        frame = to_pandas(part() if callable(part) else part)
        if not isinstance(frame, pd.DataFrame):
            raise InputError(
                "The catalog entry {entry} must load a table, or parts of one, and not a {kind}.",
                code="entry_is_no_table",
                entry=entry,
                kind=type(frame).__name__,
            )
        columns = set(frame) if columns is None else columns
        if differing := sorted(map(str, columns ^ set(frame))):
            raise InputError(
                "Only some parts of the catalog entry {entry} have {columns}.",
                code="parts_differ",
                entry=entry,
                columns=differing,
            )
        yield frame
    if columns is None:
        raise InputError("The catalog entry {entry} has no parts.", code="no_parts", entry=entry)


def as_one_frame(loaded: Any, entry: str) -> pd.DataFrame:
    """All parts together."""
    first, *others = frames_of(loaded, entry)
    return pd.concat([first, *others], ignore_index=True) if others else first
