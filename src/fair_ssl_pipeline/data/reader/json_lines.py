"""Load JSON records: one object a line, or one array of them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from fair_ssl_pipeline.data.reader.delimited import decoded
from fair_ssl_pipeline.data.reader.raw_table import LoadRequest, RawTable, from_frame, require_shape
from fair_ssl_pipeline.errors import InputError


def load_records(path: Path, request: LoadRequest) -> RawTable:
    """Load each cell as it was written. A nested object's keys become columns such as `a.b`.

    pandas' reader would round a long id beside a null, and Arrow's refuse "<20" beside numbers.
    """
    text = decoded(path, request.encoding)
    is_array = text.lstrip().startswith("[")
    records: list[Any] = []
    for number, line in enumerate([text] if is_array else text.split("\n"), 1):
        try:
            found = json.loads(line) if is_array else [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError) as fault:
            raise _not_records(path, number + getattr(fault, "lineno", 1) - 1) from None
        if not all(isinstance(record, dict) for record in found):
            raise _not_records(path, number)
        records += found
    # That is how pandas and R write a table by columns.
    if len(records) == 1 and all(isinstance(cell, dict | list) for cell in records[0].values()):
        raise _not_records(path, 1)
    if text.count("{") > len(records):
        records = [dict(_flattened(record)) for record in records]
    require_shape(len(records), len(set().union(*records)))
    return from_frame(pd.DataFrame(records, dtype=object))


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, cell in record.items():
        if isinstance(cell, dict):
            yield from _flattened(cell, f"{prefix}{key}.")
        else:
            yield prefix + key, cell


def _not_records(path: Path, line: int) -> InputError:
    return InputError(
        "{file!r} cannot be read as JSON records, from line {line:,}. Write one object for each "
        "row, each on its own line or all in one array.",
        code="unreadable_file",
        file=path.name,
        line=line,
    )
