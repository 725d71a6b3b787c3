import re

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from fair_ssl_pipeline.report import chart, png, style
from fair_ssl_pipeline.report.chart import Chart
from fair_ssl_pipeline.report.sections import tradeoff
from fair_ssl_pipeline.report.sections.leaderboard import leaderboard_chart


def read_off(drawn, shape):
    """The values at which a reader sees a shape's points, going by the y axis's labels."""
    ticks = [each for each in drawn.texts if each.anchor == "end" and each.x < chart.LEFT]
    values = [float(each.words.replace("−", "-")) for each in ticks]
    return np.polyval(np.polyfit([each.y - 4 for each in ticks], values, 1), shape.points[:, 1])


def test_a_line_stands_at_its_values_and_a_blank_leaves_a_hole():
    values = [-3, 4, None, 8, 2, np.nan, 7]
    drawn = Chart("x", "y", (0, 6), chart.extent(values))
    drawn.line(range(7), values)
    runs = [read_off(drawn, each) for each in drawn.shapes if each.color == style.BLUE]
    assert [each.round(6).tolist() for each in runs] == [[-3, 4], [8, 2], [7]]
    assert "nan" not in drawn.svg()


@pytest.mark.parametrize("values", [[], [0, 0], [None], [1e-9], [-0.2], [3e9]])
def test_any_values_give_an_axis_that_holds_them_and_zero(values):
    low, high = chart.extent(values)
    assert all(low <= each < high for each in (0, *values) if each is not None)
    assert 2 <= len(chart.round_ticks(low, high)) <= 7


def test_the_trade_off_runs_along_the_tolerances_however_noisy_the_gaps():
    points = [{"tolerance": t, "gap": g, "mcc": 0.3} for t, g in [(0, 0.1), (0.05, 0), (1, 0.04)]]
    settings = {"constraint": "demographic_parity", "max_gap": 0.05, "min_ratio": None}
    gaps, scores = tradeoff.panels(
        {"sections": {"tradeoff": {"points": points}}, "settings": settings}
    )
    (dots,) = (each for each in gaps.shapes if each.radius)
    assert read_off(gaps, dots) == pytest.approx([10, 0, 4])
    labels = [each.words for each in scores.texts if each.x in dots.points[:, 0]]
    assert labels[:3] == ["0", "0.05", "none"]


def test_a_method_keeps_its_look_and_every_marker_can_be_drawn():
    assert style.method_style("FairSwiRL") == style.method_style("fairswirl_group_aware")
    variants = style.method_styles(["cgl_mfd", "pseudo_mfd", "random_mfd"])
    assert [len({look[key] for look in variants}) for key in ("color", "marker")] == [1, 3]
    assert len({style.method_style(name)["color"] for name in style.METHODS}) == len(style.METHODS)
    markers = {marker for _, marker in style.METHODS.values()} | set(style.OTHER_MARKERS)
    assert markers == {"o", *chart.POLYGONS}


def test_a_name_stays_text_in_a_page_and_in_an_image(tmp_path):
    name = r"<b>$\nonsense{$"
    drawn = leaderboard_chart([{"model": name, "mcc": 0.3, "sad": 0.1}], "demographic_parity", 0.05)
    png.save(png.painted(drawn), tmp_path / "plot.svg")
    for text in (drawn.svg(), (tmp_path / "plot.svg").read_text("utf-8")):
        assert r"&lt;b&gt;$\nonsense{$" in re.findall(r">([^<]*)</text>", text)


def test_an_image_has_a_shape_where_the_page_has_it(tmp_path):
    drawn = Chart("x", "y", (0, 1), (0, 1))
    drawn.dots([0.2], [0.9], style.VERMILION, "s", radius=6)
    png.save(png.painted(drawn), tmp_path / "plot.png")
    image = imread(tmp_path / "plot.png")[..., :3]
    found = np.argwhere(np.isclose(image, to_rgb(style.VERMILION), atol=0.01).all(axis=2))
    zoom = image.shape[1] / (chart.WIDTH + 2 * png.PADDING)
    centre = found.mean(axis=0)[::-1] / zoom - png.PADDING
    assert centre == pytest.approx(drawn.shapes[-1].points.mean(axis=0), abs=1)
