"""The same model at each of its tolerances."""

from typing import Any

import numpy as np
from markupsafe import Markup

from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report import terms
from fair_ssl_pipeline.report.chart import Chart, extent
from fair_ssl_pipeline.report.section import Section
from fair_ssl_pipeline.report.style import MUTED

PANEL_HEIGHT = 100  # pixels


def panels(audit: AuditRecord) -> list[Chart]:
    """The gap, the ratio if it has a limit, and the objective, from the tightest rule on.

    Each has its own panel: drawn against each other, two noisy figures give a tangle.
    """
    entry, settings = audit["sections"]["tradeoff"], audit["settings"]
    points = [each for each in entry["points"] if each.get("gap") is not None]
    at, objective = np.arange(len(points)), entry.get("objective", "mcc")
    ticks = {float(x): terms.tolerance(each.get("tolerance")) for x, each in enumerate(points)}
    in_use = [x for x, each in enumerate(points) if each.get("in_use")]

    def panel(x_label: str, y_label: str, *values: Any) -> Chart:
        x_range, y_range = (-0.5, max(len(points), 1) - 0.5), extent(*values)
        chart = Chart(x_label, y_label, x_range, y_range, x_ticks=ticks, plot_height=PANEL_HEIGHT)
        for x in in_use:
            chart.band([x - 0.4, x + 0.4], [y_range, y_range], MUTED)
        return chart

    def against_limit(label: str, key: str, interval: str, limit: Any, scale: int) -> Chart:
        values = scale * np.array([each.get(key) for each in points], dtype=float)
        ends = scale * np.array([each.get(interval, [None, None]) for each in points], dtype=float)
        limit = None if limit is None else scale * limit
        chart = panel("", label, values, ends, limit)
        chart.limit(limit)
        chart.intervals(at, ends)
        chart.dots(at, values)
        return chart

    charts = [against_limit("Gap (points)", "gap", "interval", settings["max_gap"], 100)]
    for x in in_use:
        charts[0].heading(x, "in use")
    if settings["min_ratio"] and all("ratio" in each for each in points):
        charts.append(
            against_limit("Impact ratio", "ratio", "ratio_interval", settings["min_ratio"], 1)
        )
    scores = np.array([each.get("score", each.get("mcc")) for each in points], dtype=float)
    scores *= 1000 if objective == "cost" else 1
    x_label = f"Tolerance for the gap in {terms.GAP_NAMES[settings['constraint']]}"
    last = panel(x_label, terms.objective_heading(objective), scores)
    last.line(at, scores)
    last.dots(at, scores)
    return [*charts, last]


def view(audit: AuditRecord) -> dict[str, Any]:
    charts = panels(audit) if audit["sections"]["tradeoff"]["points"] else []
    return {"chart": Markup().join(each.svg() for each in charts)}


# Each of the "points" has a tolerance, a gap and an mcc. It may have the gap's "interval", the
# "score" by the entry's "objective", and "in_use".
SECTION = Section("tradeoff", {"tradeoff": {"rows", "points"}}, view=view)
