"""Load a file of SPSS, Stata or SAS, with the labels of its values."""

from pathlib import Path
from typing import Any

import pandas as pd

from fair_ssl_pipeline.data.reader.formats.request import Request, refusing
from fair_ssl_pipeline.data.reader.layout import RawTable, from_frame
from fair_ssl_pipeline.data.reader.limits import most_rows, require_shape
from fair_ssl_pipeline.errors import InputError

# Each suffix's program, and its function in pyreadstat.
READERS = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
CATALOG = ".sas7bcat"
_RECORD_BYTES = 80
_DAY_ZERO = pd.Timestamp("1960-01-01")


def load(path: Path, request: Request) -> RawTable:
    """Load the codes and their labels. What the file marks as missing is blank."""
    import pyreadstat

    program, function = READERS[path.suffix.lower()]
    read = getattr(pyreadstat, function)
    # A transport file does not state its length, so this is the only sign that rows are missing.
    if function == "read_xport" and path.stat().st_size % _RECORD_BYTES:
        raise InputError(f"{path.name!r} ends in the middle of a record. Copy or export it again.")
    # These files state their encoding, so the setting only corrects one that does not.
    states_it = request.encoding == "utf-8" or function == "read_por"
    encoding: dict[str, Any] = {} if states_it else {"encoding": request.encoding}
    with refusing(path, f"{program} data"):
        _, header = read(path, metadataonly=True, **encoding)
        require_shape(header.number_rows or 0, header.number_columns)
        frame, about = read(
            path,
            # Some files do not state their length.
            row_limit=0 if header.number_rows else most_rows(header.number_columns) + 1,
            dates_as_pandas_datetime=True,
            **encoding,
            **(_stata_dates(header) if program == "Stata" else {}),
        )
        labels = about.variable_value_labels
        if program == "SAS" and (catalog := _catalog(path)):
            formats = pyreadstat.read_sas7bcat(catalog, **encoding)[1].value_labels
            labels = {n: formats[f] for n, f in about.variable_to_label.items() if f in formats}
    # As a double, Stata's float 0.35 would be 0.3499999940395355.
    singles = [name for name, kind in about.readstat_variable_types.items() if kind == "float"]
    raw = from_frame(frame.astype({n: "float32" for n in singles if frame[n].dtype.kind == "f"}))
    raw.day_zero = _DAY_ZERO
    for name, by_code in labels.items():
        raw.label(name, by_code)
    return raw


def _stata_dates(header: Any) -> dict[str, list[str]]:
    """pyreadstat knows a few of Stata's ways to show a date. The first letters tell them all."""
    shown = set(filter(None, header.original_variable_types.values()))
    return {
        "extra_date_formats": [form for form in shown if form.startswith(("%td", "%-td"))],
        "extra_datetime_formats": [form for form in shown if form.startswith(("%tc", "%-tc"))],
    }


def _catalog(path: Path) -> Path | None:
    """SAS keeps labels in a file of their own: the table's namesake, or its library's `formats`."""
    options = (path.with_suffix(CATALOG), path.with_name(f"formats{CATALOG}"))
    return next(filter(Path.is_file, options), None)
