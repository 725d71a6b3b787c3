"""`min_recall`: estimate the share of the favourable outcomes that a rule selects, with a margin.

The probabilities give a recall for any decisions, and the labeled rows correct it as far as their
number supports. The rule then aims above the limit by what that estimate may be out.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fair_ssl_pipeline.sample import UNKNOWN

MODEL_LABELS = 100  # favourable labels that estimate the recall as well as the probabilities do
EXTRAPOLATED_LABELS = 20  # the same, for rows of a kind that never has a label
MARGIN_Z = 1.28  # standard errors: the true recall then reaches the limit 9 times in 10
MIN_PROBABILITY = 1e-9  # of a probability, so that every row has some part in the recall
MAX_MARGIN = 0.9  # of the way from the limit to 1, at which every row would have to be selected


@dataclass(frozen=True, eq=False)
class Recall:
    """The recall of some decisions is `decisions @ weights`."""

    modelled: np.ndarray  # (rows,) by the probabilities alone
    measured: np.ndarray  # (rows,) corrected by the labels
    evidence: float  # effective number of favourable labels behind the estimate

    @classmethod
    def of(
        cls, outcome: np.ndarray, weight: np.ndarray, y: Any = UNKNOWN, covered: Any = True
    ) -> Self:
        """`y` holds the labels that are a random sample of the `covered` rows."""
        expected = weight * outcome.clip(min=MIN_PROBABILITY)
        labeled = weight * (covered & (y != UNKNOWN))
        found = labeled * (y == 1)
        if not found.any():
            return cls(expected / expected.sum(), expected / expected.sum(), EXTRAPOLATED_LABELS)
        labels = found.sum() ** 2 / (found @ found)
        trust = labels / (labels + MODEL_LABELS)
        expansion = np.sum(weight * covered) / labeled.sum()
        measured = expected + trust * labeled * (y - outcome) * expansion
        # No number of labels says anything of the favourable outcomes among the other rows.
        seen = np.sum(expected * covered) / expected.sum()
        variance = seen / (labels + MODEL_LABELS) + (1 - seen) / EXTRAPOLATED_LABELS
        return cls(expected / expected.sum(), measured / measured.sum(), float(1 / variance))

    def estimate(self, decisions: np.ndarray) -> float:
        """The recall of these decisions."""
        return float(np.clip(decisions @ self.measured, 0, 1))

    def needed(self, limit: float) -> float:
        """The estimate at which the true recall is likely to be `limit` or more."""
        margin = MARGIN_Z * (limit * (1 - limit) / self.evidence) ** 0.5
        return limit + min(margin, MAX_MARGIN * (1 - limit))

    def assured(self, estimate: float) -> float:
        """The highest limit, in hundredths, that this estimate is likely to meet."""
        return max((at / 100 for at in range(101) if self.needed(at / 100) <= estimate), default=0)

    def floor(self, margin: np.ndarray, limit: float) -> float:
        """The modelled recall that meets the limit, when rows are selected by falling margin."""
        order = np.argsort(-margin, kind="stable")
        # The estimate wavers from label to label. Counting the rows at which it is short takes
        # the middle of its crossings, where the first would be a lucky one.
        short = np.count_nonzero(self.measured[order].cumsum() < self.needed(limit))
        return float(self.modelled[order[: short + 1]].sum()) if limit < 1 else 1.0

    def cut(self, margin: np.ndarray, floor: float) -> float:
        """The highest margin above which the modelled recall reaches the floor."""
        last = np.quantile(margin, max(1 - floor, 0), weights=self.modelled, method="inverted_cdf")
        below = margin[margin < last]
        return float(last + below.max()) / 2 if len(below) else float(last) - 1
