"""A line chart as inline SVG. It needs no plotting library, and takes its look from report.css."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from markupsafe import Markup

WIDTH, HEIGHT = 400, 250
LEFT, RIGHT, TOP, BOTTOM = 40, 34, 34, 44
LOOKS = 4  # report.css has so many


class Line(NamedTuple):
    """One series. A y or an interval of None leaves a hole."""

    name: str
    x: Sequence[float]
    y: Sequence[float | None]
    intervals: Sequence[Sequence[float] | None] = ()


def _ticks(low: float, high: float, most: int) -> list[float]:
    """Round numbers from `low` to `high`."""
    rough = (high - low) / most
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(each * unit for each in (1, 2, 5, 10) if each * unit >= rough)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [each * step for each in range(first, last + 1)]


def _element(tag: str, text: str = "", **attributes: Any) -> Markup:
    written = Markup(" ").join(
        Markup('{}="{}"').format(
            key.rstrip("_").replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else value
        )
        for key, value in attributes.items()
    )
    return Markup("<{0} {1}>{2}</{0}>").format(tag, written, text)


def _runs(x: Sequence[float], y: Sequence[Any]) -> list[list[tuple[float, Any]]]:
    """The stretches with no hole."""
    stretches = groupby(zip(x, y, strict=False), key=lambda point: point[1] is not None)
    return [list(run) for is_given, run in stretches if is_given]


def _series(line: Line, place: Callable[[float, float], str]) -> list[Markup]:
    parts = []
    for run in _runs(line.x, line.intervals):
        outline = [(x, ends[0]) for x, ends in run] + [(x, ends[1]) for x, ends in run[::-1]]
        points = " ".join(place(*each) for each in outline)
        parts.append(_element("polygon", points=points, class_="band"))
    for run in _runs(line.x, line.y):
        points = " ".join(place(*each) for each in (run if len(run) > 1 else run * 2))
        parts.append(_element("polyline", points=points, class_="curve"))
    return parts


def line_chart(
    lines: Sequence[Line],
    *,
    x_label: str,
    y_label: str,
    limit: float | None = None,
    mark: tuple[float, str] | None = None,
    top: float | None = None,
) -> Markup:
    """The lines on an axis from 0, with a level `limit`, an upright `mark` and a legend."""
    xs = [x for line in lines for x in line.x] or [0.0]
    start, end = (min(xs), max(xs)) if max(xs) > min(xs) else (xs[0] - 1, xs[0] + 1)
    ys = [y for line in lines for y in line.y if y is not None]
    highest = top or 1.25 * max([*ys, limit or 0]) or 1

    def across(x: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (x - start) / (end - start)

    def down(y: float) -> float:
        return HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * min(y, highest) / highest

    def level(y: float, look: str) -> Markup:
        return _element("line", x1=LEFT, x2=WIDTH - RIGHT, y1=down(y), y2=down(y), class_=look)

    def text(words: str, x: float, y: float, anchor: str = "middle") -> Markup:
        return _element("text", words, x=x, y=y, text_anchor=anchor)

    parts = [text(y_label, 0, 12, "start"), text(x_label, (WIDTH + LEFT - RIGHT) / 2, HEIGHT - 6)]
    for y in _ticks(0, highest, 6):
        parts += [level(y, "grid"), text(f"{y:.6g}", LEFT - 6, down(y) + 4, "end")]
    for x in _ticks(start, end, 6 if max(-start, end) < 10_000 else 4):
        parts.append(text(f"{x:,.10g}".replace("-", "−"), across(x), down(0) + 17))
    for at, line in enumerate(lines):
        drawn = _series(line, lambda x, y: f"{across(x):.1f},{down(y):.1f}")
        parts.append(_element("g", Markup("").join(drawn), class_=f"look{at % LOOKS}"))
    if limit is not None:
        parts += [level(limit, "limit"), text("limit", WIDTH, down(limit) + 4, "end")]
    if mark is not None:
        x = across(mark[0])
        anchor = "start" if x < 0.25 * WIDTH else "end" if x > 0.8 * WIDTH else "middle"
        parts.append(_element("line", x1=x, x2=x, y1=TOP - 2, y2=down(0), class_="upright"))
        parts.append(text(mark[1], x, TOP - 6, anchor))
    frame = {"viewBox": f"0 0 {WIDTH} {HEIGHT}", "role": "img", "aria_label": y_label}
    chart = _element("svg", Markup("").join(parts), class_="chart", **frame)
    keys = [
        _element("span", line.name, class_=f"look{at % LOOKS}") for at, line in enumerate(lines)
    ]
    return chart + _element("p", Markup(" ").join(keys), class_="legend")
