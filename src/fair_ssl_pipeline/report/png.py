"""Image files, through matplotlib: a `Chart` painted as it is, and the studies' own figures."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon

from fair_ssl_pipeline.files import atomic_path
from fair_ssl_pipeline.report.chart import FONT_SIZE, WIDTH, Chart
from fair_ssl_pipeline.report.style import (
    BLUE,
    FAINT,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
)

PADDING = 14  # pixels round a chart
RC: Any = {
    # Otherwise a group named "$x^2$" is typeset, and one named "$\foo$" raises.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fair-ssl",
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={[BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY]})",
    "grid.color": FAINT,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "savefig.dpi": 150,
}


@contextmanager
def figure(width: float, height: float) -> Iterator[Figure]:
    """A figure of so many inches, to draw on inside the block. It needs no pyplot or display.

    Mathtext is off, so a log axis needs a plain formatter such as `"{x:g}"`.
    """
    with matplotlib.style.context(RC, after_reset=True):
        yield Figure(figsize=(width, height), layout="constrained")


def save(drawn: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure atomically, in the format that the suffix names."""
    with matplotlib.style.context(RC, after_reset=True), atomic_path(path) as scratch:
        drawn.savefig(scratch)


def painted(chart: Chart) -> Figure:
    """A chart's shapes on a figure, for a catalog entry that is an image."""
    width, height = WIDTH + 2 * PADDING, chart.height + 2 * PADDING
    with figure(width / 72, height / 72) as drawn:  # so that a pixel of the chart is a point
        axes = drawn.add_axes((0, 0, 1, 1))
        axes.set(xlim=(-PADDING, width - PADDING), ylim=(height - PADDING, -PADDING))
        axes.set_axis_off()
        for shape in chart.shapes:
            look: Any = {
                "facecolor": (shape.color, shape.fill or 0),
                "edgecolor": shape.color,
                "linewidth": shape.stroke,
                "linestyle": (0, np.divide(shape.dashes, shape.stroke)) if shape.dashes else "-",
            }
            if shape.radius:
                for centre in shape.points:
                    axes.add_artist(Circle(centre, shape.radius, **look))
            else:
                axes.add_artist(Polygon(shape.points, closed=shape.fill is not None, **look))
        for text in chart.texts:
            side = {"start": "left", "middle": "center", "end": "right"}[text.anchor]
            axes.text(text.x, text.y, text.words, ha=side, color=text.color, size=FONT_SIZE)
        drawn.set_layout_engine("none")
    return drawn
