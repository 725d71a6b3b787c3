"""A monitor's state as one HTML page that loads nothing."""

from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from fair_ssl_pipeline.auditing.monitoring import state as words
from fair_ssl_pipeline.auditing.monitoring.history import FORMAT_VERSION, MonitorHistory
from fair_ssl_pipeline.auditing.monitoring.sequential_test import HORIZON
from fair_ssl_pipeline.auditing.monitoring.state import MonitorState
from fair_ssl_pipeline.auditing.monitoring.tally import ROWS
from fair_ssl_pipeline.auditing.monitoring.window import over_time
from fair_ssl_pipeline.report import style
from fair_ssl_pipeline.report.page import environment

SMOOTHED = 14  # batches behind each point of the line
_LISTED = 14  # batches in the table
_WIDTH, _HEIGHT = 4.6, 3.0


def render(state: MonitorState) -> str:
    """The page."""
    history = state.history
    limits = history.detector.nulls
    plots = {
        column: [Markup(_plot(state, column, limit)) for limit in limits]
        for column in history.tallies
        if len(history.detector.judged(column)) > 1
    }
    table = state.by_group
    return (
        environment()
        .get_template("monitor.html")
        .render(
            state=state,
            history=history,
            requirement=history.detector.requirement,
            words=words,
            plots=plots,
            groups=table.astype(object).where(table.notna(), None).to_dict("records"),
            batches=_latest(history),
            runs=[slice(each.first, each.last + 1) for each in history.alarms],
            SMOOTHED=SMOOTHED,
            YEAR=HORIZON,
            FORMAT_VERSION=FORMAT_VERSION,
        )
    )


def _plot(state: MonitorState, column: str, limit: str) -> str:
    history, is_gap = state.history, limit == "max_gap"
    scale, bound = 100 if is_gap else 1, getattr(history.requirement, limit)
    single, smooth = (scale * over_time(history.detector, column, limit, n) for n in (1, SMOOTHED))
    numbers, found = np.arange(1, len(single) + 1), state.columns[column]
    figure = found.gap if is_gap else found.ratio
    with style.figure(_WIDTH, _HEIGHT) as drawn:
        axes = drawn.subplots()
        size = 3.5 if len(numbers) < 100 else 2
        axes.plot(
            numbers, single, "o", color=style.MUTED, markersize=size, alpha=0.5, label="One batch"
        )
        axes.plot(numbers, smooth, color=style.BLUE, label=f"Up to {SMOOTHED} batches")
        axes.axhline(scale * bound, color=style.INK, linestyle="--", linewidth=1, label="Limit")
        # The limits of a short window are wide, and must not flatten the figures.
        top = 1.15 * np.nanmax([*single, *smooth, 1.5 * scale * bound]) if is_gap else 1.02
        if not np.isnan(figure.value):
            edges = [state.span.start + 0.5, state.span.stop + 0.5]
            limits = scale * figure.lower, scale * figure.upper
            look: Any = {"color": style.BLUE, "alpha": 0.13, "linewidth": 0}
            axes.fill_between(edges, *limits, **look, label="Window and interval")
        own = [each for each in history.alarms if column in (c.column for c in each.causes)]
        for at, alarm in enumerate(own):
            end = len(numbers) if alarm.ended is None else alarm.ended + 1
            axes.axvspan(
                alarm.raised + 0.5,
                end + 0.5,
                0.96,
                1,
                color=style.VERMILION,
                label="_" * bool(at) + "Alarm on",
            )
        axes.set(
            xlabel="Batch",
            ylabel="Gap (points)" if is_gap else "Lowest rate over the highest",
            xlim=(0.5, len(numbers) + 0.5),
            ylim=(0, (top or 1) * 1.05),
        )
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        drawn.legend(loc="outside lower center", ncols=3, fontsize=8, columnspacing=1)
    return style.inline_svg(drawn)


def _latest(history: MonitorHistory) -> list[dict[str, Any]]:
    """The newest batches first, with the share of their groups and outcomes that is known."""
    records = []
    columns = history.coding.columns if history.coding else []
    for at in range(len(history.batches))[::-1][:_LISTED]:
        counts = [history.tallies[column].sums[at, ..., ROWS] for column in columns]
        rows = counts[0].sum()
        known = [*(each[:-1].sum() for each in counts), counts[0][:, :-1].sum()]
        shares = [float(each / rows) if rows else None for each in known]
        records.append(
            history.batches[at]._asdict() | {"at": at, "rows": int(rows), "known": shares}
        )
    return records
