"""Render a stored audit as one HTML page that loads nothing."""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from fair_ssl_pipeline.auditing.records import AuditRecord, current
from fair_ssl_pipeline.auditing.report import opening, plots, terms, wording
from fair_ssl_pipeline.auditing.report.style import inline_svg
from fair_ssl_pipeline.intervals import LIMITED_RATES, MIN_SHOWN, RATES

NOTHING = "–"


def _formatted(pattern: str, scale: float = 1) -> Any:
    """A filter that formats a number, and shows a dash where there is none."""

    def show(value: Any) -> str:
        if not isinstance(value, int | float):
            return NOTHING
        return pattern.format(value * scale).replace("-", "−")

    return show


def _axis(groups: list[dict[str, Any]], rate: str) -> tuple[float, float]:
    """The round range that holds every judged group's interval for this rate."""
    drawn = [each for each in groups if each["status"] == "judged" and each[rate] is not None]
    lowest = min((each[f"{rate}_lower"] for each in drawn), default=0)
    highest = max((each[f"{rate}_upper"] for each in drawn), default=1)
    return math.floor(lowest * 10) / 10, math.ceil(highest * 10) / 10


def _flatten(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _figures(audit: AuditRecord) -> dict[str, Markup]:
    sections = audit["sections"]
    limit = audit["settings"]["constraint"], audit["settings"]["max_gap"]
    drawn = {}
    if points := sections.get("tradeoff", {}).get("points"):
        drawn["tradeoff"] = plots.tradeoff_plot(points, *limit)
    if bins := sections.get("calibration"):
        drawn["calibration"] = plots.calibration_plot(bins)
    if records := sections.get("leaderboard"):
        drawn["leaderboard"] = plots.leaderboard_plot(records, *limit)
    return {name: Markup(inline_svg(figure)) for name, figure in drawn.items()}


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "thousands": _formatted("{:,}"),
        "share": _formatted("{:z.1%}"),
        "points": _formatted("{:z.1f}", 100),
        "ratio": _formatted("{:z.2f}"),
        "score": _formatted("{:z.3f}"),
        "percent": terms.percent,
        "plural": terms.plural,
        "flatten": _flatten,
    }
    environment.globals |= {"opening": opening, "terms": terms, "wording": wording}
    environment.globals |= {"axis": _axis, "MIN_SHOWN": MIN_SHOWN}
    return environment.get_template("report.html")


def render(audit: Mapping[str, Any]) -> str:
    """The page for `AuditResult.to_dict()`."""
    record = current(audit)
    constraint = record["settings"]["constraint"]
    return _template().render(
        audit=record,
        settings=record["settings"],
        sections=record["sections"],
        figures=_figures(record),
        rates=RATES if record["labeled_rows"] else RATES[:1],
        limited=LIMITED_RATES[constraint],
        gap_column=plots.GAP_COLUMNS[constraint],
    )
