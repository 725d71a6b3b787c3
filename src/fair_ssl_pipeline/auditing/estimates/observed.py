"""The rates on the rows where all that they need is known."""

import numpy as np

from fair_ssl_pipeline.auditing.coded import Grouping
from fair_ssl_pipeline.auditing.estimates.weighting import weighted_rate
from fair_ssl_pipeline.intervals import Rate

# The outcome among which each error rate is taken.
OUTCOMES = {"true_positive_rate": 1, "false_positive_rate": 0}


def observed_rate(grouping: Grouping, name: str, min_group_size: int) -> Rate:
    """One of `RATES` in every group and then among the blanks; by probability with no group."""
    counted, decisions = Rate.from_counts(grouping.counts, name), grouping.decisions
    is_count = decisions.weight is None and decisions.clusters is None and not grouping.is_proxy
    if is_count or not counted.rows.any():
        return counted.withheld(min_group_size)
    rows = np.flatnonzero(decisions.y == OUTCOMES[name]) if name in OUTCOMES else slice(None)
    rate = weighted_rate(grouping.membership[:, rows], decisions.take(rows))
    return rate.withheld(min_group_size, counted.rows)
