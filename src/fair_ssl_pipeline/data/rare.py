"""Values that so few people hold that they could point to one person. No model stores them.

A rare word is pooled. A median, extreme, quantile or cut is one person's own number, and a round
number among its neighbours serves as well.
"""

from collections.abc import Iterable, Sequence
from math import floor, log10
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.reader.arrays import Distinct, epoch, stored_kind
from fair_ssl_pipeline.data.spellings import tidy
from fair_ssl_pipeline.errors import DataWarning, listing
from fair_ssl_pipeline.sample import label_key

MIN_HOLDERS = 5
RARE = "(rare)"  # In place of such a value. The encoder takes it for the level `other`.
_TRIM_FROM = 100  # values; fewer cannot spare their ends
_DIGITS = 18  # more than a float has


def blur(statistics: Any, ordered: np.ndarray) -> np.ndarray:
    """Replace each statistic by the roundest number within the five sorted values around it.

    One that is a common value, or lies between two, stays. The four values at either end never
    count, so an extreme becomes a number that five rows reach. Under 100, it is rounded outward.
    """
    ordered = np.asarray(ordered, dtype=float)
    span = min(MIN_HOLDERS, len(ordered))
    margin = MIN_HOLDERS - 1 if len(ordered) >= _TRIM_FROM else 0
    blurred = np.array(statistics, dtype=float, ndmin=1).clip(ordered[margin], ordered[-1 - margin])
    above, below = ordered.searchsorted(blurred), ordered.searchsorted(blurred, "right") - 1
    moves = is_rare_among(ordered[above], ordered) | is_rare_among(ordered[below], ordered)
    firsts = (above[moves] - span // 2).clip(margin, len(ordered) - margin - span)
    firsts, places = np.unique(firsts, return_inverse=True)
    spans = zip(ordered[firsts].tolist(), ordered[firsts + span - 1].tolist(), strict=True)
    # Short of both ends, a cut keeps a common value on its side.
    found = [roundest(low, np.nextafter(high, low), ordered) for low, high in spans]
    ends = [moves & (blurred == end) for end in ordered[[0, -1]]]
    blurred[moves] = np.array(found)[places]
    if not margin:
        room = (ordered[-1] - ordered[0]) / 4
        blurred[ends[0]] = roundest(ordered[0] - room, ordered[0], ordered)
        blurred[ends[1]] = roundest(ordered[-1], ordered[-1] + room, ordered)
    return blurred


def blur_cuts(trees: Sequence[tuple[np.ndarray, np.ndarray]], X: np.ndarray) -> None:
    """`blur` trees' cuts in place. Each tree is (columns of X, cuts); a leaf's column is < 0."""
    columns, cuts = map(np.concatenate, zip(*trees, strict=True))
    for column in np.unique(columns[columns >= 0]):
        own = columns == column
        blurred = blur(cuts[own], np.sort(X[:, column]))
        # A row at the cut goes left, so a cut that rises to a common value stops just short.
        cuts[own] = np.where(blurred > cuts[own], np.nextafter(blurred, -np.inf), blurred)
    ends = np.cumsum([len(own) for _, own in trees])
    for (_, stored), own in zip(trees, np.split(cuts, ends[:-1]), strict=True):
        stored[:] = own


def roundest(low: float, high: float, ordered: np.ndarray) -> float:
    """The number with the fewest digits above `low`, up to `high`, that is no rare value; or 0."""
    low, high = float(low), float(high)
    first = -floor(log10(max(abs(low), abs(high)) or 1)) - 1
    for digits in range(first, first + _DIGITS):
        for share in (0.5, 0.5**0.5):  # The middle may be a rare value, however many its digits.
            near = low * (1 - share) + high * share
            if low < (found := round(near, digits)) <= high and not is_rare_among(found, ordered):
                return found + 0.0
    return high if low < high else 0.0


def is_rare_among(values: Any, ordered: np.ndarray) -> Any:
    """Whether each value occurs in `ordered`, but fewer than five times."""
    holders = ordered.searchsorted(values, "right") - ordered.searchsorted(values)
    return (holders > 0) & (holders < MIN_HOLDERS)


def is_rare(column: pd.Series, people: Any = None, counts: np.ndarray | None = None) -> np.ndarray:
    """Mask the rows whose value fewer than five people hold.

    A row is one person, unless `people` names the person behind it or `counts` says how many.
    """
    if people is None and counts is None and column.dtype == "str":
        values = Distinct(column)
        return values.spread(values.sizes < MIN_HOLDERS, False)
    codes, distinct = pd.factorize(column)
    held = codes
    if people is not None:
        pairs = pd.DataFrame({"code": codes, "person": np.asarray(people)})
        held = pairs.drop_duplicates()["code"].to_numpy()
    holders = np.bincount(held + 1, counts, len(distinct) + 1)[1:]
    return np.append(holders < MIN_HOLDERS, False)[codes]


def redacted(warning: DataWarning, rare: Iterable[str]) -> DataWarning:
    """Return the warning, with `RARE` wherever its stored wording quotes one of these values."""
    forms = [form for cell in rare for form in (cell, label_key(tidy(cell)))]
    quoted = [text for form in forms for text in (repr(form), listing([form]))]
    return warning.masking(dict.fromkeys(quoted, repr(RARE)))


def pool_rare(table: pd.DataFrame, people: Any = None) -> pd.DataFrame:
    """Return training rows in which each rare value of a column of text is `RARE`.

    Numbers and dates go through `blur_repeats`.
    Rows to decide on need no such step: a value that a fit never saw goes where `RARE` went.
    """
    pooled = table.copy(deep=False)
    for name, column in table.items():
        if stored_kind(column) == "category" and (rare := is_rare(column, people)).any():
            pooled[name] = (column if column.dtype == "str" else column.astype(object)).mask(
                rare, RARE
            )
        elif people is not None:
            pooled[name] = blur_repeats(column, people)
    return pooled


def blur_repeats(column: pd.Series, people: Any) -> pd.Series:
    """Round each number or date that five rows hold but fewer people: a fit takes it for common."""
    if people is None or column.dtype.kind not in "iufmM":
        return column
    origin, unit = 0, 1
    if column.dtype.kind in "mM":
        origin = epoch(column.dt.tz) if column.dtype.kind == "M" else pd.Timedelta(days=0)
        unit = pd.Timedelta(days=1)
    values = ((column - origin) / unit).to_numpy(float, na_value=np.nan, copy=True)
    finite = np.isfinite(values)  # Infinity stays, for the encoder to refuse.
    if not (repeated := finite & is_rare(column, people) & ~is_rare(column)).any():
        return column
    own = pd.DataFrame({"value": values, "person": np.asarray(people)})[finite].drop_duplicates()
    values[repeated] = blur(values[repeated], np.sort(own["value"]))
    blurred = pd.Series(values, column.index, name=column.name) * unit + origin
    return blurred if unit == 1 else column.mask(repeated, blurred.astype(column.dtype))
