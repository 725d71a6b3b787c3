"""The tests of two selection rates that hiring reviews use. No verdict rests on them."""

import math

import numpy as np

from fair_ssl_pipeline.core.metrics import ratio

_REACH = 40  # standard deviations, beyond which a probability is under the smallest float
_NORMAL_FROM = 5000  # a standard deviation at which the exact test has nothing to add


def mantel_haenszel_z(hits: np.ndarray, rows: np.ndarray) -> float:
    """Cochran, Mantel and Haenszel's z for the first of two groups, from (2, strata) counts."""
    hits, rows = hits.astype(float), rows.astype(float)
    size, selected = rows.sum(axis=0), hits.sum(axis=0)
    excess = np.nansum(hits[0] - ratio(rows[0] * selected, size))
    spread = ratio(rows[0] * rows[1] * selected * (size - selected), size**2 * (size - 1))
    return float(ratio(excess, np.sqrt(np.nansum(spread))))


def normal_p(z: float) -> float:
    """The two-sided p-value of a z."""
    return math.erfc(abs(z) / math.sqrt(2))


def fisher_p(hits: np.ndarray, rows: np.ndarray) -> float:
    """Fisher's two-sided exact test of two groups. SciPy's takes longer to import than an audit.

    >>> round(fisher_p(np.array([1, 8]), np.array([10, 10])), 5)
    0.00548
    """
    own, size, selected = int(rows[0]), int(rows.sum()), int(hits.sum())
    mean = own * selected / size
    deviation = math.sqrt(mean * (1 - own / size) * (size - selected) / (size - 1))
    if deviation > _NORMAL_FROM:
        return normal_p((hits[0] - mean) / deviation)
    reach = _REACH * deviation + 200
    first = int(max(0, own + selected - size, mean - reach))
    last = int(min(own, selected, mean + reach))
    if not first <= hits[0] <= last:
        return 0.0
    k = np.arange(first, last, dtype=float)
    steps = (selected - k) * (own - k) / ((k + 1) * (size - selected - own + k + 1))
    logs = np.append(0, np.log(steps).cumsum())
    chances = np.exp(logs - logs.max())
    return float(chances[logs <= logs[int(hits[0]) - first] + 1e-7].sum() / chances.sum())
