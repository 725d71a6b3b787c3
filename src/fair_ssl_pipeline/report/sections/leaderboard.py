"""The models that were compared, and every alternative that was tried."""

from collections.abc import Mapping
from typing import Any

from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report import terms
from fair_ssl_pipeline.report.section import Section
from fair_ssl_pipeline.report.terms import plural, points

# How `why_not` starts for a model that only `selection.explainable_only` keeps out.
NO_REASONS = "gives no reasons"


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


def view(audit: AuditRecord) -> dict[str, Any]:
    from fair_ssl_pipeline.report import plots, style

    records, settings = audit["sections"].get("leaderboard", []), audit["settings"]
    # The verdict's own gap, in every leaderboard that has it.
    has_gap = any("gap" in each for each in records)
    gap_column = "gap" if has_gap else plots.GAP_COLUMNS[settings["constraint"]]
    limit = settings["constraint"], settings["max_gap"]
    return {
        "gap_column": gap_column,
        "chart": len(records) > 1
        and style.inline_svg(plots.leaderboard_plot(records, *limit, gap_column)),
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
