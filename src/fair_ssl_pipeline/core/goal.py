"""What a good decision is. The rule's search, selection and the gate all read one `Goal`."""

from dataclasses import dataclass

import numpy as np

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.errors import InputError, Setting, require_choice, require_number

OBJECTIVES = (*metrics.OBJECTIVES, "cost")
# The fields of a `Goal` that are None unless asked for. Each needs a yes-or-no outcome.
OPERATING_POINT = ("cost_ratio", "selection_rate", "min_recall", "max_gini_loss")
MIN_SELECTION_RATE = 0.0001  # 0 and 1 are constant rules, with no threshold to find
MAX_COST_RATIO = 10_000


@dataclass(frozen=True)
class Goal:
    """The objective and the operating point, under the names of FairClassifier's arguments.

    A `cost_ratio` alone turns the default objective into `cost`. The methods take `metrics.count`
    tables in which the code 1 is the favourable label.
    """

    objective: str = "mcc"
    cost_ratio: float | None = None
    selection_rate: float | None = None
    min_recall: float | None = None
    max_gini_loss: float | None = None

    def __post_init__(self) -> None:
        require_choice("objective", self.objective, OBJECTIVES)
        if self.selection_rate is not None:
            require_number(
                "selection_rate", self.selection_rate, MIN_SELECTION_RATE, 1 - MIN_SELECTION_RATE
            )
        if self.min_recall is not None:
            require_number("min_recall", self.min_recall, 0, 1)
        if self.max_gini_loss is not None:
            require_number("max_gini_loss", self.max_gini_loss, 0, 1)
        if self.cost_ratio is not None:
            require_number("cost_ratio", self.cost_ratio, 1 / MAX_COST_RATIO, MAX_COST_RATIO)
            if self.objective not in ("mcc", "cost"):
                raise InputError(
                    "{setting.name} belongs to the objective 'cost', not {objective!r}. "
                    "Leave out one of the two.",
                    code="cost_ratio_unused",
                    setting=Setting("cost_ratio"),
                    objective=self.objective,
                )
            object.__setattr__(self, "objective", "cost")
        elif self.objective == "cost":
            raise InputError(
                "The objective 'cost' needs {setting.name}: how many wrong unfavourable decisions "
                "cost as much as one wrong favourable decision.",
                code="cost_ratio_needed",
                setting=Setting("cost_ratio"),
            )

    def cost(self, counts: np.ndarray) -> float:
        """The mean cost of a labeled row, where one wrong unfavourable decision costs 1."""
        table = metrics.confusion(counts)
        return float(metrics.ratio((self.cost_ratio or 1) * table[0, 1] + table[1, 0], table.sum()))

    def value(self, counts: np.ndarray) -> float:
        """The objective, signed so that higher is better."""
        if self.objective == "cost":
            return -self.cost(counts)
        return metrics.OBJECTIVES[self.objective](counts)
