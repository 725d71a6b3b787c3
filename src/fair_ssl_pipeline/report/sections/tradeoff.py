"""The same model at each of its tolerances."""

from typing import Any

from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report.section import Section


def view(audit: AuditRecord) -> dict[str, Any]:
    from fair_ssl_pipeline.report import plots, style

    section, settings = audit["sections"]["tradeoff"], audit["settings"]
    points, limit = section["points"], (settings["constraint"], settings["max_gap"])
    min_ratio = settings["min_ratio"] if all("ratio" in each for each in points) else None
    objective = section.get("objective", "mcc")
    return {
        "chart": points
        and style.inline_svg(plots.tradeoff_plot(points, *limit, objective, min_ratio))
    }


# Each of the "points" has a tolerance, a gap and an mcc. It may have the gap's "interval", the
# "score" by the entry's "objective", and "in_use".
SECTION = Section("tradeoff", {"tradeoff": {"rows", "points"}}, view=view, is_half_width=True)
