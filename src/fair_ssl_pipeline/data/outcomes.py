"""A table's outcomes and decisions as codes: positions in its description's `labels`.

For a yes-or-no outcome, 1 is the favourable one.
"""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline import metrics
from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.sample import UNKNOWN


def outcome_codes(rows: Rows) -> np.ndarray:
    """Each row's outcome, and `UNKNOWN` for a blank."""
    return decision_codes(rows, rows.y)


def decision_codes(rows: Rows, decisions: Any) -> np.ndarray:
    """Decisions in the table's own labels, as codes."""
    positions, distinct = pd.factorize(
        decisions if hasattr(decisions, "dtype") else np.array(decisions)
    )
    codes = pd.Index(rows.description.labels).get_indexer(pd.Index(distinct))
    return np.append(codes, UNKNOWN)[positions]


def count_all(rows: Rows, decisions: np.ndarray) -> np.ndarray:
    """Weighted `metrics.count` of these decisions, whatever the rows' groups."""
    nobody, size = np.full(len(rows), UNKNOWN), len(rows.description.labels)
    codes = outcome_codes(rows), decision_codes(rows, decisions)
    return metrics.count(nobody, *codes, 0, size, rows.weight)
