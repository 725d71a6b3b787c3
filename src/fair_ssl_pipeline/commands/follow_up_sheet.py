"""follow_up.csv: the blank rows of an audited file that were drawn, and what was found out."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import DecisionDescription
from fair_ssl_pipeline.data.ids import answer_keys
from fair_ssl_pipeline.data.reader import formats
from fair_ssl_pipeline.data.reader.labels import as_text, read_ids
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.errors import DataWarning, InputError, listing

SHEET = "follow_up.csv"
_ORDER = "draw_order"  # marks a sheet of ours, whose rows are the first by their ids' hashes


class Answered(NamedTuple):
    """A file with a sheet's answers in its blank cells."""

    raw: RawTable
    drawn: pd.Series  # a mask, by row number
    warnings: list[DataWarning]


def asked_columns(rows: Dataset[DecisionDescription], constraint: str | None) -> list[str]:
    """The columns whose blanks keep a verdict conditional."""
    given = rows.description
    needs_outcome = constraint not in (None, "demographic_parity") and given.outcome
    return [*given.sensitive, *([str(given.outcome)] if needs_outcome else [])]


def _keys(rows: Dataset[DecisionDescription]) -> pd.Series:
    return answer_keys(rows.table[rows.description.id])


def _lots(keys: pd.Series) -> pd.Series:
    """A permanent random number for each id, so that a larger draw holds a smaller one."""
    return pd.util.hash_pandas_object("follow-up " + keys, index=False)


def draw(
    rows: Dataset[DecisionDescription], columns: list[str], size: int, earlier: pd.Series | None
) -> pd.DataFrame:
    """A sheet of the `earlier` rows, with their answers, and so many more people."""
    name, keys = str(rows.description.id), _keys(rows)
    earlier = pd.Series(False, keys.index) if earlier is None else earlier
    is_blank = rows.table[columns].isna().any(axis=1)
    if (is_blank & keys.isna()).any():
        raise InputError(
            "{rows:,} blank row(s) have no {column!r}, so they could not be followed up.",
            code="blank_ids",
            rows=(is_blank & keys.isna()).sum(),
            column=name,
        )
    lots = _lots(keys[is_blank & ~earlier]).sort_values()
    if lots.empty:
        raise InputError("No blank row is left to draw.", code="nothing_to_ask")
    is_drawn = earlier.copy()
    is_drawn[lots.index[lots <= lots.unique()[:size][-1]]] = True
    order = _lots(keys[is_drawn]).drop_duplicates().sort_values().index
    sheet = rows.table.loc[order, [name, *columns]].astype(object)
    if (outcome := rows.description.outcome) in columns and outcome in rows.description.words:
        words = rows.description.words[str(outcome)]
        sides = zip(rows.description.labels, ("negative", "positive"), strict=True)
        sheet[outcome] = sheet[outcome].map({k: next(iter(words[side]), None) for k, side in sides})
    return sheet.assign(**{_ORDER: np.arange(1, len(sheet) + 1)})


def answered(
    path: Path, raw: RawTable, rows: Dataset[DecisionDescription], columns: list[str]
) -> Answered:
    """Lay a sheet over the file's blanks. A line that was deleted counts as unanswered."""
    name, keys = str(rows.description.id), _keys(rows)
    sheet = formats.load_file(path, [name], "utf-8", None, to_score=True)
    sheet.require([name, *columns])
    listed = answer_keys(ids := read_ids(sheet.column(name)).dropna())
    if len(foreign := ids[~listed.isin(keys)]):
        raise InputError(
            "{file} has ids that the audited file lacks: {ids}.",
            code="unknown_id",
            file=path.name,
            ids=listing(foreign, 3),
        )
    is_blank, is_drawn = rows.table[columns].isna(), keys.isin(listed)
    warnings = []
    if _ORDER in sheet and len(listed):
        is_drawn |= is_blank.any(axis=1) & (_lots(keys.fillna("")) <= _lots(listed).max())
    else:
        said = "{file} was not drawn by --draw. It is taken to be a random draw of the blank rows."
        warnings.append(DataWarning(said, code="own_draw", file=path.name))
    filled = {}
    for column in columns:
        given = pd.DataFrame({"key": listed, "answer": as_text(sheet.column(column))}).dropna()
        given = given.drop_duplicates()
        if len(twice := given[given.key.duplicated()]):
            raise InputError(
                "{file} gives two answers for one id, in row {row:,}. Keep one.",
                code="two_answers",
                file=path.name,
                row=twice.index[0],
            )
        filled[column] = keys[is_blank[column]].map(given.set_index("key").answer).dropna()
    return Answered(raw.with_cells(filled), is_drawn, warnings)
