"""What the workspace's last run knows of the champion: the rows that it saw, and its errors."""

from pathlib import Path

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.monitoring.performance import ERROR_RATES
from fair_ssl_pipeline.core.intervals import Rate
from fair_ssl_pipeline.data.dataset import Dataset, count_all
from fair_ssl_pipeline.data.ids import answer_keys
from fair_ssl_pipeline.lifecycle.evaluation import CandidateModel
from fair_ssl_pipeline.serving.model import SavedModel

_TABLE, _TEST = "data/02_intermediate/table.parquet", "data/03_primary/test.parquet"
_BY_CHANCE = 0.005
_MOSTLY_UNIQUE = 0.9  # of a table's rows, for their cells alone to name them


def past_table(root: Path) -> Dataset | None:
    """The table that the workspace last trained on, if it is kept in the usual place."""
    return Dataset.load(root / _TABLE) if (root / _TABLE).exists() else None


def in_table(rows: pd.DataFrame, past: Dataset) -> np.ndarray:
    """A mask of the rows that the past table had: by their id and cells, or by cells alone."""
    features, name = (
        [each for each in past.description.features if each in rows],
        past.description.id,
    )
    now, then = (
        np.array([pd.util.hash_pandas_object(table[each], index=False) for each in features])
        for table in (rows, past.table)
    )
    if name in rows and (ids := pd.Index(answer_keys(past.table[name]))).is_unique:
        at = ids.get_indexer(pd.Index(answer_keys(rows[name])))
        # An id may have been reused, so the cells must agree better than a stranger's would.
        shares = [pd.Series(each).value_counts(normalize=True) for each in then]
        surprise = -np.log([each @ each for each in shares])
        agrees = now == then[:, at]
        return (at >= 0) & (agrees.all(axis=0) | (surprise @ agrees >= -np.log(_BY_CHANCE)))
    now, then = (pd.util.hash_pandas_object(pd.DataFrame(e.T), index=False) for e in (now, then))
    return now.isin(then).to_numpy() & (then.nunique() >= _MOSTLY_UNIQUE * len(then))


def audited_errors(model: SavedModel, past: Dataset, root: Path) -> dict[str, list[float]] | None:
    """Each error rate's hits and effective rows, on outcomes that the model did not train on."""
    if model.folds:
        rows = Dataset(past.table, past.description, split_rule=model.split_rule)
    elif (root / _TEST).exists():
        rows = Dataset.load(root / _TEST)
    else:
        return None
    if rows.split_rule != model.split_rule:
        return None
    rows = rows.as_evidence()
    rows = rows.take(rows.labeled)
    if not len(rows) or past.description.labels != model.decider.description.labels:
        return None
    if not (candidate := CandidateModel(model.decider, model.folds)).can_read(past.description):
        return None
    counts = count_all(rows, candidate.decide(rows))
    counts = counts * rows.effective_rows() / counts.sum()
    rates = {each.name: Rate.from_counts(counts, each) for each in ERROR_RATES}
    return {name: [float(each.hits[0]), float(each.rows[0])] for name, each in rates.items()}
