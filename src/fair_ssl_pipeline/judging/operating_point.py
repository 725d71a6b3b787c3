"""Whether a model does what was asked of it: its operating point, and giving reasons."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.intervals import Rate

if TYPE_CHECKING:  # At run time the audit does without pydantic.
    from fair_ssl_pipeline.data.dataset import Dataset

SETTINGS = ("selection_rate", "min_recall")
# A rate is set on other rows, and whole points move it in steps. So it may be off by this share
# of the smaller side, the selected or the rest.
RATE_SLACK = 0.1


class OperatingPoint(NamedTuple):
    """One of `SETTINGS`, and the share that some decisions show, with its interval."""

    name: str
    asked: float
    value: float
    lower: float
    upper: float

    @property
    def is_missed(self) -> bool:
        """Whether the rows show that the goal is not met."""
        if self.name == "min_recall":
            return self.upper < self.asked
        slack = RATE_SLACK * min(self.asked, 1 - self.asked)
        return not self.lower - slack <= self.asked <= self.upper + slack

    def __str__(self) -> str:
        what = "recall" if self.name == "min_recall" else "selection rate"
        return (
            f"its {what} is {self.value:.1%} ({self.lower:.1%} to {self.upper:.1%}), and "
            f"selection.{self.name} is {self.asked:g}"
        )


def reached(
    rows: Dataset, decisions: np.ndarray, goal: Goal, confidence: float
) -> list[OperatingPoint]:
    """Measure each setting that the goal has, on decisions in the table's own labels."""
    found = []
    for name, asked in _asked(goal).items():
        favourable = rows.description.favourable
        counted = (rows.y == favourable).to_numpy() | (name == "selection_rate")
        among, is_selected = rows.take(counted), np.asarray(decisions)[counted] == favourable
        size = among.effective_rows() if len(among) else 0
        share = np.average(is_selected, weights=among.weight) if size else 0.0
        rate = Rate(np.array([share * size]), np.array([size]))
        figures = (rate.value, *rate.limits((1 - confidence) / 2))
        found.append(OperatingPoint(name, asked, *(float(each[0]) for each in figures)))
    return found


def not_aimed_at(estimator: Any, goal: Goal) -> list[str]:
    """The settings of the operating point that this estimator was not trained for."""
    return [name for name, asked in _asked(goal).items() if getattr(estimator, name, None) != asked]


def gives_reasons(estimator: Any) -> bool:
    """Whether the estimator can say why it decided against a row."""
    return hasattr(estimator, "reasons")


def _asked(goal: Goal) -> dict[str, float]:
    return {name: getattr(goal, name) for name in SETTINGS if getattr(goal, name) is not None}
