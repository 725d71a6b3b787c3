"""The sizes past which a table is refused. docs/settings.md states them."""

from fair_ssl_pipeline.errors import InputError

LIMITS = {
    "rows": 5_000_000,
    "columns": 2_000,
    "cells": 200_000_000,
    "megabytes": 2_000,
    "megabytes when unpacked": 1_000,
    "files": 500,
}


def require_within(unit: str, amount: float) -> None:
    """Refuse a table that has more of `unit` than its limit."""
    if amount > LIMITS[unit]:
        fix = "Export a sample of the rows, or fewer columns."
        if unit == "files":
            fix = "Name the archive's table in `sheet`."
        raise InputError(
            f"The table has more than {LIMITS[unit]:,} {unit}, which is the limit. {fix}"
        )


def require_unpacked(size: int) -> None:
    """Refuse a workbook or an archive that unpacks to too many bytes."""
    require_within("megabytes when unpacked", size / 1e6)
    require_within("megabytes", size / 1e6)


def most_rows(columns: int) -> int:
    """The most rows that a table of this width may have."""
    return min(LIMITS["rows"], LIMITS["cells"] // max(columns, 1))


def require_shape(rows: int, columns: int) -> None:
    """Refuse a table that is too long, too wide, or too large as a whole."""
    require_within("rows", rows)
    require_within("columns", columns)
    require_within("cells", rows * columns)
