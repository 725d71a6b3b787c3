"""What the decisions come to in people, beside those of a model with no fairness constraint."""

from typing import Any

import numpy as np

from fair_ssl_pipeline.report.cohort import Cohort, IntervalEstimate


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


def outcomes_section(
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


def labels_section(
    everyone: Cohort, unconstrained: np.ndarray | None, labels: list[str]
) -> dict[str, Any]:
    """The same section for three or more classes: each label's share, and the errors."""
    y, labeled = everyone.decisions.y, everyone.labeled
    both = [each for each in (everyone.decisions.decided, unconstrained) if each is not None]
    lines = [
        _line("decided", everyone, [each == code for each in both], label=label)
        for code, label in enumerate(labels)
    ]
    if labeled.is_shown:
        lines.append(_line("wrong", labeled, [each != y for each in both]))
    return {"labeled_rows": labeled.rows, "cost_ratio": None, "lines": lines}
