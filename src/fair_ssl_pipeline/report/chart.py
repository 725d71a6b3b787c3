"""The one way to draw: a chart lays out plain shapes, and writes them as inline SVG.

It needs no plotting library, whose import would slow every audit. `png.py` paints the same shapes.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from fair_ssl_pipeline.report.style import BLUE, FAINT, INK, MUTED
from fair_ssl_pipeline.report.terms import written

# In pixels. A chart is narrow enough to read on a phone.
WIDTH, LEFT, RIGHT, TOP = 400, 44, 366, 34
FONT_SIZE, LETTER_WIDTH, LINE_HEIGHT = 12.5, 7, 18
DASHED = (5, 4)
LEGEND_COLUMN, MAX_LEGEND_LETTERS = WIDTH // 3, 48
# The markers of `style` but the circle: their corners, how many degrees the first lies from the
# top, and for a star, how far out its inner corners reach.
POLYGONS = {
    **{"^": (3, 0, 0), ">": (3, 90, 0), "v": (3, 180, 0), "<": (3, 270, 0)},
    **{"D": (4, 0, 0), "s": (4, 45, 0), "p": (5, 0, 0), "h": (6, 0, 0), "H": (6, 0, 0.55)},
    **{"d": (3, 0, 0.3), "P": (4, 0, 0.4), "X": (4, 45, 0.4), "*": (5, 0, 0.45)},
}

Dashes = tuple[float, ...]  # pixels on and off; none for a solid line


class Shape(NamedTuple):
    """A line through points. With a fill it is a polygon, and with a radius, a circle at each."""

    points: np.ndarray  # (n, 2) pixels from the top left
    color: str
    stroke: float = 0  # the line's width
    fill: float | None = None  # its opacity
    dashes: Dashes = ()
    radius: float = 0


class Text(NamedTuple):
    """Words that are never read as markup or as maths."""

    words: str
    x: float
    y: float
    anchor: str = "middle"  # or "start" or "end"
    color: str = INK


def extent(*values: ArrayLike | None, margin: float = 0.08) -> tuple[float, float]:
    """An axis for these values. It reaches 0, so that noise does not look like a difference."""
    known = np.concatenate([[0.0], *(np.array(each, dtype=float).ravel() for each in values)])
    low, high = np.nanmin(known), np.nanmax(known)
    room = margin * (high - low) or 1.0
    return (low - room if low else 0.0), high + room


def round_ticks(low: float, high: float, pattern: str = "{:z,.10g}") -> dict[float, str]:
    """Round numbers from `low` to `high`, with their labels. Long numbers get more room."""
    rough = (high - low) / (6 if max(-low, high) < 10_000 else 4)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(each * unit for each in (1, 2, 5, 10) if each * unit >= rough)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return {at * step: written(at * step, pattern) for at in range(first, last + 1)}


class Chart:
    """Two axes to draw on, in the data's units. A value of None or NaN leaves a hole.

    Whatever is drawn with a `name` gets a key in the legend.
    """

    def __init__(
        self,
        x_label: str,
        y_label: str,
        x_range: tuple[float, float],
        y_range: tuple[float, float],
        *,
        x_ticks: Mapping[float, str] | None = None,
        y_ticks: Mapping[float, str] | None = None,
        plot_height: int = 172,
    ) -> None:
        self.title = f"{y_label} by {x_label}" if x_label else y_label
        self._x_range, self._y_range, self._bottom = x_range, y_range, TOP + plot_height
        self.shapes: list[Shape] = []
        self.texts = [Text(y_label, 0, 12, "start")]
        for y, label in (round_ticks(*y_range) if y_ticks is None else y_ticks).items():
            ends = self._pixels(x_range, [y, y])
            self.shapes.append(Shape(ends, MUTED if y == 0 else FAINT, 1))
            self.texts.append(Text(label, LEFT - 6, ends[0, 1] + 4, "end", MUTED))
        if y_range[0]:
            self.shapes.append(Shape(self._pixels(x_range, [y_range[0]] * 2), FAINT, 1))
        ticks = round_ticks(*x_range) if x_ticks is None else x_ticks
        # Labels that would touch take two rows in turn.
        is_crowded = LETTER_WIDTH * sum(len(each) + 1 for each in ticks.values()) > RIGHT - LEFT
        rows = 2 if is_crowded else 1
        for at, (x, label) in enumerate(ticks.items()):
            foot = self._pixels([x], [y_range[0]])[0]
            self.shapes.append(Shape(foot + np.array([[0, 0], [0, 4]]), MUTED, 1))
            self.texts.append(Text(label, foot[0], foot[1] + 17 + 13 * (at % rows), color=MUTED))
        self.height = self._bottom + 10 + 13 * rows
        if x_label:
            self.height += LINE_HEIGHT + 2
            self.texts.append(Text(x_label, (LEFT + RIGHT) / 2, self.height - 6))
        self._legend_x = math.inf  # where the next key starts

    def line(
        self,
        x: ArrayLike,
        y: ArrayLike,
        color: str = BLUE,
        dashes: Dashes = (),
        *,
        width: float = 2,
        name: str = "",
    ) -> None:
        """Join the points. One with no neighbour is a dot."""
        points = self._pixels(x, y)
        for run in _runs(points[:, 1]):
            dot = Shape(points[run], color, fill=1, radius=2)
            self.shapes.append(
                Shape(points[run], color, width, None, dashes) if len(run) > 1 else dot
            )
        if name:
            self.shapes.append(Shape(self._key(name, (-8, 0), (8, 0)), color, width, None, dashes))

    def band(
        self, x: ArrayLike, ends: ArrayLike, color: str = BLUE, fill: float = 0.14, name: str = ""
    ) -> None:
        """Shade between the lower and the upper end at each x."""
        lower, upper = (self._pixels(x, each) for each in np.array(ends, dtype=float).T)
        for run in _runs(lower[:, 1] + upper[:, 1]):
            self.shapes.append(Shape(np.vstack([lower[run], upper[run[::-1]]]), color, fill=fill))
        if name:
            box = self._key(name, (-8, -5), (8, -5), (8, 5), (-8, 5))
            self.shapes.append(Shape(box, color, fill=fill))

    def intervals(self, x: ArrayLike, ends: ArrayLike) -> None:
        """A bar from the lower to the upper end at each x."""
        for at, pair in zip(np.asarray(x), np.array(ends, dtype=float), strict=True):
            if not np.isnan(pair).any():
                self.line([at, at], pair)

    def dots(
        self,
        x: ArrayLike,
        y: ArrayLike,
        color: str = BLUE,
        marker: str = "o",
        *,
        radius: float = 3.5,
        fill: float = 1,
        name: str = "",
    ) -> None:
        """A marker at each point. With a fill of 0 it is hollow."""
        points = self._pixels(x, y)
        points = points[~np.isnan(points).any(axis=1)]
        if name:
            points = np.vstack([points, self._key(name, (0, 0))])
        stroke = 0 if fill else 1.3
        if marker == "o":
            self.shapes.append(Shape(points, color, stroke, fill, radius=radius))
        else:
            outline = 1.4 * radius * _outline(*POLYGONS[marker])
            self.shapes += [Shape(centre + outline, color, stroke, fill) for centre in points]

    def limit(self, y: float | None) -> None:
        """A dashed level line, if there is a limit."""
        if y is not None:
            ends = self._pixels(self._x_range, [y, y])
            self.shapes.append(Shape(ends, INK, 1.3, None, DASHED))
            self.texts.append(Text("limit", WIDTH, ends[0, 1] + 4, "end"))

    def upright(self, x: float, label: str, dashes: Dashes = ()) -> None:
        """An upright line, with its label on top."""
        self.shapes.append(Shape(self._pixels([x, x], self._y_range), INK, 1.2, None, dashes))
        self.heading(x, label)

    def heading(self, x: float, label: str) -> None:
        """Words above the plot, kept within its width."""
        half = LETTER_WIDTH * len(label) / 2
        self.texts.append(
            Text(label, np.clip(self._pixels([x], [0])[0, 0], half, WIDTH - half), TOP - 5)
        )

    def svg(self) -> Markup:
        """The chart as an element of a page, with its text escaped."""
        text = Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>')
        parts = [*map(_svg_shape, self.shapes)]
        parts += [text.format(*each[1:], each.words) for each in self.texts]
        frame = Markup(
            '<svg class="chart" viewBox="0 0 {} {}" font-size="{}" role="img" aria-label="{}">'
        ).format(WIDTH, self.height, FONT_SIZE, self.title)
        return frame + Markup().join(parts) + Markup("</svg>")

    def _pixels(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """(n, 2). A value past the end of an axis stays at that end."""
        across = np.interp(np.array(x, dtype=float), self._x_range, (LEFT, RIGHT))
        down = np.interp(np.array(y, dtype=float), self._y_range, (self._bottom, TOP))
        return np.column_stack([across, down])

    def _key(self, name: str, *offsets: tuple[float, float]) -> np.ndarray:
        """Add a name to the legend, and return the pixels at these offsets from its key."""
        if len(name) > MAX_LEGEND_LETTERS:
            name = name[: MAX_LEGEND_LETTERS - 1] + "…"
        width = 24 + LETTER_WIDTH * len(name)
        if self._legend_x + width > WIDTH:
            self._legend_x, self.height = 0, self.height + LINE_HEIGHT
        x, y = self._legend_x, self.height - 4
        self.texts.append(Text(name, x + 22, y, "start"))
        self._legend_x += LEGEND_COLUMN * math.ceil(width / LEGEND_COLUMN)
        return np.array(offsets) + np.array([x + 9, y - 4])


def _runs(values: np.ndarray) -> list[np.ndarray]:
    """The positions of each stretch that has no NaN."""
    known = np.flatnonzero(~np.isnan(values))
    return np.split(known, np.flatnonzero(np.diff(known) > 1) + 1) if len(known) else []


def _outline(corners: int, degrees: float, inner: float) -> np.ndarray:
    radii = np.tile([1, inner] if inner else [1], corners)
    angles = np.radians(degrees) + np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    return radii[:, None] * np.column_stack([np.sin(angles), -np.cos(angles)])


def _svg_shape(shape: Shape) -> Markup:
    look: dict[str, Any] = {
        "fill": shape.color,
        "fill-opacity": shape.fill or 0,
        "stroke": shape.color,
        "stroke-width": shape.stroke,
        "stroke-dasharray": " ".join(map(str, shape.dashes)) or "none",
    }
    if shape.radius:
        circle = '<circle cx="{:.1f}" cy="{:.1f}" r="{}"/>'
        drawn = "".join(circle.format(x, y, shape.radius) for x, y in shape.points)
    else:
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in shape.points)
        drawn = f'<{"polyline" if shape.fill is None else "polygon"} points="{points}"/>'
    attributes = Markup(" ").join(Markup('{}="{}"').format(*each) for each in look.items())
    return Markup("<g {}>{}</g>").format(attributes, Markup(drawn))
