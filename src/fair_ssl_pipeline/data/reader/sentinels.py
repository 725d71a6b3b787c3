"""Find the numbers that stand for "no value", such as -999 or 9999."""

import re

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.doubt import Doubt
from fair_ssl_pipeline.core.frequency import tally
from fair_ssl_pipeline.data.rare import is_rare
from fair_ssl_pipeline.data.reader.doubts import is_code, value_readings
from fair_ssl_pipeline.data.reader.inference import FEW_LEVELS
from fair_ssl_pipeline.errors import IN_INIT, Problem, Setting

_SEVERAL = 5  # rows; a value that fewer hold is an outlier, and no code
_FIRST_ROWS = 20_000  # enough to bound the ends of a column, so that only those are sorted


def far_values(
    numbers: pd.Series,
    people: np.ndarray | None = None,
    frequency: np.ndarray | None = None,
    *,
    is_score: bool = False,
) -> list[Doubt]:
    """Doubt a value that many rows share and that lies apart from the rest, as -999 does."""
    cells = numbers.to_numpy(float)
    # A code is among the three values at an end, and several rows hold it.
    ends = _ends(cells, 3 * _SEVERAL)
    if frequency is None and not any(
        (end[_SEVERAL - 1 :] == end[: 1 - _SEVERAL]).any() for end in ends
    ):
        return []
    known = ~np.isnan(cells)
    values, counts = np.unique(cells[known], return_counts=True)
    if frequency is not None:
        counts = tally(values.searchsorted(cells[known]), frequency[known])
    codes = _codes_at_start(values, counts, is_score)
    codes += _codes_at_start(values[::-1], counts[::-1], is_score)
    if is_score and not codes and 2 < len(values) <= FEW_LEVELS:  # such as 9 beside 1 to 5
        keys = [f"{value:.15g}" for value in values]
        codes = [float(key) for key in keys if is_code(key, keys)]
    if not codes:
        return []
    is_coded, shown = np.isin(values, codes), [f"{code:.15g}" for code in sorted(codes)]
    rest = values[~is_coded]
    start = "{column!r} is {sentinels} in {count:,} rows"
    advice = "If that is a code for no value, list it under {setting}"
    seen, stored_advice = start + ", and otherwise {low:,.7g} to {high:,.7g}.", ""
    stored = start + ", far from its other values."
    if people is not None and is_rare(numbers, people)[np.isin(cells, codes)].any():
        stored = "{column!r} is far from its other values in {count:,} rows."
        stored_advice = advice + "."
    taken, other = value_readings(str(numbers.name), shown, "it is a number", "it means no value")
    return [
        Doubt(
            seen,
            stored=stored,
            code="sentinel_values",
            taken=taken,
            other=other,
            is_safer=True,
            advice=Problem(
                advice + " (--unknown {column}={first}{init}).",
                stored=stored_advice,
                column=numbers.name,
                first=shown[0],
                setting=Setting("unknown"),
                init=IN_INIT,
            ),
            column=numbers.name,
            sentinels=" or ".join(shown),
            count=counts[is_coded].sum(),
            low=rest.min(),
            high=rest.max(),
        )
    ]


def _ends(cells: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest values, in order. The first rows show which cannot be either."""
    first = cells[:_FIRST_ROWS]
    first = np.sort(first[~np.isnan(first)])
    low, high = (first[size], first[-size]) if len(first) > size else (np.inf, np.inf)
    outer = np.sort(cells[(cells <= low) | (cells >= high)])
    return outer[:size], outer[-size:]


def _codes_at_start(values: np.ndarray, counts: np.ndarray, is_score: bool) -> list[float]:
    """Return up to three values at one end of a column that look like codes, as 997 to 999 do."""
    for size in (3, 2, 1):
        end, rest = values[:size], values[size:]
        shared = end[counts[:size] >= _SEVERAL].tolist()
        if len(rest) < _SEVERAL or not shared:
            continue
        # Another code at the other end must not make the rest look wide.
        span = abs(rest[-1 - min(3, len(rest) // 4)] - rest[0])
        gap = abs(end[-1] - rest[0])
        are_nines = all(re.fullmatch(r"-?(?:9+[6-9]|7{2,}|8{2,})", f"{v:.15g}") for v in end)
        is_far = gap > 3 * span and len(shared) == size
        is_only_negative = (end < 0).all() and rest.min() >= 0 and len(rest) > FEW_LEVELS
        is_common = len(shared) == size and counts[:size].sum() >= counts.sum() / 100
        is_marked = is_only_negative and (are_nines or is_common)
        # A feature's 0 is usually an amount, but a scale such as 300 to 850 has no heap outside it.
        is_heap = size == 1 and end[0] % 1 == 0 and (is_common or end[0] in (0, -1))
        is_off_scale = is_score and is_heap and len(rest) > FEW_LEVELS
        if is_far or is_marked or ((are_nines or is_off_scale) and gap > span / 4):
            return shared
    return []
