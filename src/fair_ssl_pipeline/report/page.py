"""Render a stored audit as one HTML page that loads nothing."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from fair_ssl_pipeline.core.intervals import LIMITED_RATES, MIN_SHOWN, RATES
from fair_ssl_pipeline.judging.records import AuditRecord, current
from fair_ssl_pipeline.report import opening, summary, terms
from fair_ssl_pipeline.report.sections import cutoffs, leaderboard, verdict

NOTHING = "–"
SECTION = re.compile(r'<section id="(\w+)">\s*<h2>(.*?)</h2>')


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


def _span(interval: list[float], pattern: str, scale: float) -> str:
    """Two limits, rounded outward to the pattern's last digit, as `terms.limits` does."""
    digits = int(pattern.partition(".")[2][0]) + 2 * ("%" in pattern)
    steps = scale * 10**digits
    low, high = (round(steps * end, 6) for end in interval)
    lower, upper = map(
        _formatted(pattern, scale), (math.floor(low) / steps, math.ceil(high) / steps)
    )
    return f"{lower}\u00a0to {upper}"


def _contents(html: Markup) -> list[tuple[str, Markup]]:
    """The id and the heading of each section. A user's text is escaped, so it cannot match."""
    return [(name, Markup(heading)) for name, heading in SECTION.findall(html)]


def _drawn(audit: AuditRecord) -> dict[str, Any]:
    """A model's plots. A page with none is spared the import of matplotlib."""
    sections, settings = audit["sections"], audit["settings"]
    points = sections.get("tradeoff", {}).get("points")
    bins, records = sections.get("calibration"), sections.get("leaderboard")
    if not (points or bins or records):
        return {"figures": {}}
    from fair_ssl_pipeline.report import plots
    from fair_ssl_pipeline.report.style import inline_svg

    limit, drawn = (settings["constraint"], settings["max_gap"]), {}
    # The verdict's own gap, in every leaderboard that has it.
    has_gap = any("gap" in each for each in records or ())
    gap_column = "gap" if has_gap else plots.GAP_COLUMNS[settings["constraint"]]
    if points:
        objective = sections["tradeoff"].get("objective", "mcc")
        has_ratios = all("ratio" in each for each in points)
        min_ratio = settings["min_ratio"] if has_ratios else None
        drawn["tradeoff"] = plots.tradeoff_plot(points, *limit, objective, min_ratio)
    if bins:
        drawn["calibration"] = plots.calibration_plot(bins)
    if records and len(records) > 1:
        drawn["leaderboard"] = plots.leaderboard_plot(records, *limit, gap_column)
    figures = {name: Markup(inline_svg(figure)) for name, figure in drawn.items()}
    return {"figures": figures, "gap_column": gap_column}


@cache
def environment() -> jinja2.Environment:
    """The templates with their filters. A page extends base.html."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "thousands": _formatted("{:,}"),
        "share": _formatted("{:z.1%}"),
        "points": _formatted("{:z.1f}", 100),
        "ratio": _formatted("{:z.2f}"),
        "score": _formatted("{:z.3f}"),
        "written": lambda value, pattern, scale=1: _formatted(pattern, scale)(value),
        "between": _span,
        "percent": terms.percent,
        "plural": terms.plural,
        "flatten": _flatten,
        "contents": _contents,
    }
    templates.globals |= {"opening": opening, "terms": terms, "wording": summary}
    templates.globals |= {"advice": verdict, "findings": leaderboard, "phrases": terms}
    templates.globals |= {"cutoff_view": cutoffs, "axis": _axis, "MIN_SHOWN": MIN_SHOWN}
    return templates


def render(audit: Mapping[str, Any]) -> str:
    """The page for `AuditResult.to_dict()`."""
    record = current(audit)
    page = environment().get_template("report.html")
    return page.render(
        audit=record,
        settings=record["settings"],
        sections=record["sections"],
        has_any=lambda *names: not record["sections"].keys().isdisjoint(names),
        rates=RATES if record["labeled_rows"] else RATES[:1],
        limited=LIMITED_RATES[record["settings"]["constraint"]],
        **_drawn(record),
    )
