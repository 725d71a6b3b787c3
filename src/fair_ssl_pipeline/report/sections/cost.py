"""What fairness cost: the decisions beside those of a model with no fairness constraint."""

from typing import Any

import numpy as np

from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report import terms
from fair_ssl_pipeline.report.cohort import Cohort, IntervalEstimate
from fair_ssl_pipeline.report.section import Section, SectionInputs


def figures(inputs: SectionInputs) -> dict[str, Any]:
    """What a model's decisions come to in people."""
    if not (model := inputs.model):
        return {}
    if inputs.is_binary:
        outcomes = _binary_outcomes(inputs.total, model.unconstrained, model.goal.cost_ratio)
    else:
        labels = model.rows.description.labels
        outcomes = _multiclass_outcomes(inputs.total, model.unconstrained, labels)
    return {"outcomes": outcomes}


def _line(
    name: str, cohort: Cohort, values: list[np.ndarray], step: float = 1.0, **more: Any
) -> dict[str, Any]:
    """A mean under our decisions and, if there are two, under the others and their difference."""

    def level(each: np.ndarray) -> IntervalEstimate | None:
        if each.dtype == bool:
            return cohort.share(each)
        if figure := cohort.mean(each, step):
            figure["interval"][0] = max(figure["interval"][0], 0.0)
        return figure

    line = {"name": name, **more, "model": level(values[0])}
    if len(values) > 1:
        change = cohort.mean(values[0].astype(float) - values[1], step)
        line |= {"unconstrained": level(values[1]), "change": change}
    return line


def _binary_outcomes(
    everyone: Cohort, unconstrained: np.ndarray | None, cost_ratio: float | None
) -> dict[str, Any]:
    """For two classes, as shares of all people. `unconstrained` holds codes, like the decisions."""
    y, labeled = everyone.decisions.y, everyone.labeled
    both = [each == 1 for each in (everyone.decisions.decided, unconstrained) if each is not None]
    wrong, missed = [each & (y == 0) for each in both], [~each & (y == 1) for each in both]
    lines = [_line("selected", everyone, both)]
    if labeled.is_shown:
        lines += [_line("wrongly_selected", labeled, wrong), _line("missed", labeled, missed)]
        if cost_ratio is not None:
            costs = [float(cost_ratio) * a + b for a, b in zip(wrong, missed, strict=True)]
            lines.append(_line("cost", labeled, costs, max(cost_ratio, 1.0)))
    return {"labeled_rows": labeled.rows, "cost_ratio": cost_ratio, "lines": lines}


def _multiclass_outcomes(
    everyone: Cohort, unconstrained: np.ndarray | None, labels: list[str]
) -> dict[str, Any]:
    """For three or more classes: each label's share, and the errors."""
    y, labeled = everyone.decisions.y, everyone.labeled
    both = [each for each in (everyone.decisions.decided, unconstrained) if each is not None]
    lines = [
        _line("decided", everyone, [each == code for each in both], label=label)
        for code, label in enumerate(labels)
    ]
    if labeled.is_shown:
        lines.append(_line("wrong", labeled, [each != y for each in both]))
    return {"labeled_rows": labeled.rows, "cost_ratio": None, "lines": lines}


def in_people(audit: AuditRecord) -> str:
    """How the decisions differ from the same model's with no constraint; empty with none."""
    good, bad = terms.outcome_phrases(audit)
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
        known = terms.plural(section["labeled_rows"], "known outcome")
        text += f" On {known}, that change in errors may be chance."
    return text


def in_scores(section: dict[str, Any]) -> str:
    """How the model differs from the unconstrained one; empty when nothing is comparable."""
    fair, plain = section["model"], section["unconstrained"]
    changes = []
    for key, name, scale, pattern in (
        ("gap", "the gap", 100, "{:.1f} points"),
        ("accuracy", "accuracy", 100, "{:.1f} points"),
        ("mcc", "MCC", 1, "{:.3f}"),
    ):
        if fair[key] is not None and plain[key] is not None:
            size = pattern.format(scale * abs(fair[key] - plain[key]))
            way = "lower" if fair[key] < plain[key] else "higher"
            changes.append(
                f"{name} is " + ("the same" if size == pattern.format(0) else f"{size} {way}")
            )
    if not changes:
        return ""
    return f"Against a model with no fairness constraint, {terms.joined(changes)}."


SECTION = Section(
    "cost",
    {
        "outcomes": {"labeled_rows", "cost_ratio", "lines"},
        # "model" and "unconstrained" each map mcc, accuracy and gap to a figure.
        "cost": {"baseline", "labeled_rows", "model", "unconstrained"},
        "gini": {"model", "unconstrained"},
    },
    figures,
    view=lambda audit: {"in_scores": in_scores},
)
