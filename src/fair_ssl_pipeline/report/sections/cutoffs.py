"""The gap and the ratio of a score at every cutoff, and the nearest one within the limit."""

from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from fair_ssl_pipeline.core.frequency import SortedValues
from fair_ssl_pipeline.core.intervals import Gap, Rate
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore
from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.judging.estimates import linear_leverage, regressors
from fair_ssl_pipeline.judging.privacy import fewest_named
from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report.chart import Chart, extent
from fair_ssl_pipeline.report.section import Section, SectionInputs
from fair_ssl_pipeline.report.style import BLUE, GREEN, VERMILION, WINE

STEPS = 100  # A score with more values than this is cut at its percentiles.
USEFUL = (0.05, 0.95)  # A cutoff that selects almost all or none has no gap, and no use.
TABLE_ROWS = 9
# Each column's line: its colour, its dashes, and the CSS border that stands for them in the legend.
LOOKS = [
    (BLUE, (), "solid"),
    (VERMILION, (6, 3), "dashed"),
    (GREEN, (2, 3), "dotted"),
    (WINE, (9, 3, 2, 3), "double"),
]


def _candidate_cutoffs(score: ThresholdedScore, ordered: SortedValues, apart: int) -> np.ndarray:
    """The chosen cutoff and others, with so many rows between any two that nobody stands out."""
    tried = ordered.distinct[1:]
    if len(tried) > STEPS:
        tried = np.unique(ordered.at(len(ordered) * np.arange(1, STEPS) // STEPS))
        if len(tried) > 1:
            digits = 1 - int(np.floor(np.log10(np.median(np.diff(tried)))))
            tried = np.array([round(each, digits) for each in tried.tolist()])
    chosen, kept, passed = ordered.below(score.lowest_high), [score.lowest_high], 0
    tried = tried[tried != score.edge]
    for cutoff, below in zip(tried, ordered.below(tried), strict=True):
        if min(below - passed, len(ordered) - below, abs(below - chosen)) >= apart:
            kept.append(score.public(cutoff, -1))
            passed = below
    return np.sort(kept)


def _counts(
    grouping: GroupedDecisions, band: np.ndarray, size: int, min_group_size: int
) -> np.ndarray:
    """(cutoffs, groups + 1, 3, 2): `metrics.count` at each cutoff, with 1 for a high score.

    With probabilities alone, they are the linear estimate's.
    """
    given = grouping.decisions
    cell, groups = grouping.decisions.y % 3 * (size + 1) + band, len(grouping.groups) + 1
    cells = 3 * (size + 1)
    if grouping.is_proxy:
        leverage = linear_leverage(regressors(grouping, min_group_size), given)[:groups]
        shares = leverage * grouping.counts.sum(axis=(1, 2))[:, None]
        sums = np.array([np.bincount(cell, each, cells) for each in shares])
    else:
        weight = given.frequency if given.weight is None else given.weights
        sums = np.bincount(grouping.s % groups * cells + cell, weight, groups * cells)
    below = sums.reshape(groups, 3, size + 1).cumsum(axis=2)
    return np.stack([below, below[..., -1:] - below], axis=-1).transpose(2, 0, 1, 3)[:-1]


def _within_bounds(rate: Rate) -> Rate:
    """A linear estimate can fall outside 0 and 1."""
    rows = rate.rows.clip(min=0)
    return Rate(rate.hits.clip(0, rows), rows)


def _limits(figure: Gap, is_count: bool) -> list[float] | None:
    """With weights or repeated people, they would take a pass over the rows for each cutoff."""
    return [figure.lower, figure.upper] if is_count and not np.isnan(figure.value) else None


def figures(inputs: SectionInputs) -> dict[str, Any]:
    """The observed gap and ratio of each judged column."""
    if inputs.cutoff is None or inputs.score is None:
        return {}
    score, judgement, requirement = inputs.cutoff, inputs.judgement, inputs.requirement
    values = -inputs.score if score.lower_is_better else inputs.score
    given = judgement.decisions
    ordered = SortedValues(values, given.frequency)
    cutoffs = _candidate_cutoffs(score, ordered, fewest_named(requirement))
    band = np.searchsorted(cutoffs, values, side="right")
    tails = requirement.tails([each.counts for each in judgement.judged])
    sides, columns = -1 if score.lower_is_better else 1, []
    for grouping in inputs.groupings:
        judged, points = requirement.judged_groups(grouping.counts), []
        is_count = given.weight is None and given.clusters is None and not grouping.is_proxy
        measures = requirement.estimated_measures
        rows = {
            each: Rate.from_counts(grouping.counts, each).rows * ~grouping.is_withheld(each)
            for each in measures
        }
        for counts in _counts(grouping, band, len(cutoffs), requirement.min_group_size)[
            ..., ::sides
        ]:
            rates = {
                each: _within_bounds(Rate.from_counts(counts, each))
                .withheld(requirement.min_group_size, rows[each])
                .take(judged)
                for each in measures
            }
            found = requirement.finding([rates], tails)
            points.append(
                {
                    "gap": found.gap.value,
                    "ratio": found.ratio.value,
                    "gap_interval": _limits(found.gap, is_count),
                    "ratio_interval": _limits(found.ratio, is_count),
                }
            )
        columns.append({"name": grouping.name, "points": points})
    total = inputs.total
    low = np.bincount(band[total.at], total.weights, len(cutoffs) + 1).cumsum()
    chosen = int(np.searchsorted(cutoffs, score.lowest_high))
    cutoffs[chosen] = score.edge
    entry = {
        "column": score.column,
        "lower_is_better": score.lower_is_better,
        "is_median": score.cutoff is None,
        "cutoffs": cutoffs,
        "chosen": chosen,
        "selected": ratio(low[:-1] if score.lower_is_better else low[-1] - low[:-1], low[-1]),
        "columns": columns,
    }
    return {"cutoffs": entry}


class Cutoff(NamedTuple):
    """One cutoff, with the worst gap and ratio of any judged column."""

    value: float
    selected: float
    gap: float | None
    ratio: float | None
    is_within: bool  # by the observed figures, which is no verdict
    is_chosen: bool


def _tried(audit: AuditRecord) -> list[Cutoff]:
    """Each cutoff, from the lowest."""
    section, found = audit["sections"]["cutoffs"], []
    max_gap, min_ratio = audit["settings"]["max_gap"], audit["settings"]["min_ratio"]
    for at, (value, share) in enumerate(zip(section["cutoffs"], section["selected"], strict=True)):
        points = [column["points"][at] for column in section["columns"]]
        gap = max((each["gap"] for each in points if each["gap"] is not None), default=None)
        ratio = min((each["ratio"] for each in points if each["ratio"] is not None), default=None)
        by_gap = max_gap is None or (gap is not None and gap <= max_gap)
        by_ratio = not min_ratio or (ratio is not None and ratio >= min_ratio)
        found.append(Cutoff(value, share, gap, ratio, by_gap and by_ratio, at == section["chosen"]))
    return found


def _nearest_within(tried: list[Cutoff]) -> Cutoff | None:
    """Of the useful cutoffs that are within the limit, the nearest to the chosen one, or that."""
    chosen = next(each for each in tried if each.is_chosen)
    useful = (each for each in tried if each.is_chosen or USEFUL[0] <= each.selected <= USEFUL[1])
    within = (each for each in useful if each.is_within)
    return min(within, key=lambda each: abs(each.selected - chosen.selected), default=None)


def _listed(tried: list[Cutoff]) -> list[Cutoff]:
    """A table's worth: one for each tenth of the rows, the chosen one, and `_nearest_within`."""
    if len(tried) <= 2 * TABLE_ROWS:
        return tried
    shares = [(step + 1) / (TABLE_ROWS + 1) for step in range(TABLE_ROWS)]
    kept = [min(tried, key=lambda each: abs(each.selected - share)) for share in shares]
    nearest = _nearest_within(tried)
    return [each for each in tried if each.is_chosen or each in kept or each == nearest]


def _marked(audit: AuditRecord) -> str:
    """What the page calls the cutoff that the verdict is on."""
    if audit["sections"].get("source", {}).get("is_decile"):
        return "worst decile"
    return "median" if audit["sections"]["cutoffs"]["is_median"] else "chosen"


def _chart(audit: AuditRecord, figure: str) -> Markup:
    """The "gap" in points or the "ratio", with a line for each judged column."""
    entry, settings, is_gap = audit["sections"]["cutoffs"], audit["settings"], figure == "gap"
    scale, limit = (100, settings["max_gap"]) if is_gap else (1, settings["min_ratio"] or None)
    limit, x = None if limit is None else scale * limit, entry["cutoffs"]
    curves = [column["points"] for column in entry["columns"]]
    values = scale * np.array([[each[figure] for each in curve] for curve in curves], dtype=float)
    chart = Chart(
        "Cutoff",
        "Gap (points)" if is_gap else "Impact ratio",
        (x[0], x[-1]) if x[-1] > x[0] else (x[0] - 1, x[0] + 1),
        # The intervals at the outer cutoffs are wide, and must not flatten the lines.
        extent(values, limit, margin=0.25) if is_gap else (0, 1),
    )
    for curve, line, (color, dashes, _) in zip(curves, values, cycle(LOOKS)):
        ends = [each[f"{figure}_interval"] or [None, None] for each in curve]
        chart.band(x, scale * np.array(ends, dtype=float), color)
        chart.line(x, line, color, dashes)
    chart.limit(limit)
    chart.upright(x[entry["chosen"]], _marked(audit))
    return chart.svg()


def view(audit: AuditRecord) -> dict[str, Any]:
    tried, columns = _tried(audit), audit["sections"]["cutoffs"]["columns"]
    return {
        "nearest": _nearest_within(tried),
        "listed": _listed(tried),
        "marked": _marked(audit),
        "charts": [_chart(audit, "gap"), _chart(audit, "ratio")],
        "legend": list(zip((each["name"] for each in columns), cycle(LOOKS))),
    }


_KEYS = {"column", "lower_is_better", "cutoffs", "chosen", "selected", "columns"}
SECTION = Section("cutoffs", {"cutoffs": _KEYS}, figures, view)
