"""The lowest and the highest rates that any filling of the blanks could give (Manski, 1989).

Each bound is itself a share of some rows, so it has a sampling margin like any other rate. A
verdict on the bounds needs no assumption about why a value is blank.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fair_ssl_pipeline.core.intervals import Rate
from fair_ssl_pipeline.core.measure import Measure, cells_of
from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.judging.estimates import weighted_rate
from fair_ssl_pipeline.sample import UNKNOWN


@dataclass(frozen=True, eq=False)
class BoundedRate(Rate):
    """The known rows' rates, whose differences and ratios allow for every filling of the blanks."""

    ends: Rate = field(kw_only=True)  # every group's lowest rate, and then every group's highest

    @property
    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds. A group with only one kind of decision to draw on has that rate at both."""
        low, high = np.split(self.ends.value, 2)
        return np.where(np.isnan(low), high, low), np.where(np.isnan(high), low, high)

    def take(self, groups: np.ndarray) -> Self:
        """Keep the groups at these positions."""
        ends = self.ends.take(np.append(groups, groups + len(self.rows)))
        return type(self)(self.hits[groups], self.rows[groups], ends=ends)

    def difference_limit(self, tail: float) -> np.ndarray:
        """[i, j]: the upper limit of the highest rate i − the lowest rate j."""
        size = len(self.rows)
        return self.ends.difference_limit(tail)[size:, :size]

    def ratio_floor(self, tail: float) -> np.ndarray:
        """[i, j]: the lower limit of the lowest rate i / the highest rate j."""
        size = len(self.rows)
        return self.ends.ratio_floor(tail)[:size, size:]


def bounded_rate(
    grouping: GroupedDecisions,
    groups: np.ndarray,
    measure: Measure,
    known: Rate,
    min_group_size: int,
) -> BoundedRate:
    """One rate in these groups, given its value on their `known` rows."""
    rows = grouping.with_undecided or grouping
    could_hit, could_miss, could_stay_out = _possibilities(measure, rows.decisions.size)
    cell = rows.decisions.y, rows.decisions.decided
    # A row takes the side that moves the bound, or else stays out of the rate if it can.
    sides = [(could_miss[cell], ~could_miss[cell]), (could_hit[cell], could_hit[cell])]
    is_forced = ~could_stay_out[cell]
    low, high = (_end(rows, groups, moves, is_forced, values) for moves, values in sides)
    # Where people have rows in several groups, the bounds share them as the known rates do.
    shared = None if known.correlation is None else np.tile(known.correlation, (2, 2))
    ends = Rate(np.append(low.hits, high.hits), np.append(low.rows, high.rows), shared)
    # A bound on a handful of rows would disclose them, as a rate would.
    fewest = np.where(ends.rows > 0, ends.rows, np.inf).reshape(2, -1).min(axis=0)
    ends = ends.withheld(min_group_size, np.tile(fewest, 2))
    return BoundedRate(known.hits, known.rows, ends=ends)


def _possibilities(measure: Measure, n_classes: int) -> np.ndarray:
    """(3, outcomes, decisions): whether a row could be a hit, a miss, or outside the mask.

    Both axes end with the blank, which could be any class.
    """
    outcomes, hits, masked = cells_of(measure, n_classes)
    states = np.zeros((3, n_classes + 1, n_classes + 1), dtype=bool)
    states[0, outcomes, :-1], states[1, outcomes, :-1] = hits, masked & ~hits
    states[2] = ~states[0] & ~states[1]
    states[:, UNKNOWN] = states[:, :-1].any(axis=1)
    states[:, :, UNKNOWN] = states[:, :, :-1].any(axis=2)
    return states


def _end(
    rows: GroupedDecisions,
    groups: np.ndarray,
    moves: np.ndarray,
    is_forced: np.ndarray,
    values: np.ndarray,
) -> Rate:
    """One bound of each group: its own rows that count, and every groupless row that moves it."""
    decisions, is_counted = rows.decisions, moves | (is_forced & ~rows.blank)
    if decisions.weight is not None or decisions.clusters is not None:
        member = ((rows.s == groups[:, None]) | rows.blank) & is_counted
        return weighted_rate(member, replace(decisions, decided=values.astype(np.int8)))
    hits, total = (
        np.bincount(rows.s + 1, decisions.weights * mask, len(rows.groups) + 1)
        for mask in (is_counted & values, is_counted)
    )
    return Rate(hits[groups + 1] + hits[0], total[groups + 1] + total[0])
