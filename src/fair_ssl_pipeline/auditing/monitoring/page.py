"""A monitor's state as one HTML page that loads nothing."""

from typing import Any

import numpy as np
from markupsafe import Markup

from fair_ssl_pipeline.auditing.monitoring import state as words
from fair_ssl_pipeline.auditing.monitoring.history import FORMAT_VERSION, MonitorHistory
from fair_ssl_pipeline.auditing.monitoring.sequential_test import HORIZON
from fair_ssl_pipeline.auditing.monitoring.state import MonitorState
from fair_ssl_pipeline.auditing.monitoring.tally import ROWS
from fair_ssl_pipeline.auditing.monitoring.window import over_time
from fair_ssl_pipeline.report.chart import Chart, extent, round_ticks
from fair_ssl_pipeline.report.page import environment
from fair_ssl_pipeline.report.style import MUTED, VERMILION

SMOOTHED = 14  # batches behind each point of the line
_LISTED = 14  # batches in the table


def render(state: MonitorState) -> str:
    """The page."""
    history = state.history
    limits = history.detector.nulls
    plots = {
        column: [_plot(state, column, limit) for limit in limits]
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
            YEAR=HORIZON,
            FORMAT_VERSION=FORMAT_VERSION,
        )
    )


def _plot(state: MonitorState, column: str, limit: str) -> Markup:
    history, is_gap = state.history, limit == "max_gap"
    scale, bound = 100 if is_gap else 1, getattr(history.requirement, limit)
    single, smooth = (scale * over_time(history.detector, column, limit, n) for n in (1, SMOOTHED))
    numbers, found = np.arange(1, len(single) + 1), state.columns[column]
    figure = found.gap if is_gap else found.ratio
    # The limits of a short window are wide, and must not flatten the figures.
    top = extent(single, smooth, 1.5 * scale * bound, margin=0.2)[1] if is_gap else 1.08
    x_range = (0.5, len(numbers) + 0.5)
    ticks = {x: label for x, label in round_ticks(*x_range).items() if float(x).is_integer()}
    y_label = "Gap (points)" if is_gap else "Lowest rate over the highest"
    chart = Chart("Batch", y_label, x_range, (0, top), x_ticks=ticks)
    radius = 2.5 if len(numbers) < 100 else 1.5
    chart.dots(numbers, single, MUTED, radius=radius, fill=0.5, name="One batch")
    chart.line(numbers, smooth, name=f"Up to {SMOOTHED} batches")
    chart.limit(scale * bound)
    if not np.isnan(figure.value):
        edges = [state.span.start + 0.5, state.span.stop + 0.5]
        ends = scale * figure.lower, scale * figure.upper
        chart.band(edges, [ends, ends], name="Window and interval")
    alarms = [each for each in history.alarms if column in (c.column for c in each.causes)]
    for at, alarm in enumerate(alarms):
        end = len(numbers) if alarm.ended is None else alarm.ended + 1
        edges, strip = [alarm.raised + 0.5, end + 0.5], (0.96 * top, top)
        chart.band(edges, [strip, strip], VERMILION, fill=1, name="" if at else "Alarm on")
    return chart.svg()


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
