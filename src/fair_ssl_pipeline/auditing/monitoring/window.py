"""The rates, the gap and the ratio in a window of batches, with anytime-valid intervals."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fair_ssl_pipeline.auditing.monitoring.detector import Comparison, Detector, RateSeries, pairs
from fair_ssl_pipeline.auditing.monitoring.sequential_test import (
    NullHypothesis,
    excess_lower_bound,
)
from fair_ssl_pipeline.auditing.monitoring.tally import ROWS, WEIGHT
from fair_ssl_pipeline.core.intervals import MIN_SHOWN, UNDEFINED, Gap, lowest, worst
from fair_ssl_pipeline.core.metrics import ratio, spread

_BISECTIONS = 10  # find a ratio's bound to within 0.004


class WindowFigures(NamedTuple):
    """One column in a window."""

    gap: Gap
    ratio: Gap  # its interval is worked out only under `min_ratio`
    groups: np.ndarray  # positions of those that are compared
    # Simpson's paradox: the pooled rows show a gap that no mix of the batches' own gaps explains.
    is_confounded: bool


def window_figures(
    detector: Detector, column: str, window: slice, causes: Iterable[Comparison] = ()
) -> WindowFigures:
    """The gap and the ratio are those of the window's pooled rows, as an audit's are.

    Their intervals come from comparing the groups within each batch. The groups of an alarm's
    `causes` are compared however small they are.
    """
    requirement, names = detector.requirement, detector.tallies[column].groups
    named = [names.index(name) for each in causes if each.column == column for name in each.groups]
    groups = np.union1d(detector.judged(column, window), named).astype(int)
    if len(groups) < 2:
        return WindowFigures(UNDEFINED, UNDEFINED, groups, False)

    level, gaps, ratios = detector.log_threshold, [], []
    for measure in requirement.gap_measures:
        series = detector.series(column, measure)
        rates = pooled_rates(series, window, requirement.min_group_size)[groups]
        interval = _gap_interval(series, groups, window, requirement.max_gap or 0, level)
        gaps.append(Gap(float(spread(rates)), *interval))
    if requirement.order or not requirement.labels:
        for measure in requirement.selection_measures:
            series = detector.series(column, measure)
            rates = pooled_rates(series, window, requirement.min_group_size)[groups]
            interval = (0.0, 1.0)
            if requirement.min_ratio:
                interval = _ratio_interval(series, groups, window, level)
            ratios.append(Gap(float(_impact_ratio(rates)), *interval))
    found = worst(gaps), lowest(ratios)
    is_confounded = any(each.value < each.lower or each.value > each.upper for each in found)
    return WindowFigures(_covering(found[0]), _covering(found[1]), groups, is_confounded)


def pooled_rates(series: RateSeries, window: slice, min_group_size: int) -> np.ndarray:
    """Each group's rate in the window's rows; NaN where it would disclose a few people."""
    return _rates(series.moments[0][window].sum(axis=0), min_group_size)


def over_time(detector: Detector, column: str, limit: str, batches: int) -> np.ndarray:
    """The gap or the ratio at each batch, in a rolling window of so many batches."""
    requirement, by_rate = detector.requirement, []
    measures = requirement.gap_measures if limit == "max_gap" else requirement.selection_measures
    for measure in measures:
        moments = detector.series(column, measure).moments[0]
        sums = moments[:, detector.judged(column)].cumsum(axis=0)
        sums[batches:] -= sums[:-batches].copy()
        # A group that an audit of these batches would not judge only draws noise.
        size = requirement.min_group_size
        rates = np.where(sums[..., ROWS].sum(axis=-1) >= size, _rates(sums, size), np.nan).T
        by_rate.append(spread(rates) if limit == "max_gap" else _impact_ratio(rates))
    return (np.fmax if limit == "max_gap" else np.fmin).reduce(by_rate)


def _rates(moments: np.ndarray, min_group_size: int) -> np.ndarray:
    weight = moments[..., WEIGHT]
    is_shown = moments[..., ROWS].sum(axis=-1) >= min(MIN_SHOWN, min_group_size)
    return ratio(weight[..., 1], weight.sum(axis=-1) * is_shown)


def _impact_ratio(rates: np.ndarray) -> np.ndarray:
    """The lowest rate over the highest, along the first axis; NaN with fewer than two."""
    highest = np.max(rates, axis=0, where=~np.isnan(rates), initial=0.0)
    return ratio(highest - spread(rates), highest)


def _covering(figure: Gap) -> Gap:
    """Widen an interval until it holds its own estimate."""
    value, lower, upper = figure
    return Gap(value, float(np.fmin(value, lower)), float(np.fmax(value, upper)))


def _gap_interval(
    series: RateSeries, groups: np.ndarray, window: slice, limit: float, level: float
) -> tuple[float, float]:
    """A lower bound on one group's lead is, with its sign changed, an upper one on the other's."""
    null = NullHypothesis(limit=limit)
    bounds = [
        [excess_lower_bound(each, level) for each in series.e_values(higher, lower, null, window)]
        for higher, lower in pairs(groups)
    ]
    leads = np.concatenate(bounds, axis=1) + limit
    return _hull(np.clip(np.column_stack([leads.max(axis=1), -leads.min(axis=1)]), 0, 1))


def _ratio_interval(
    series: RateSeries, groups: np.ndarray, window: slice, level: float
) -> tuple[float, float]:
    """Invert the test: for each pair, bisect for the least ratio of their rates that it rejects."""
    by_estimate = []
    for estimate in range(len(series.moments)):
        bounds = []
        for higher, lower in pairs(groups):
            # A ratio r goes by r / (1 + r), which stays between 0 and 1.
            low, high = np.zeros(len(higher)), np.ones(len(higher))
            for _ in range(_BISECTIONS):
                middle = (low + high) / 2
                larger = np.maximum(middle, 1 - middle)
                null = NullHypothesis(middle / larger, (1 - middle) / larger)
                tested = series.e_values(higher, lower, null, window)[estimate]
                rejects = excess_lower_bound(tested, level) > 0
                low, high = np.where(rejects, low, middle), np.where(rejects, middle, high)
            bounds += list(high)
        least, most = min(*bounds, 0.5), max(*bounds, 0.5)
        by_estimate.append(((1 - most) / most, least / (1 - least)))
    return _hull(np.array(by_estimate))


def _hull(intervals: np.ndarray) -> tuple[float, float]:
    """The interval that spans those of all estimates, which are (lower, upper) rows."""
    lower, upper = float(intervals[:, 0].min()), float(intervals[:, 1].max())
    return min(lower, upper), max(lower, upper)
