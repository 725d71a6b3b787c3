"""The feature columns that stand in for a sensitive column."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab

from fair_ssl_pipeline.auditing.bands import band_codes, fit_bands
from fair_ssl_pipeline.auditing.guessing import draw
from fair_ssl_pipeline.auditing.inputs import Grouping
from fair_ssl_pipeline.requirement import Requirement

MIN_STRENGTH = 0.1
LEVEL = 0.01
MAX_LISTED = 8


def _association(column: pd.Series, s: np.ndarray) -> tuple[float, float]:
    """Cramér's V, less what chance alone gives a column of many levels, and its p-value."""
    table = crosstab(band_codes(fit_bands(column), column)[0], s).count
    if min(table.shape) < 2:
        return 0.0, 1.0
    test = chi2_contingency(table, correction=False)
    excess = max(test.statistic - test.dof, 0) / (len(s) * (min(table.shape) - 1) - test.dof)
    return float(np.sqrt(excess)), float(test.pvalue)


def proxies(grouping: Grouping, settings: Requirement, X: pd.DataFrame) -> list[dict[str, Any]]:
    """The columns that go with the group, strongest first: 0 is unrelated and 1 is a copy."""
    rows = draw(np.isin(grouping.s, settings.judged_groups(grouping.counts)))
    found: list[dict[str, Any]] = []
    if len(rows) == 0:
        return found
    for name, column in X.iloc[rows].infer_objects().items():
        strength, p_value = _association(column, grouping.s[rows])
        if strength >= MIN_STRENGTH and p_value < LEVEL / X.shape[1]:
            found.append({"feature": str(name), "strength": strength})
    return sorted(found, key=lambda proxy: -proxy["strength"])[:MAX_LISTED]
