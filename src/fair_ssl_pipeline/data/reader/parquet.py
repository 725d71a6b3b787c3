"""Load a Parquet file, or a folder of parts as Spark, Hive and Dask write one."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fair_ssl_pipeline.data.reader.raw_table import (
    LoadRequest,
    RawTable,
    from_frame,
    refusing,
    require_shape,
)
from fair_ssl_pipeline.errors import InputError

SUFFIXES = (".parquet", ".pq")
_BYTES_OF_A_CELL = 8
# A long integer id keeps its last digits beside a blank.
_NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}
# In nanoseconds, which are the default, Spark's 9999-12-31 would wrap round to 1816.
_INT96: dict[str, Any] = {"coerce_int96_timestamp_unit": "us"}
# Beside these logs lie files with rows that have since been deleted or replaced.
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


def load_parquet(path: Path, request: LoadRequest) -> RawTable:
    """Load a file's rows."""
    with refusing(path, "Parquet"), pq.ParquetFile(path, **_INT96) as file:
        require_shape(file.metadata.num_rows, file.metadata.num_columns)
        return from_arrow(file.read())


def load_parts(path: Path, request: LoadRequest, size: int) -> Iterator[RawTable]:
    """Yield parts of about `size` bytes."""
    with refusing(path, "Parquet"), pq.ParquetFile(path, **_INT96) as file:
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        if any(isinstance(index, dict) and index["name"] for index in indexes):
            raise InputError(
                "pandas stored a column as a range, which no part holds.", code="no_parts"
            )
        done = 0
        for batch in file.iter_batches(max(1, size // _BYTES_OF_A_CELL // len(file.schema_arrow))):
            raw = from_arrow(pa.table(batch))
            yield RawTable(raw.cells.set_axis(raw.cells.index + done))
            done += len(batch)


def load_folder(path: Path) -> RawTable:
    """Load every part, in the order of their paths."""
    with refusing(path, "a folder of Parquet parts"):
        parts = open_parts(path)
        require_shape(parts.count_rows(), len(parts.schema))
        return from_arrow(parts.to_table())


def open_parts(path: Path) -> Any:
    """A file or a folder as an Arrow dataset. A subfolder `sex=f` gives a column's value."""
    import pyarrow.dataset as ds

    if kinds := [kind for log, kind in _TABLE_LOGS.items() if (path / log).is_dir()]:
        raise InputError(
            "{file!r} is a {kind} table, whose files also hold its earlier versions. Export the "
            "table as plain Parquet.",
            code="versioned_table",
            file=path.name,
            kind=kinds[0],
        )
    form = ds.ParquetFileFormat(read_options=ds.ParquetReadOptions(**_INT96))
    found = ds.dataset(path, format=form)
    if not found.files:
        raise InputError(
            "The folder {file!r} has no Parquet part. Name the table's file.",
            code="empty_folder",
            file=path.name,
        )
    # Arrow would take the first part's columns for all, and read the partition 007 as 7.
    schemas = [part.physical_schema for part in found.get_fragments()]
    stored = pa.unify_schemas(schemas, promote_options="permissive")
    folders = (name for file in found.files for name in Path(file).parent.parts[len(path.parts) :])
    names = dict.fromkeys(name.partition("=")[0] for name in folders if "=" in name)
    keys = pa.schema([(name, pa.string()) for name in names if name not in stored.names])
    return ds.dataset(
        path,
        pa.unify_schemas([stored, keys]),
        form,
        partitioning=ds.partitioning(keys, flavor="hive"),
    )


def from_arrow(table: pa.Table) -> RawTable:
    """Impala, Hive and older Spark store text as binary. Bytes that are no text stay bytes."""
    for at, field in enumerate(table.schema):
        kind = (
            getattr(field.type, "value_type", None)
            if pa.types.is_dictionary(field.type)
            else field.type
        )
        if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
            with suppress(pa.ArrowInvalid):
                table = table.set_column(
                    at, field.name, table[at].cast(kind).cast(pa.large_string())
                )
    return from_frame(table.to_pandas(types_mapper=_NULLABLE.get))
