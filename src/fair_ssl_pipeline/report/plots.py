"""The report's figures. Each is narrow enough to read on a phone."""

from collections.abc import Iterable, Mapping
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fair_ssl_pipeline.report import terms
from fair_ssl_pipeline.report.style import BLUE, FAINT, INK, MUTED, figure, method_styles
from fair_ssl_pipeline.report.terms import GAP_NAMES

WIDTH, HEIGHT = 4.2, 3.0
# The leaderboard's name for the gap that each constraint limits.
GAP_COLUMNS = {
    "demographic_parity": "sad",
    "equal_opportunity": "equal_opportunity",
    "equalized_odds": "deo_max",
}


def _gap_axes(axes: Axes, constraint: str, max_gap: float | None) -> None:
    """Label MCC against the gap, and mark its limit if it has one. Call it after plotting."""
    if max_gap is not None:
        axes.axvline(100 * max_gap, color=INK, linestyle="--", linewidth=1)
        top = ("data", "axes fraction")
        axes.annotate("limit", (100 * max_gap, 1.02), xycoords=top, ha="center")
    # Both axes reach 0, so that noise does not look like a difference.
    axes.update_datalim([(0, 0), (0, 0.1)])
    axes.margins(0.06)
    axes.set(xlabel=f"Gap in {GAP_NAMES[constraint]} (points)", ylabel="MCC")


def _drawable(records: Iterable[Mapping[str, Any]], gap: str) -> list[Mapping[str, Any]]:
    return [each for each in records if pd.notna(each.get(gap)) and pd.notna(each.get("mcc"))]


def leaderboard_plot(
    records: Iterable[Mapping[str, Any]],
    constraint: str,
    max_gap: float | None,
    gap: str | None = None,
) -> Figure:
    """Each model's MCC against its gap. The selected one is ringed; ineligible ones are hollow.

    `gap` names the records' key, if that is not the constraint's own of `GAP_COLUMNS`.
    """
    gap = gap or GAP_COLUMNS[constraint]
    models = _drawable(records, gap)
    with figure(WIDTH, HEIGHT + 0.19 * np.ceil(len(models) / 2)) as drawn:
        axes = drawn.subplots()
        handles = []
        looks = method_styles(str(model["model"]) for model in models)
        for model, look in zip(models, looks, strict=True):
            at = 100 * model[gap], model["mcc"]
            look.update(linestyle="", fillstyle="full" if model.get("eligible", True) else "none")
            handles += axes.plot(*at, markersize=7, **look)
            if model.get("selected"):
                axes.plot(*at, marker="o", markersize=15, fillstyle="none", color=INK)
        _gap_axes(axes, constraint, max_gap)
        if models:
            names = [shorten(str(model["model"]).replace("_", " "), 32) for model in models]
            drawn.legend(handles, names, loc="outside lower center", ncols=2, fontsize=8)
    return drawn


def _against_limit(
    axes: Axes, curve: list[Mapping[str, Any]], keys: tuple[str, str], limit: Any, scale: float
) -> None:
    """Each point's figure and interval, which `keys` name, and the limit if there is one."""
    at, values = np.arange(len(curve)), [each.get(keys[0]) for each in curve]
    ends = [each.get(keys[1], [np.nan] * 2) for each in curve]
    axes.vlines(at, *(scale * np.array(ends, dtype=float).reshape(-1, 2).T), color=BLUE)
    axes.plot(at, scale * np.array(values, dtype=float), "o", color=BLUE, markersize=4)
    if limit is not None:
        axes.axhline(scale * limit, color=INK, linestyle="--", linewidth=1)
        axes.annotate("limit", (1.01, scale * limit), xycoords=axes.get_yaxis_transform())


def tradeoff_plot(
    points: Iterable[Mapping[str, Any]],
    constraint: str,
    max_gap: float | None,
    objective: str = "mcc",
    min_ratio: float | None = None,
) -> Figure:
    """The gap and the objective at each tolerance, from the tightest rule to the loosest.

    Each has its own panel: drawn against each other, two noisy figures give a tangle.
    """
    curve = [each for each in points if pd.notna(each.get("gap"))]
    at, has_ratio = np.arange(len(curve)), min_ratio is not None
    scores = np.array([each.get("score", each.get("mcc")) for each in curve], dtype=float)
    with figure(WIDTH, HEIGHT + 0.6 + has_ratio) as drawn:
        above, *between, below = drawn.subplots(2 + has_ratio, sharex=True)
        _against_limit(above, curve, ("gap", "interval"), max_gap, 100)
        for axes in between:
            _against_limit(axes, curve, ("ratio", "ratio_interval"), min_ratio, 1)
            axes.set(ylabel="Impact ratio")
        scale = 1000 if objective == "cost" else 1
        below.plot(at, scale * scores, "o-", color=BLUE, markersize=4)
        for axes in drawn.axes:
            # Each reaches 0, so that noise does not look like a difference.
            axes.update_datalim([(0, 0)])
            axes.margins(0.08, 0.12)
            axes.grid(visible=False, axis="x")
        for place in at[[bool(each.get("in_use")) for each in curve]]:
            top = above.get_xaxis_transform()
            above.annotate("in use", (place, 1.03), xycoords=top, ha="center")
            for axes in drawn.axes:
                axes.axvspan(place - 0.4, place + 0.4, color=FAINT, zorder=0)
        below.set_xticks(at, [terms.tolerance(each.get("tolerance")) for each in curve], size=7.5)
        above.set(ylabel="Gap (points)")
        below.set(xlabel=f"Tolerance for the gap in {GAP_NAMES[constraint]}")
        below.set(ylabel=terms.objective_heading(objective))
    return drawn


def calibration_plot(bins: list[dict[str, Any]]) -> Figure:
    """The observed share of favourable outcomes against the predicted one."""
    with figure(WIDTH, HEIGHT) as drawn:
        axes = drawn.subplots()
        axes.plot([0, 1], [0, 1], color=MUTED, linestyle="--", linewidth=1)
        predicted = [each["predicted"] for each in bins]
        lower, upper = np.transpose([each["interval"] for each in bins])
        axes.vlines(predicted, lower, upper, color=BLUE)
        axes.plot(predicted, [each["observed"] for each in bins], "o", color=BLUE, markersize=4)
        axes.set(xlabel="Predicted probability", ylabel="Observed share")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:.0%}")
    return drawn
