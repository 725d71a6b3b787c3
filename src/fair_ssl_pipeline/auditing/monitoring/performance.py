"""Have the decisions become worse? Two rates of error, each held against what it once was.

The reference is a sample too, and every night reuses it. So its upper confidence limit stands in
for it, and the margin is added to that.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fair_ssl_pipeline.auditing.monitoring.tally import WEIGHT
from fair_ssl_pipeline.core.intervals import Rate
from fair_ssl_pipeline.core.measure import BAD_OUTCOME, GOOD_OUTCOME, SELECTED, Event, Measure
from fair_ssl_pipeline.core.metrics import ratio

MARGIN = 0.05
ERROR_RATES = (
    Measure("bad_rate", BAD_OUTCOME, (SELECTED,), "share of bad outcomes among the selected"),
    Measure("missed", Event("decided", 0), (GOOD_OUTCOME,), "share of good outcomes turned away"),
)
REFERENCE_ROWS = 300  # of the first batches, where no audit gives a rate
MIN_AUDITED_ROWS = 30
REFERENCE_ERROR = 0.05  # the share of the monitor's error that each rate's reference may use

# By a rate's name, its hits and its rows in an audit of the model that decided a batch.
Expected = Mapping[str, Sequence[float]]


class Reference(NamedTuple):
    """What a rate should be in each batch. It is NaN in those that set it."""

    value: np.ndarray
    upper: np.ndarray


def reference(
    measure: Measure, moments: np.ndarray, expected: Sequence[Expected | None], confidence: float
) -> Reference:
    """From the audits where they have rows enough, or else from the first (batches, 2, 4) sums."""
    weight, squares = moments[..., WEIGHT].cumsum(axis=0), moments[..., 2].sum(axis=1).cumsum()
    effective = np.nan_to_num(ratio(weight.sum(axis=1) ** 2, squares))
    hits, rows = np.zeros((2, len(moments)))
    if (is_enough := effective >= REFERENCE_ROWS).any():
        last = is_enough.argmax()
        rows[last + 1 :] = effective[last]
        hits[last + 1 :] = effective[last] * weight[last, 1] / weight[last].sum()
    for at, audited in enumerate(expected):
        if audited and audited[measure.name][1] >= MIN_AUDITED_ROWS:
            hits[at], rows[at] = audited[measure.name]
    rate = Rate(hits, rows)
    upper = rate.limits(REFERENCE_ERROR * (1 - confidence))[1]
    return Reference(rate.value, np.where(rows > 0, upper, np.nan))
