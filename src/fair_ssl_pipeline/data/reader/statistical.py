"""Load the files of SPSS, Stata, SAS and Weka, whose codes come with labels."""

import re
from collections.abc import Callable
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.reader.arrays import like
from fair_ssl_pipeline.data.reader.delimited import decoded
from fair_ssl_pipeline.data.reader.raw_table import (
    LoadRequest,
    RawTable,
    from_frame,
    most_rows,
    refusing,
    require_shape,
)
from fair_ssl_pipeline.data.spellings import column_key, name_words
from fair_ssl_pipeline.errors import InputError

# Each suffix's function in pyreadstat.
_READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
SAS_CATALOG = ".sas7bcat"
_RECORD_BYTES = 80
_DAY_ZERO = pd.Timestamp("1960-01-01")
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.I)


def _counted(counts: pd.Series, unit: str, start: str = "1960-01-01", size: int = 1) -> pd.Series:
    """The dates that lie so many steps after `start`. A step is `size` of NumPy's `unit`."""
    steps = np.floor(counts.to_numpy(float, na_value=np.nan)) * size
    first = np.datetime64(start).astype(f"M8[{unit}]")
    return like(counts, (first + steps.astype(f"m8[{unit}]")).astype("M8[us]"))


def _stata_weeks(counts: pd.Series) -> pd.Series:
    """Each of Stata's years has 52 weeks, from 1 January."""
    return _counted(counts // 52, "Y") + pd.to_timedelta(counts % 52 * 7, "D")


# The display formats of the dates that pyreadstat leaves as numbers. They stay so in `cells`, for
# a description that calls the column a number.
_DATE_UNITS: dict[str, list[tuple[str, Callable[[pd.Series], pd.Series]]]] = {
    "Stata": [
        (r"%-?tm.*", partial(_counted, unit="M")),
        (r"%-?tq.*", partial(_counted, unit="M", size=3)),
        (r"%-?th.*", partial(_counted, unit="M", size=6)),
        (r"%-?tw.*", _stata_weeks),
        (r"%-?tC.*", partial(_counted, unit="ms")),
        (r"%-?d.*", partial(_counted, unit="D")),
    ],
    "SPSS": [
        (
            r"(?:MOYR|QYR|WKYR|[AEJS]?DATE|DATETIME|YMDHMS)[\d.]*",
            partial(_counted, unit="s", start="1582-10-14"),
        )
    ],
    "SAS": [
        (
            r"(?:(?:DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|DATE|MONYY|YYMON|QTRR?|YEAR"
            r"|JULIAN|W(?:EEK|ORD)DAT[EX]|NLDATE[A-Z]*|(?:[BE]|IS)8601DA)[\d.]*",
            partial(_counted, unit="D"),
        ),
        (
            r"(?:DATETIME|DATEAMPM|MDYAMPM|DT(?:DATE|MONYY|YYQC|YEAR)|NLDATM[A-Z]*"
            r"|(?:[BE]|IS)8601D[NTZ])[\d.]*",
            partial(_counted, unit="s"),
        ),
    ],
}


def _load_labelled(path: Path, request: LoadRequest, program: str) -> RawTable:
    """Load the codes and their labels. What the file marks as missing is blank."""
    import pyreadstat

    function = _READERS[path.suffix.lower()]
    read = getattr(pyreadstat, function)
    # A transport file does not state its length, so this is the only sign that rows are missing.
    if function == "read_xport" and path.stat().st_size % _RECORD_BYTES:
        raise InputError(
            "{file!r} ends in the middle of a record. Copy or export it again.",
            code="truncated_file",
            file=path.name,
        )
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
    for name, shown in about.original_variable_types.items():
        units = (unit for form, unit in _DATE_UNITS[program] if re.fullmatch(form, shown or ""))
        if frame[name].dtype.kind in "iuf" and (unit := next(units, None)):
            raw.date_units[column_key(name)] = unit
    for name, by_code in labels.items():
        raw.label(name, by_code)
    return raw


load_spss = partial(_load_labelled, program="SPSS")
load_stata = partial(_load_labelled, program="Stata")
load_sas = partial(_load_labelled, program="SAS")


def _stata_dates(header: Any) -> dict[str, list[str]]:
    """pyreadstat knows a few of Stata's ways to show a date. The first letters tell them all."""
    shown = set(filter(None, header.original_variable_types.values()))
    return {
        "extra_date_formats": [form for form in shown if form.startswith(("%td", "%-td"))],
        "extra_datetime_formats": [form for form in shown if form.startswith(("%tc", "%-tc"))],
    }


def _catalog(path: Path) -> Path | None:
    """SAS keeps labels in a file of their own: the table's namesake, or its library's `formats`."""
    options = (path.with_suffix(SAS_CATALOG), path.with_name(f"formats{SAS_CATALOG}"))
    return next(filter(Path.is_file, options), None)


def load_arff(path: Path, request: LoadRequest) -> RawTable:
    """Load the rows. A nominal attribute is a category, even if its values are digits."""
    import arff

    lines = decoded(path, request.encoding).split("\n")
    attributes = [found.groups() for line in lines if (found := _ATTRIBUTE.match(line))]
    require_shape(0, len(attributes))
    names = [name.strip("'\"") for name, _ in attributes]
    numbers = count(1)
    with refusing(path, "ARFF"):
        try:
            content = arff.load(map(_declared, lines, numbers), return_type=arff.DENSE_GEN)
            rows = list(islice(content["data"], most_rows(len(names)) + 1))
        except arff.ArffException as fault:
            # Its own text has no line for a row, and fails on a value with a percent sign.
            raise InputError(
                "{file!r} cannot be read as ARFF: line {line:,} has a {fault}. Correct that line.",
                code="unreadable_file",
                file=path.name,
                line=next(numbers) - 1,
                fault=" ".join(name_words(type(fault).__name__)),
            ) from None
        raw = from_frame(pd.DataFrame(rows, columns=names))
    for name, (_, values) in zip(names, content["attributes"], strict=True):
        if isinstance(values, list):
            raw.label(name, {value: value for value in values if value})
    return raw


def _declared(line: str, number: int) -> str:
    """Put a line of the header in the terms that liac-arff reads.

    It has no dates, cuts an integer's decimals off, and stumbles over tabs and quoted names.
    """
    if not (found := _ATTRIBUTE.match(line)):
        return "@relation table" if line.lstrip()[:9].lower() == "@relation" else line.lstrip()
    kind = found[2].strip()
    if not kind.startswith("{"):
        word = kind.split(maxsplit=1)[0].lower() if kind else ""
        kind = {"date": "string", "integer": "numeric"}.get(word, word)
    elif "}" in kind:
        kind = kind[: kind.rindex("}") + 1]
    return f"@attribute line{number} {kind}"
