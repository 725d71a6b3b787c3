"""What fairness cost and what the alternatives showed, in sentences."""

from collections.abc import Mapping
from typing import Any

from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report import terms
from fair_ssl_pipeline.report.terms import plural, points

# How `why_not` starts for a model that only `selection.explainable_only` keeps out.
NO_REASONS = "gives no reasons"


def in_people(audit: AuditRecord) -> str:
    """How the decisions differ from the same model's with no constraint; empty with none."""
    good, bad = terms.outcomes(audit)
    frames = {
        "selected": ("selects", "people"),
        "wrongly_selected": ("selects", f"with {bad}"),
        "missed": ("misses", f"with {good}"),
        "wrong": ("decides", "people wrongly"),
    }
    section, said, is_clear = audit["sections"]["outcomes"], [], False
    for line in section["lines"]:
        if line["name"] in frames and (change := line.get("change")):
            size, (verb, whom) = round(1000 * change["value"]), frames[line["name"]]
            count = (
                f"{abs(size)} {'more' if size > 0 else 'fewer'}" if size else "no more and no fewer"
            )
            said.append(f"{verb} {count} {whom}")
            if line["name"] != "selected":
                is_clear |= change["interval"][0] > 0 or change["interval"][1] < 0
    if not said:
        return ""
    text = f"With the fairness constraint, out of every 1,000 this model {said[0]}."
    if said[1:]:
        it = "Among approved rows alone, it" if "approved_only" in audit["sections"] else "It"
        text += f" {it} {', and '.join(said[1:])}."
    if section["lines"][-1]["name"] not in ("selected", "decided") and not is_clear:
        known = plural(section["labeled_rows"], "known outcome")
        text += f" On {known}, that change in errors may be chance."
    return text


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


def fairer(audit: AuditRecord) -> list[Any]:
    """The candidates with a smaller gap than the selected one, and as good an objective."""
    chosen, others = _measured(audit)
    return [
        each
        for each in others
        if each["validation_gap"] < chosen["validation_gap"] and _merit(each) >= _merit(chosen)
    ]


def of_alternatives(audit: AuditRecord) -> list[str]:
    """Whether a fairer candidate did as well, and what a model with no reasons would gain."""
    chosen, others = _measured(audit)
    if not others:
        return []
    objective, count = chosen["objective"], len(fairer(audit))
    name = terms.measure(objective)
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
            would = f"{way} {name} by {terms.amount(gain, objective)}"
        said.append(
            "Only a model that gives reasons may be selected. The best that gives none, "
            f"{best['model']}, would {would} on those rows, with a gap of "
            f"{points(best['validation_gap'])} points against {points(chosen['validation_gap'])}."
        )
    return said
