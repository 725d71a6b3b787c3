"""The monitor's sufficient statistics: sums[batch, group, outcome, decision, moment].

The group and outcome axes end with a slot for blanks. The moments are the rows, and the sums of
each person's weight, its square and its cube. Nothing else is kept of the rows.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.measure import Measure, cells_of
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.judging.privacy import holders

MOMENTS = ("rows", "weight", "squares", "cubes")
ROWS, WEIGHT = 0, 1
# The weight of the earlier batches' response rates in a batch's own. It must be small: where the
# selected answer sooner, a young batch is nothing like the old ones.
_PRIOR_ROWS = 1
Variants = dict[str, np.ndarray]


def variant(is_new: bool, by_outcome: bool | None = None) -> str:
    """The stored name of sums over new people or all, perhaps weighted to stand for the blanks."""
    weighted = {None: "", False: ", for blank groups", True: ", for blank groups and outcomes"}
    return ("new" if is_new else "all") + weighted[by_outcome]


@dataclass(frozen=True, eq=False)
class Tally:
    """The sums of one sensitive column, or of the intersection of several."""

    groups: list[str]
    sums: np.ndarray
    # For some batches, the same sums with other weights or on fewer rows, by `variant`.
    variants: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"variants": {}} | state)  # A pickle of release 2 has none.

    def with_batch(
        self, at: int, groups: list[str], sums: np.ndarray, variants: Variants | None = None
    ) -> Self:
        """Put a batch's sums at this position, or after the last. `groups` may have grown."""
        before = self.sums
        if new := len(groups) - len(self.groups):
            before = np.insert(before, [len(self.groups)] * new, 0, axis=1)
        kept = {batch: each for batch, each in self.variants.items() if batch != at}
        sums = np.concatenate([before[:at], [sums], before[at + 1 :]])
        return type(self)(groups, sums, kept | ({at: variants} if variants else {}))

    @property
    def pooled(self) -> Self:
        """With every row in one group, those whose group is blank too."""

        def as_one(sums: np.ndarray) -> np.ndarray:
            everyone = sums.sum(axis=-4, keepdims=True)
            return np.concatenate([everyone, 0 * everyone], axis=-4)

        new = variant(is_new=True)
        variants = {at: {new: as_one(own[new])} for at, own in self.variants.items() if new in own}
        return type(self)([""], as_one(self.sums), variants)

    @property
    def has_returning_people(self) -> bool:
        """Whether anyone has been counted in two batches."""
        return any(variant(is_new=True) in each for each in self.variants.values())

    def moments(self, measure: Measure, estimate: str, *, is_new: bool = False) -> np.ndarray:
        """`rate_moments`, perhaps of new people alone, and by features where a batch had any."""
        sums = self._with_variant(self.sums, variant(is_new))[0]
        found = rate_moments(sums, measure, estimate)
        for own in dict.fromkeys([False, is_new]) if estimate == "adjusted" else ():
            weighted, batches = self._with_variant(sums, variant(own, measure.needs_outcome))
            if batches:
                found[batches] = rate_moments(weighted[batches], measure, "observed")
        return found

    def _with_variant(self, sums: np.ndarray, name: str) -> tuple[np.ndarray, list[int]]:
        batches = [at for at, each in self.variants.items() if name in each]
        sums = sums.copy() if batches else sums
        for at in batches:
            own = self.variants[at][name]
            later_groups = [len(own) - 1] * (sums.shape[1] - len(own))
            sums[at] = np.insert(own, later_groups, 0, axis=0)
        return sums, batches

    def rows(self, batches: slice = slice(None)) -> np.ndarray:
        """Each group's rows in these batches, and last the blank ones."""
        return self.sums[batches, ..., ROWS].sum(axis=(0, 2, 3))


def batch_moments(
    codes: tuple[np.ndarray, np.ndarray, np.ndarray],
    n_groups: int,
    n_classes: int,
    weight: np.ndarray,
    people: np.ndarray | None,
) -> np.ndarray:
    """One batch's sums, from each row's group, outcome and decision."""
    shape = (n_groups + 1, n_classes + 1, n_classes)
    cells = np.ravel_multi_index(codes, shape, mode="wrap")
    if (weight != 1).any():
        # The sum over a few people could be one person's exact weight.
        is_few = (holders(cells, int(np.prod(shape)), people) < MIN_HOLDERS)[cells]
        weight = weight.copy()
        weight[is_few] = [float(f"{each:.3g}") for each in weight[is_few]]
    own = weight
    if people is not None:
        # A person's rows with one decision move a rate together, whatever their outcomes.
        together = pd.Series(weight).groupby([people, codes[0], codes[2]])
        own = together.transform("sum").to_numpy()
    powers = None, weight, weight * own, weight * own**2
    moments = [np.bincount(cells, each, np.prod(shape)) for each in powers]
    return np.stack(moments, axis=-1).reshape(*shape, -1)


def has_blanks(sums: np.ndarray, measure: Measure) -> bool:
    """Whether any row lacks something that this rate needs."""
    return bool(complete_cases(sums, measure)[..., ROWS].sum() < sums[..., ROWS].sum())


def rate_moments(sums: np.ndarray, measure: Measure, estimate: str) -> np.ndarray:
    """(batches, groups, 2, 4): the moments of a rate's misses and hits, by one estimate.

    `observed` takes the complete cases as they are. `adjusted` weights each by the inverse of
    its decision's response rate.
    """
    known, cells = complete_cases(sums, measure), cells_of(measure, sums.shape[-2])
    admitted = sums[..., :-1, cells.outcomes, :, :]
    sides = (cells.masked & ~cells.hits, cells.hits)
    by_decision = np.stack([(admitted * side[..., None]).sum(axis=-3) for side in sides], axis=-3)
    if estimate == "adjusted":
        everyone, answered = (each[..., ROWS].sum(axis=(-3, -2)) for each in (sums, known))
        inverse = _inverse_response(everyone, answered)[..., None, None, :, None]
        by_decision = by_decision * (inverse > 0) * inverse ** np.arange(len(MOMENTS))
    return by_decision.sum(axis=-2)


def complete_cases(sums: np.ndarray, measure: Measure) -> np.ndarray:
    """The sums of the rows that have a group, and an outcome if the measure needs one."""
    outcomes = slice(-1) if measure.needs_outcome else slice(None)
    return sums[..., :-1, outcomes, :, :]


def _inverse_response(everyone: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """(batches, decisions): inverse-probability weights, scaled to lie around 1.

    A batch with few answers is shrunk toward the batches before. While some decision has never had
    a known row, there is no overlap, and the weights are 0.
    """

    def expected(shares: np.ndarray) -> np.ndarray:
        """Each batch's answers, divided among the decisions in these proportions."""
        total = answered.sum(axis=-1, keepdims=True)
        return np.nan_to_num(total * ratio(shares, shares.sum(axis=-1, keepdims=True)))

    usual = np.nan_to_num(ratio(answered.cumsum(axis=0), expected(everyone).cumsum(axis=0)))
    response = usual * (answered + _PRIOR_ROWS) / (expected(everyone * usual) + _PRIOR_ROWS)
    has_overlap = ((usual > 0) | (everyone == 0)).all(axis=-1, keepdims=True)
    return np.nan_to_num(ratio(has_overlap, response))
