"""A random follow-up of the blank rows, which needs no assumption about why they are blank.

A row that was known stands for itself, and one that was drawn for 1 / its chance. The other blank
rows drop out. Whoever was drawn and gave no answer is a blank as before, at that weight.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from fair_ssl_pipeline.core.frequency import total
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.errors import InputError, Setting
from fair_ssl_pipeline.sample import UNKNOWN, Sample, as_column

KNOWN, NOT_DRAWN = -1.0, 0.0  # in `Sample.chance`, beside the chances of the rows that were drawn


def incomplete(sample: Sample, requirement: Requirement) -> np.ndarray:
    """A mask of the rows that lack a group, or an outcome that the limits need."""
    blank = np.any([column.s == UNKNOWN for column in sample.columns], axis=0)
    needs_outcome = any(each.needs_outcome for each in requirement.limited_measures)
    return blank | ((sample.y == UNKNOWN) & needs_outcome)


def equal_chances(followed_up: Any, sample: Sample, requirement: Requirement) -> np.ndarray | None:
    """`Sample.chance` for a simple random draw from the incomplete rows."""
    drawn = as_column(followed_up, "followed_up")
    if len(drawn) != len(sample) or not drawn.isin([0, 1]).all():
        raise InputError(
            "{setting.name} must be a mask, with True or False for each of the {rows:,} rows.",
            code="not_a_mask",
            setting=Setting("followed_up"),
            rows=len(sample),
        )
    if not (is_drawn := drawn.to_numpy(bool)).any():
        return None
    pool = is_drawn | incomplete(sample, requirement)
    chance = total(is_drawn, sample.counts) / total(pool, sample.counts)
    return np.select([is_drawn, pool], [chance, NOT_DRAWN], KNOWN)


def stands_for(chance: np.ndarray) -> np.ndarray:
    """How many rows each one stands for."""
    return np.where(chance > 0, 1 / np.where(chance > 0, chance, 1), chance == KNOWN)


class FollowUp(NamedTuple):
    """How many rows were known, blank, drawn, and drawn in vain."""

    known: int
    blank: int
    drawn: int
    unanswered: int

    @classmethod
    def of(cls, sample: Sample, requirement: Requirement) -> Self:
        """With no follow-up, none is drawn."""
        lacking, chance = incomplete(sample, requirement), sample.chance
        drawn = np.zeros(len(sample), bool) if chance is None else chance > 0
        pool = lacking if chance is None else lacking | (chance != KNOWN)
        return cls(*(total(each, sample.counts) for each in (~pool, pool, drawn, drawn & lacking)))

    def effective_rows(self, drawn: float) -> float:
        """Kish's effective sample size, with so many of the blank rows drawn."""
        if not drawn:
            return self.known
        return (self.known + self.blank) ** 2 / (self.known + self.blank**2 / drawn)
