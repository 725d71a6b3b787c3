"""Intervals for rates, for their differences and ratios, and for the gap.

A rate gets Clopper and Pearson's exact limits. Differences and ratios combine those limits by
MOVER (Newcombe, 1998; Donner and Zou, 2012), which stays honest where a normal interval
collapses: few rows, or rates near 0 and 1. An estimate that is no plain count gets the limits of
the count with the same variance (Korn and Graubard, 1998).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from fair_ssl_pipeline.core.measure import Measure, cells_of
from fair_ssl_pipeline.core.metrics import ratio

# A figure on fewer rows would tell a reader what happened to those people.
MIN_SHOWN = 5
FOUR_FIFTHS = 0.8  # the customary limit on a ratio of selection rates


class Gap(NamedTuple):
    """Largest minus smallest rate over the groups, or their ratio, and its interval.

    The value is NaN when it is undefined.
    """

    value: float
    lower: float
    upper: float

    def verdict(self, max_gap: float) -> str:
        """`pass` or `fail` when the whole interval is on one side of the limit."""
        if self.lower > max_gap:
            return "fail"
        return "pass" if self.upper <= max_gap and not np.isnan(self.value) else "inconclusive"


UNDEFINED = Gap(np.nan, 0.0, 1.0)


def worst(gaps: Sequence[Gap] | np.ndarray) -> Gap:
    """The gap over several pairs, rates or columns: the largest of each figure."""
    return Gap(*np.fmax.reduce(gaps).tolist()) if len(gaps) else UNDEFINED


def lowest(ratios: Sequence[Gap] | np.ndarray) -> Gap:
    """The ratio over several pairs or columns: the smallest of each figure."""
    return Gap(*np.fmin.reduce(ratios).tolist()) if len(ratios) else UNDEFINED


def spanning(figures: Sequence[Gap] | np.ndarray) -> Gap:
    """The first of several estimates of one figure, with an interval that holds them all."""
    value, lower, upper = np.transpose(figures).tolist()
    return Gap(value[0], min(lower), max(upper))


@dataclass(frozen=True, eq=False)
class Rate:
    """One rate in each group: `hits` favourable decisions among `rows`, which need not be whole."""

    hits: np.ndarray
    rows: np.ndarray
    # (groups, groups), where the groups' estimates share rows or people.
    correlation: np.ndarray | None = None
    # (2, groups): how far rows that nothing is known about could lower and raise each rate.
    slack: np.ndarray | None = None

    @classmethod
    def from_counts(cls, counts: np.ndarray, measure: Measure) -> Self:
        """Read a rate from `metrics.count`, for every group and then the blanks."""
        outcomes, hits, masked = cells_of(measure, counts.shape[2])
        admitted = counts[:, outcomes]
        return cls(*((admitted * cells).sum(axis=1).sum(axis=1) for cells in (hits, masked)))

    @property
    def value(self) -> np.ndarray:
        """The observed rates; NaN with no rows."""
        return ratio(self.hits, self.rows)

    @property
    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest rates that the slack allows."""
        if self.slack is None:
            return self.value, self.value
        return np.maximum(self.value - self.slack[0], 0), np.minimum(self.value + self.slack[1], 1)

    @property
    def complement(self) -> Self:
        """The rates of the other decision."""
        slack = None if self.slack is None else self.slack[::-1]
        return replace(self, hits=self.rows - self.hits, slack=slack)

    def take(self, groups: np.ndarray) -> Self:
        """Keep the groups at these positions."""
        return type(self)(
            self.hits[groups],
            self.rows[groups],
            None if self.correlation is None else self.correlation[np.ix_(groups, groups)],
            None if self.slack is None else self.slack[:, groups],
        )

    def withheld(self, min_group_size: int, rows: np.ndarray | None = None) -> Self:
        """Treat a rate that would disclose a handful of people as having no rows.

        `rows` is the real number behind each rate, if that is not its own.
        """
        shown = (self.rows if rows is None else rows) >= min(MIN_SHOWN, min_group_size)
        return replace(self, hits=self.hits * shown, rows=self.rows * shown)

    def loosened(self, slack: np.ndarray) -> Self:
        """The same rates with this much more slack."""
        return replace(self, slack=slack if self.slack is None else self.slack + slack)

    def limits(self, tail: float) -> tuple[np.ndarray, np.ndarray]:
        """Exact limits, each wrong with probability at most `tail`; 0 and 1 with no rows."""
        from scipy.special import betaincinv  # `init` needs no interval, and starts sooner.

        misses = self.rows - self.hits
        lower = np.where(self.hits > 0, betaincinv(self.hits, misses + 1, tail), 0.0)
        upper = np.where(misses > 0, 1 - betaincinv(misses, self.hits + 1, tail), 1.0)
        return lower, upper

    def difference_limit(self, tail: float) -> np.ndarray:
        """[i, j]: the upper limit of rate i − rate j. The lower limits are minus the transpose."""
        value, (lower, upper), (low, high) = self.value, self.limits(tail), self.extremes
        above, below, shared = (upper - value)[:, None], value - lower, self._shared
        margin = np.hypot(above - shared * below, below * np.sqrt(1 - shared**2))
        limit = high[:, None] - low + margin
        if self.slack is not None:
            lower, upper = np.fmax(low - below, 0), np.fmin(high + above[:, 0], 1)
        return np.where(np.isnan(limit), upper[:, None] - lower, limit)

    def ratio_floor(self, tail: float) -> np.ndarray:
        """[i, j]: the lower limit of rate i / rate j. Upper limits are 1 over the transpose."""
        value, (lower, upper), (low, high) = self.value, self.limits(tail), self.extremes
        lower, upper = np.maximum(lower - (value - low), 0), upper + (high - value)
        product = np.outer(low, high) - self._shared * np.outer(low - lower, upper - high)
        top = (lower * (2 * low - lower))[:, None]
        root = np.sqrt(np.maximum(product**2 - top * upper * (2 * high - upper), 0))
        return np.nan_to_num(ratio(top, product + root))

    @property
    def _shared(self) -> np.ndarray | float:
        return 0.0 if self.correlation is None else self.correlation


class Tails(NamedTuple):
    """How often each pair's lower and upper limit may be wrong."""

    lower: float
    upper: float

    @classmethod
    def shared(cls, confidence: float, groups: Iterable[int], n_rates: int) -> Self:
        """Share the error among all signed differences, for columns with so many groups.

        Any difference can raise the gap's lower limit, so those limits must hold together
        (Bonferroni). The upper limit is wrong only when that of the truly widest pair is, so it
        needs no correction; that error also covers the same pair's reversed difference, the − 1.
        """
        signed = n_rates * sum(size * (size - 1) for size in groups)
        tail = (1 - confidence) / 2
        return cls(tail / max(signed - 1, 1), tail)


@cache  # The search for the rows that would settle a verdict asks thousands of times.
def pairs_of(n_groups: int) -> tuple[np.ndarray, ...]:
    """The positions of the first and of the second group of every pair."""
    return np.triu_indices(n_groups, 1)


def pair_gaps(rate: Rate, tails: Tails) -> np.ndarray:
    """(pairs, 3): the `Gap` of each pair of groups, in the order of `pairs_of`."""
    i, j = pairs_of(len(rate.rows))
    strict, plain = map(rate.difference_limit, tails)
    lower = np.maximum(-np.minimum(strict[i, j], strict[j, i]), 0.0)
    upper = np.minimum(np.maximum(plain[i, j], plain[j, i]), 1.0)
    low, high = rate.extremes
    return np.column_stack([np.maximum(high[i] - low[j], high[j] - low[i]), lower, upper])


def beyond_chance(rate: Rate, pairs: int) -> tuple[float, float]:
    """The widest gap and the lowest ratio, each drawn in by what so many pairs show by chance.

    One pair keeps its estimates. Of more, each keeps a limit that is wrong in 1 / (2 pairs) of
    samples, so that the widest of them is no likelier than one pair to overstate its gap.
    """
    tails, has_pairs = Tails(*[0.5 / pairs] * 2), pairs > 1
    gap, ratio = gap_of([rate], tails), ratio_of([rate], tails)
    return (gap.lower, ratio.upper) if has_pairs else (gap.value, ratio.value)


def pair_ratios(rate: Rate, tails: Tails) -> np.ndarray:
    """(pairs, 3): like `pair_gaps`, for the lower rate of each pair over the higher."""
    i, j = pairs_of(len(rate.rows))
    strict, plain = map(rate.ratio_floor, tails)
    lower = np.minimum(plain[i, j], plain[j, i])
    upper = 1 / np.maximum(np.maximum(strict[i, j], strict[j, i]), 1.0)
    low, high = rate.extremes
    value = np.fmin(ratio(low[i], high[j]), ratio(low[j], high[i]))
    return np.column_stack([value, lower, upper])


def gap_of(rates: Iterable[Rate], tails: Tails) -> Gap:
    """The gap over all groups and all of these rates."""
    return worst(np.concatenate([pair_gaps(rate, tails) for rate in rates]))


def ratio_of(rates: Iterable[Rate], tails: Tails) -> Gap:
    """The lowest ratio over all groups and all of these rates."""
    return lowest(np.concatenate([pair_ratios(rate, tails) for rate in rates]))
