"""The feature columns that stand in for a sensitive column."""

import numpy as np
import pandas as pd
import scipy  # It loads `stats`, which takes long, only when that is used.

from fair_ssl_pipeline.auditing.bands import band_codes, fit_bands
from fair_ssl_pipeline.auditing.coded import Grouping
from fair_ssl_pipeline.auditing.guessing import draw
from fair_ssl_pipeline.auditing.records import StandIn
from fair_ssl_pipeline.requirement import Requirement

MIN_STRENGTH = 0.1
LEVEL = 0.01
MAX_LISTED = 8


def _association(column: pd.Series, s: np.ndarray) -> tuple[float, float]:
    """Cramér's V, less what chance alone gives a column of many levels, and its p-value."""
    table = scipy.stats.contingency.crosstab(band_codes(fit_bands(column), column)[0], s).count
    if min(table.shape) < 2:
        return 0.0, 1.0
    test = scipy.stats.chi2_contingency(table, correction=False)
    excess = max(test.statistic - test.dof, 0) / (len(s) * (min(table.shape) - 1) - test.dof)
    return float(np.sqrt(excess)), float(test.pvalue)


def stand_ins(grouping: Grouping, requirement: Requirement, X: pd.DataFrame) -> list[StandIn]:
    """The columns that go with the group, strongest first: 0 is unrelated and 1 is a copy."""
    s = grouping.s
    if grouping.is_proxy:
        s = np.where(grouping.blank, s, grouping.membership.argmax(axis=0))
    rows = draw(np.isin(s, requirement.judged_groups(grouping.counts)))
    found: list[StandIn] = []
    if len(rows) == 0:
        return found
    for name, column in X.iloc[rows].infer_objects().items():
        strength, p_value = _association(column, s[rows])
        if strength >= MIN_STRENGTH and p_value < LEVEL / X.shape[1]:
            found.append({"feature": str(name), "strength": strength})
    return sorted(found, key=lambda proxy: -proxy["strength"])[:MAX_LISTED]
