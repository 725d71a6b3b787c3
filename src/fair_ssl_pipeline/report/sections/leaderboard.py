"""The models that were compared, and every alternative that was tried."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report import terms
from fair_ssl_pipeline.report.chart import DASHED, Chart, extent
from fair_ssl_pipeline.report.section import Section
from fair_ssl_pipeline.report.style import INK, method_styles
from fair_ssl_pipeline.report.terms import plural, points

# How `why_not` starts for a model that only `selection.explainable_only` keeps out.
NO_REASONS = "gives no reasons"
# Where a leaderboard has no "gap", its name for the gap that each constraint limits.
GAP_COLUMNS = {
    "demographic_parity": "sad",
    "equal_opportunity": "equal_opportunity",
    "equalized_odds": "deo_max",
}


def _merit(tried: Mapping[str, Any]) -> float:
    return tried["validation_score"] * (-1 if tried["objective"] == "cost" else 1)


def _measured(audit: AuditRecord) -> tuple[Any, list[Any]]:
    """The selected candidate and the others, of those that have both figures."""
    scored = [
        each
        for each in audit["sections"]["alternatives"]
        if None not in (each["validation_score"], each["validation_gap"])
    ]
    chosen = next((each for each in scored if each["selected"]), None)
    return chosen, [each for each in scored if chosen and each is not chosen]


def fairer_candidates(audit: AuditRecord) -> list[Any]:
    """The candidates with a smaller gap than the selected one, and as good an objective."""
    chosen, others = _measured(audit)
    return [
        each
        for each in others
        if each["validation_gap"] < chosen["validation_gap"] and _merit(each) >= _merit(chosen)
    ]


def describe_alternatives(audit: AuditRecord) -> list[str]:
    """Whether a fairer candidate did as well, and what a model with no reasons would gain."""
    chosen, others = _measured(audit)
    if not others:
        return []
    objective, count = chosen["objective"], len(fairer_candidates(audit))
    name = terms.objective_name(objective)
    said = [
        f"Of {plural(len(others), 'other candidate')}, {count or 'none'} had a smaller gap with no "
        f"worse {name} on the validation rows."
        + (" Small differences may be chance." if count else "")
    ]
    if barred := [each for each in others if (each["why_not"] or "").startswith(NO_REASONS)]:
        best = max(barred, key=_merit)
        gain, way = _merit(best) - _merit(chosen), "lower" if objective == "cost" else "raise"
        would = f"not {way} {name}"
        if gain > 0:
            would = f"{way} {name} by {terms.objective_value(gain, objective)}"
        said.append(
            "Only a model that gives reasons may be selected. The best that gives none, "
            f"{best['model']}, would {would} on those rows, with a gap of "
            f"{points(best['validation_gap'])} points against {points(chosen['validation_gap'])}."
        )
    return said


def _gap_column(records: Sequence[Mapping[str, Any]], constraint: str) -> str:
    return "gap" if any("gap" in each for each in records) else GAP_COLUMNS[constraint]


def leaderboard_chart(
    records: Sequence[Mapping[str, Any]], constraint: str, max_gap: float | None
) -> Chart:
    """Each model's MCC against its gap. The selected one is ringed; ineligible ones are hollow."""
    gap = _gap_column(records, constraint)
    models = [each for each in records if pd.notna(each.get(gap)) and pd.notna(each.get("mcc"))]
    names = [str(each["model"]) for each in models]
    gaps, scores = [100 * each[gap] for each in models], [each["mcc"] for each in models]
    x_label = f"Gap in {terms.GAP_NAMES[constraint]} (points)"
    x_range, y_range = extent(gaps, 100 * (max_gap or 0)), extent(scores, 0.1)
    chart = Chart(x_label, "MCC", x_range, y_range, plot_height=220)
    if max_gap is not None:
        chart.upright(100 * max_gap, "limit", DASHED)
    for at, look in enumerate(method_styles(names)):
        x, y, fill = gaps[at], scores[at], 1 if models[at].get("eligible", True) else 0
        chart.dots(x, y, look["color"], look["marker"], radius=4.5, fill=fill, name=names[at])
        if models[at].get("selected"):
            chart.dots(x, y, INK, radius=10, fill=0)
    return chart


def view(audit: AuditRecord) -> dict[str, Any]:
    records = audit["sections"].get("leaderboard", [])
    constraint, max_gap = audit["settings"]["constraint"], audit["settings"]["max_gap"]
    return {
        "gap_column": _gap_column(records, constraint),
        "chart": len(records) > 1 and leaderboard_chart(records, constraint, max_gap).svg(),
        "fairer_candidates": fairer_candidates,
        "describe_alternatives": describe_alternatives,
    }


SECTION = Section(
    "leaderboard",
    {
        "model": {"name", "reason", "group_aware"},
        "leaderboard": set(),  # the rows of leaderboard.csv, as mappings
        "alternatives": set(),  # the rows of alternatives.csv, as mappings
    },
    view=view,
)
