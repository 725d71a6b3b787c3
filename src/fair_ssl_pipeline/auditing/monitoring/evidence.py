"""Every comparison that a requirement asks for, and what the batches show about each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fair_ssl_pipeline.auditing.monitoring import batches, sequential_test
from fair_ssl_pipeline.auditing.monitoring.batches import ROWS, WEIGHT, Tally
from fair_ssl_pipeline.auditing.monitoring.sequential_test import NullHypothesis, RateStream
from fair_ssl_pipeline.core.intervals import MIN_SHOWN, UNDEFINED, Gap, lowest, spanning, worst
from fair_ssl_pipeline.core.metrics import ratio, spread
from fair_ssl_pipeline.core.requirement import BASES, Requirement

_PAIRS_AT_ONCE = 128  # bounds the memory that a column with many groups takes


class Comparison(NamedTuple):
    """One way to break the requirement: `higher` gets too much more of a rate than `lower`."""

    column: str
    rate: str
    limit: str  # "max_gap" or "min_ratio"
    higher: str
    lower: str


@dataclass(frozen=True, eq=False)
class RateSeries:
    """One rate in one column."""

    column: str
    rate: str
    groups: list[str]
    has_blanks: bool
    cells: list[np.ndarray]  # `sums.cells` by each estimate; the first is the one shown

    @cached_property
    def streams(self) -> list[RateStream]:
        """The cells as the bets take them."""
        return [RateStream.of(each) for each in self.cells]

    def gains(
        self, higher: np.ndarray, lower: np.ndarray, claim: NullHypothesis, batches: slice
    ) -> list[sequential_test.EValues]:
        """By each estimate."""
        return [
            sequential_test.e_values(each.during(batches), higher, lower, claim)
            for each in self.streams
        ]

    def detector(
        self, higher: np.ndarray, lower: np.ndarray, claim: NullHypothesis, batches: slice
    ) -> np.ndarray:
        """(batches, pairs): the evidence against a claim, on which all estimates agree."""
        return np.min(
            [*map(sequential_test.shiryaev_roberts, self.gains(higher, lower, claim, batches))],
            axis=0,
        )


def pairs(groups: Sequence[int] | np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every ordered pair of these groups, a few at a time."""
    higher, lower = np.asarray(groups, dtype=int)[np.argwhere(np.eye(len(groups)) == 0).T]
    for start in range(0, len(higher), _PAIRS_AT_ONCE):
        yield higher[start : start + _PAIRS_AT_ONCE], lower[start : start + _PAIRS_AT_ONCE]


class Evidence:
    """The batches so far, under one requirement."""

    def __init__(self, requirement: Requirement, tallies: Mapping[str, Tally]) -> None:
        self.requirement, self.tallies = requirement, tallies
        self._watched: dict[tuple[str, str], RateSeries] = {}
        # What each limit claims, and of which rates.
        self.claims: dict[str, tuple[NullHypothesis, tuple[str, ...]]] = {}
        if requirement.max_gap is not None:
            self.claims["max_gap"] = (
                NullHypothesis(limit=requirement.max_gap),
                requirement.rate_names,
            )
        if requirement.min_ratio:
            self.claims["min_ratio"] = (
                NullHypothesis(requirement.min_ratio),
                requirement.selection_rates,
            )

    def watched(self, column: str, rate: str) -> RateSeries:
        """One rate in one column, by the estimates that the requirement's `blanks` asks for."""
        if (column, rate) not in self._watched:
            tally = self.tallies[column]
            has_blanks = batches.has_blanks(tally.sums, rate)
            estimates = BASES[self.requirement.basis(has_blanks)]
            cells = [batches.rate_moments(tally.sums, rate, estimate) for estimate in estimates]
            self._watched[column, rate] = RateSeries(column, rate, tally.groups, has_blanks, cells)
        return self._watched[column, rate]

    def judged(self, column: str, batches: slice = slice(None)) -> np.ndarray:
        """Positions of the groups that are large enough in these batches."""
        rows = self.tallies[column].rows(batches)[:-1]
        return np.flatnonzero(rows >= self.requirement.min_group_size)

    @cached_property
    def threshold(self) -> float:
        """The evidence that raises an alarm.

        Groups too small to judge have their share of the error too, since they may yet grow.
        """
        rates = sum(len(names) for _, names in self.claims.values())
        signed = sum(len(each.groups) * (len(each.groups) - 1) for each in self.tallies.values())
        return sequential_test.threshold(self.requirement.confidence, rates * signed)

    def peaks(self, start: int) -> Iterator[tuple[Comparison, float, int]]:
        """Each comparison that has reached the threshold since `start`, how high, and when.

        The highest point counts, not the last, since late values can expose an earlier week.
        """
        for limit, (claim, rates) in self.claims.items():
            for each in (self.watched(column, rate) for column in self.tallies for rate in rates):
                for higher, lower in pairs(self.judged(each.column)):
                    found = each.detector(higher, lower, claim, slice(start, None))
                    for at in np.flatnonzero((found >= self.threshold).any(axis=0)):
                        groups = each.groups[higher[at]], each.groups[lower[at]]
                        comparison = Comparison(each.column, each.rate, limit, *groups)
                        yield comparison, found[:, at].max(), start + int(found[:, at].argmax())

    def onset(self, comparison: Comparison, batches: slice) -> int:
        """Where the breach that these batches end in most likely began."""
        each, higher, lower, claim = self._locate(comparison)
        return batches.start + sequential_test.change_point(
            each.gains(higher, lower, claim, batches)[0]
        )

    def mended_since(self, comparison: Comparison, start: int) -> int | None:
        """The first of the latest batches, if they show the comparison to be within its limit."""
        each, higher, lower, claim = self._locate(comparison)
        reverse = lower, higher, claim.opposite, slice(start, None)
        found = each.detector(*reverse)
        level = sequential_test.threshold(self.requirement.confidence, 1, max(len(found), 1))
        if not len(found) or found[-1, 0] < level:
            return None
        return start + sequential_test.change_point(each.gains(*reverse)[0])

    def _locate(
        self, comparison: Comparison
    ) -> tuple[RateSeries, np.ndarray, np.ndarray, NullHypothesis]:
        each = self.watched(comparison.column, comparison.rate)
        higher, lower = (np.array([each.groups.index(group)]) for group in comparison[3:])
        return each, higher, lower, self.claims[comparison.limit][0]


# The rates, the gap and the ratio in a run of batches, with limits that hold at any time.


_HALVINGS = 10  # finds a ratio's limit to within 0.004


class WindowFigures(NamedTuple):
    """One column in a run of batches."""

    gap: Gap
    ratio: Gap  # its interval is worked out only under `min_ratio`
    groups: np.ndarray  # positions of those that are compared
    # Whether the rows taken together show a gap that no mix of the single batches' gaps explains.
    is_confounded: bool


def group_rates(cells: np.ndarray, min_group_size: int) -> np.ndarray:
    """Each group's rate from its summed `cells`; NaN where it would disclose a few people."""
    weight = cells[..., WEIGHT]
    shown = cells[..., ROWS].sum(axis=-1) >= min(MIN_SHOWN, min_group_size)
    return ratio(weight[..., 1], weight.sum(axis=-1) * shown)


def _ratio_of(values: np.ndarray) -> np.ndarray:
    """The lowest rate over the highest, along the first axis; NaN with fewer than two."""
    highest = np.max(values, axis=0, where=~np.isnan(values), initial=0.0)
    return ratio(highest - spread(values), highest)


def over_time(evidence: Evidence, column: str, limit: str, batches: int) -> np.ndarray:
    """The gap or the ratio at each batch, in so many batches up to it taken together."""
    requirement, found = evidence.requirement, []
    for rate in requirement.rate_names if limit == "max_gap" else requirement.selection_rates:
        cells = evidence.watched(column, rate).cells[0][:, evidence.judged(column)].cumsum(axis=0)
        cells[batches:] -= cells[:-batches].copy()
        # A group that an audit of these batches would not judge only draws noise.
        size = requirement.min_group_size
        values = np.where(cells[..., ROWS].sum(axis=-1) >= size, group_rates(cells, size), np.nan).T
        found.append(spread(values) if limit == "max_gap" else _ratio_of(values))
    return (np.fmax if limit == "max_gap" else np.fmin).reduce(found)


def column_figures(
    evidence: Evidence, column: str, window: slice, causes: Iterable[Comparison] = ()
) -> WindowFigures:
    """The gap and the ratio are those of the window's rows taken together, as an audit's are.

    Their limits come from comparing the groups within each batch.
    """
    requirement, names = evidence.requirement, evidence.tallies[column].groups
    named = [names.index(group) for each in causes if each.column == column for group in each[3:]]
    groups = np.union1d(evidence.judged(column, window), named).astype(int)
    if len(groups) < 2:
        return WindowFigures(UNDEFINED, UNDEFINED, groups, False)

    def pooled(each: RateSeries) -> np.ndarray:
        return group_rates(each.cells[0][window].sum(axis=0), requirement.min_group_size)[groups]

    gaps, ratios = [], []
    for each in (evidence.watched(column, rate) for rate in requirement.rate_names):
        limits = _gap_limits(each, groups, window, requirement.max_gap or 0, evidence.threshold)
        gaps.append(Gap(float(spread(pooled(each))), *limits))
    if requirement.order or not requirement.labels:
        for each in (evidence.watched(column, rate) for rate in requirement.selection_rates):
            limits = (0.0, 1.0)
            if requirement.min_ratio is not None:
                limits = _ratio_limits(each, groups, window, evidence.threshold)
            ratios.append(Gap(float(_ratio_of(pooled(each))), *limits))
    found = worst(gaps), lowest(ratios)
    is_confounded = any(each.value < each.lower or each.value > each.upper for each in found)
    return WindowFigures(_holding_value(found[0]), _holding_value(found[1]), groups, is_confounded)


def _holding_value(figure: Gap) -> Gap:
    value, lower, upper = figure
    return Gap(value, float(np.fmin(value, lower)), float(np.fmax(value, upper)))


def _gap_limits(
    each: RateSeries, groups: np.ndarray, window: slice, limit: float, level: float
) -> tuple[float, float]:
    """A lower limit of one group's lead is, with its sign changed, an upper one of the other's."""
    floors = np.concatenate(
        [
            [
                sequential_test.excess_lower_bound(won, level)
                for won in each.gains(*some, NullHypothesis(limit=limit), window)
            ]
            for some in pairs(groups)
        ],
        axis=1,
    )
    by_estimate = [(0, led.max(), -led.min()) for led in floors + limit]
    return _in_range(spanning(np.clip(by_estimate, 0, 1)))


def _ratio_limits(
    each: RateSeries, groups: np.ndarray, window: slice, level: float
) -> tuple[float, float]:
    """For each pair, search for the least ratio of their rates that the batches rule out."""
    by_estimate = []
    for stream in (stream.during(window) for stream in each.streams):
        ceilings = []
        for higher, lower in pairs(groups):
            # A ratio r goes by r / (1 + r), which stays between 0 and 1.
            low, high = np.zeros(len(higher)), np.ones(len(higher))
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                larger = np.maximum(middle, 1 - middle)
                claim = NullHypothesis(middle / larger, (1 - middle) / larger)
                is_out = (
                    sequential_test.excess_lower_bound(
                        sequential_test.e_values(stream, higher, lower, claim), level
                    )
                    > 0
                )
                low, high = np.where(is_out, low, middle), np.where(is_out, middle, high)
            ceilings += list(high)
        least, most = min(*ceilings, 0.5), max(*ceilings, 0.5)
        by_estimate.append((0, (1 - most) / most, least / (1 - least)))
    return _in_range(spanning(np.array(by_estimate)))


def _in_range(figure: Gap) -> tuple[float, float]:
    return min(figure.lower, figure.upper), max(figure.lower, figure.upper)
