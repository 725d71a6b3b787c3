"""The pieces that the studies' figures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fair_ssl_pipeline.report import png, style
from fair_ssl_pipeline.research.studies.document import title


def looks(models: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each model's style, and its title as the label."""
    styles = zip(models, style.method_styles(models), strict=True)
    return {model: look | {"label": title(model)} for model, look in styles}


def curve(
    axes: Axes, cells: pd.DataFrame, x: str, y: str, look: dict[str, Any], band: bool = True
) -> None:
    """The mean of y over seeds, with a band of one standard deviation."""
    by_x = cells.groupby(x, sort=False)[y]
    mean, deviation = by_x.mean(), by_x.std()
    if pd.api.types.is_numeric_dtype(mean.index):
        mean, deviation = mean.sort_index(), deviation.sort_index()
    axes.plot(mean.index, mean, markersize=4.5, linewidth=1.4, **look)
    if band:
        low, high = mean - deviation, mean + deviation
        axes.fill_between(mean.index, low, high, color=look["color"], alpha=0.13, linewidth=0)


def count_axis(axes: Axes, values: pd.Series) -> None:
    """A log axis, labeled at as many of `values` as have room."""
    positions = np.sort(values.unique())
    ticks, room = [positions[-1]], np.log(positions[-1] / positions[0]) / 8
    for position in positions[-2::-1]:
        if np.log(ticks[-1] / position) >= room:
            ticks.append(position)
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    axes.minorticks_off()


def legend(figure: Figure, columns: int = 6) -> None:
    """One legend above the panels, with each label once."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        entries |= {
            label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
    place: dict[str, Any] = {"loc": "outside upper center", "ncols": columns}
    figure.legend(list(entries.values()), list(entries), **place)


def heat_maps(cells: pd.DataFrame, rows: Sequence[str]) -> Figure:
    """For each model in `rows`, accuracy and DEO over group shares and epochs. Darker is better."""
    by_place = cells[cells["model"].isin(rows)].groupby(["model", "epochs", "group_share"])
    with png.figure(9, 0.4 + len(rows) * (0.85 + 0.4 * cells["epochs"].nunique())) as figure:
        panels = figure.subplots(len(rows), 2, squeeze=False)
        for column, (name, sign) in zip(panels.T, [("accuracy", 1), ("deo_max", -1)], strict=True):
            means, deviations = 100 * by_place[name].mean(), 100 * by_place[name].std()
            darkness = sign * means - (sign * means).min()
            darkness /= darkness.max() or 1
            for axes, model in zip(column, rows, strict=True):
                _heat_map(axes, *(each[model].unstack() for each in (darkness, means, deviations)))
                axes.set_title(f"{title(model)}: {title(name)}, %", fontsize=9.5)
            column[-1].set_xlabel("Training rows with a known group")
        for axes in panels[:, 0]:
            axes.set_ylabel("Epochs")
        figure.suptitle("Mean ± standard deviation over seeds. Darker is better.", fontsize=9)
    return figure


def _heat_map(
    axes: Axes, darkness: pd.DataFrame, mean: pd.DataFrame, deviation: pd.DataFrame
) -> None:
    axes.imshow(darkness, cmap="Purples", vmin=-0.1, vmax=1, aspect="auto")
    axes.set_xticks(range(mean.shape[1]), [f"{100 * share:g}%" for share in mean.columns])
    axes.set_yticks(range(len(mean)), [str(epochs) for epochs in mean.index])
    axes.grid(False)
    for (row, column), value in np.ndenumerate(mean.to_numpy()):
        text = "failed" if np.isnan(value) else f"{value:.1f}"
        if pd.notna(spread := deviation.iat[row, column]):
            text += f" ± {spread:.1f}"
        color = "white" if darkness.iat[row, column] > 0.58 else "black"
        axes.text(column, row, text, ha="center", va="center", color=color, fontsize=8.5)
