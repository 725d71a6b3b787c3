"""Search stored bytes for marks: values that a test has planted in a few people's rows."""

import gzip
import io
import re
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

_NUMBER = re.compile(rb"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(rb"(?<=\d),(?=\d{3}(?!\d))")


def find_marks(marks, *sources):
    """Return the sorted (place, mark) pairs that bytes, files or folders hold.

    Text is found in any letter case, a number as text, float64 or float32, and a Timestamp as
    its ISO date or its days since 1970. Give a number seven or more digits, and a Timestamp a
    time of day, or they will be found by chance.
    """
    found = set()
    for source in sources:
        for name, content in _files(source):
            for place, data in _opened(name, content):
                found |= {(place, mark) for mark in _held(marks, data)}
    return sorted(found, key=str)


def _files(source):
    if isinstance(source, bytes):
        return [("bytes", source)]
    source = Path(source)
    paths = filter(Path.is_file, source.rglob("*")) if source.is_dir() else [source]
    return ((str(path), path.read_bytes()) for path in paths)


def _opened(place, data):
    """Yield (place, plain bytes) for each part of a container, at any depth."""
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for name in archive.namelist():
                yield from _opened(f"{place}!{name}", archive.read(name))
    elif data.startswith(b"\x1f\x8b\x08"):
        yield from _opened(place, gzip.decompress(data))
    elif data.startswith(b"PAR1"):
        table = pq.read_table(io.BytesIO(data))
        yield place, repr((table.schema.metadata, table.to_pandas().to_csv())).encode()
    elif data.startswith(b"SQLite format 3"):
        yield place, data  # Deleted rows stay in free pages.
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(data[:18] + b"\1\1" + data[20:])  # WAL mode needs a file.
            yield place, "\n".join(database.iterdump()).encode()
    elif data.startswith(b"\x93NUMPY") and b"PK\x03\x04" in data[:260]:
        yield from _opened(place, data[data.index(b"PK\x03\x04") :])
    else:
        yield place, data


def _held(marks, data):
    lower = data.lower()
    written = {*_NUMBER.findall(data), *_NUMBER.findall(_THOUSANDS.sub(b"", data))}
    numbers = np.array([float(number) for number in written])

    def has_text(text):
        return any(text.lower().encode(code) in lower for code in ("utf-8", "utf-32-le"))

    def has_number(value):
        # The leading six bytes, so that a threshold one step from the value counts as the value.
        leading = np.array(value, ">f8").tobytes()[:6]
        forms = (leading, leading[::-1], np.float32(value).tobytes())
        is_written = np.isclose(numbers, abs(value), rtol=1e-7, atol=0).any()
        return is_written or any(form in data for form in forms)

    def has(mark):
        if isinstance(mark, pd.Timestamp):
            return has_text(f"{mark:%Y-%m-%d}") or has_number(mark.timestamp() / 86_400)
        return has_text(mark) if isinstance(mark, str) else has_number(mark)

    return filter(has, marks)
