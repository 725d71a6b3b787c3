"""Turn a request to a served model into rows, with each cell as the caller wrote it.

MLflow's server lets pandas guess first: in CSV the id 007 becomes 7 and the category None a
blank, and in JSON a key that a row lacks looks like a null. It has no setting for that, so its two
parsers are wrapped. The frame that they return carries the request in `attrs`.
"""

import io
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from mlflow.pyfunc import scoring_server
from mlflow.pyfunc.scoring_server import infer_and_parse_data, parse_csv_input

from fair_ssl_pipeline.data.spellings import column_key
from fair_ssl_pipeline.errors import InputError

_SENT = "fair_ssl_request"
_ALIKE = 0.8  # 'incme' and 'incomes' are this like 'income'; 'income_band' is not
Records = list[dict[Any, Any]]


@dataclass(frozen=True)
class _Sent:
    """The cells of a request as objects or texts, and its records if it came as such."""

    cells: pd.DataFrame
    records: Records | None = None

    def __deepcopy__(self, _: Any) -> Self:
        return self  # pandas copies `attrs` at every step.


def keep_cells_as_sent() -> None:
    """Wrap the parsers of this process's scoring server."""
    scoring_server.parse_csv_input = _parse_csv
    scoring_server.infer_and_parse_data = _parse_json


def _parse_csv(csv_input: Any, schema: Any = None) -> pd.DataFrame:
    is_path = isinstance(csv_input, str | Path)
    text = Path(csv_input).read_text("utf-8") if is_path else csv_input.read()
    frame = parse_csv_input(io.StringIO(text), schema)
    frame.attrs[_SENT] = _Sent(pd.read_csv(io.StringIO(text), dtype="str", na_filter=False))
    return frame


def _parse_json(data: dict[str, Any], schema: Any = None) -> Any:
    if schema is not None or len(data) != 1:
        return infer_and_parse_data(data, schema)
    ((form, body),) = data.items()
    if form == "dataframe_split":
        frame = infer_and_parse_data(data)
        frame.attrs[_SENT] = _Sent(pd.DataFrame(body["data"], columns=frame.columns, dtype=object))
    elif _is_records(body):
        cells = pd.DataFrame(body, dtype=object)
        frame = cells.copy(deep=False)
        frame.attrs[_SENT] = _Sent(cells, body)
    else:
        return infer_and_parse_data(data)
    return frame


def _is_records(given: Any) -> bool:
    return isinstance(given, list) and bool(given) and all(isinstance(row, dict) for row in given)


def as_rows(given: Any, kinds: Mapping[str, str]) -> pd.DataFrame:
    """The rows of a request. `kinds` has the kind of each column that the model reads."""
    rows = _as_sent(given, kinds)
    images = {column_key(name) for name, kind in kinds.items() if kind == "image"}
    if not images:
        return rows
    rows = rows.copy(deep=False)
    for name in [each for each in rows.columns if column_key(each) in images]:
        rows[name] = rows[name].map(lambda c: b64encode(c).decode() if isinstance(c, bytes) else c)
    return rows


def _as_sent(given: Any, kinds: Mapping[str, str]) -> pd.DataFrame:
    if not isinstance(given, pd.DataFrame):
        return _from_arrays(given, kinds)
    sent = given.attrs.get(_SENT)
    if sent is None:
        return given
    if sent.records:
        _refuse_misspelt_keys(sent.records, kinds)
        return _with_cases_joined(sent.cells)
    # A plain number has a decimal point here as in JSON, whatever the training file had.
    numbers = {column_key(name) for name, kind in kinds.items() if kind == "number"}
    rows = sent.cells.copy()
    for position, name in enumerate(given.columns):
        if column_key(name) in numbers:
            rows.isetitem(position, given.iloc[:, position].array)
    return rows


def _from_arrays(given: Any, kinds: Mapping[str, str]) -> pd.DataFrame:
    try:
        # Under `inputs` MLflow wraps each cell in an array, which hides a null.
        rows = pd.DataFrame(given).map(lambda cell: np.asarray(cell).item())
    except (TypeError, ValueError):
        raise InputError(
            'Send rows as {"dataframe_records": [{COLUMN: VALUE, ...}]}.', code="request_not_rows"
        ) from None
    if _is_records(given):
        _refuse_misspelt_keys(given, kinds)
    return rows


def _with_cases_joined(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows from different callers may write one name in different cases."""
    keys = [column_key(name) for name in rows.columns.tolist()]
    for key in {key for key in keys if keys.count(key) > 1}:
        rows = rows.copy(deep=False)
        first, *others = (name for name, its in zip(rows.columns, keys, strict=True) if its == key)
        joined = rows[[first, *others]].bfill(axis=1)[first]
        for name in (first, *others):
            rows[name] = rows[name].where(rows[name].notna(), joined)
    return rows


def _refuse_misspelt_keys(records: Records, kinds: Mapping[str, str]) -> None:
    """A feature that a row lacks is blank, unless a key of that row looks meant for it."""
    known = {column_key(name): name for name in kinds}
    first_rows = {tuple(row): at for at, row in reversed(list(enumerate(records, 1)))}
    for names, at in sorted(first_rows.items(), key=lambda item: item[1]):
        keys = {column_key(name): name for name in names}
        lacking = [key for key, name in known.items() if key not in keys and kinds[name] != "id"]
        for key in (key for key in keys if key not in known):
            if meant := get_close_matches(key, lacking, n=1, cutoff=_ALIKE):
                raise InputError(
                    "Row {row:,} has the key {key!r}, and no column {column!r}. Correct the key, "
                    "or add {column!r} with null for a blank.",
                    code="misspelt_key",
                    row=at,
                    key=keys[key],
                    column=known[meant[0]],
                )
