"""Find values so far out that scaling by them would flatten the rest of their column."""

import numpy as np

# A heavy tail thins out step by step. A slip, or a code such as 9999999, comes after a jump.
_JUMP = 10
_MAX_SHARE = 0.25


def reach(values: np.ndarray, median: float) -> float:
    """Return how far from the median a value may count as; infinity when none is extreme.

    Among the values that differ from the median, the farthest 1% or fewer are extreme when they
    lie 10 times as far out as all others. A larger share needs a larger jump: 50 times for 5%.
    They then count as twice the others' farthest, and so stay apart from them. That is rounded up
    to one digit, or it would give the farthest value away.
    """
    distances = np.abs(values - median)
    distances = distances[distances > 0]
    # Sorting takes time, and few columns reach 10 times as far as most of their values.
    if np.count_nonzero(distances < distances.max(initial=0) / _JUMP) < len(distances) / 2:
        return np.inf
    distances.sort()
    share = 1 - np.arange(1, len(distances)) / len(distances)
    needed = _JUMP * np.maximum(1, 100 * share)
    jumps = np.flatnonzero((share <= _MAX_SHARE) & (distances[1:] / needed > distances[:-1]))
    if not len(jumps):
        return np.inf
    step = 10 ** np.floor(np.log10(twice := 2 * distances[jumps[0]]))
    return float((twice // step + 1) * step)
