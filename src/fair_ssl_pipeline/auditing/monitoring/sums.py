"""All that the monitor keeps of the rows: sums[batch, group, outcome, decision, moment].

As in `metrics.count`, the group and outcome axes end with a slot for blanks. The moments are the
rows, and the sums of each person's weight, its square and its cube.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.privacy import holders
from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.intervals import Share
from fair_ssl_pipeline.metrics import ratio

MOMENTS = ("rows", "weight", "squares", "cubes")
ROWS, WEIGHT = 0, 1
# What the earlier batches' answer rates count for in a batch. It must be little: where the selected
# answer sooner, a young batch is nothing like the old ones.
_PRIOR_ROWS = 1


@dataclass(frozen=True, eq=False)
class Tally:
    """The sums of one sensitive column, or of the intersection of several."""

    groups: list[str]
    sums: np.ndarray

    def with_batch(self, at: int, groups: list[str], sums: np.ndarray) -> Self:
        """Put a batch's sums at this position, or after the last. `groups` may have grown."""
        before = self.sums
        if new := len(groups) - len(self.groups):
            before = np.insert(before, [len(self.groups)] * new, 0, axis=1)
        return type(self)(groups, np.concatenate([before[:at], [sums], before[at + 1 :]]))

    def rows(self, batches: slice = slice(None)) -> np.ndarray:
        """Each group's rows in these batches, and last the blank ones."""
        return self.sums[batches, ..., ROWS].sum(axis=(0, 2, 3))


def add_up(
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


def has_blanks(sums: np.ndarray, rate: str) -> bool:
    """Whether any row lacks something that this rate needs."""
    return bool(_known(sums, rate)[..., ROWS].sum() < sums[..., ROWS].sum())


def cells(sums: np.ndarray, rate: str, estimate: str) -> np.ndarray:
    """(batches, groups, 2, 4): the moments of a rate's misses and hits, by one estimate.

    `observed` takes the known rows as they are. `adjusted` lets each stand for the blank rows
    that got the same decision.
    """
    share, known = Share.of(rate), _known(sums, rate)
    among = known.sum(axis=-3) if share.outcome is None else known[..., share.outcome, :, :]
    if estimate == "adjusted":
        everyone, answered = (each[..., ROWS].sum(axis=(-3, -2)) for each in (sums, known))
        stands_for = _stands_for(everyone, answered)[..., None, :, None]
        among = among * (stands_for > 0) * stands_for ** np.arange(len(MOMENTS))
    hit = share.counts(np.arange(sums.shape[-2]))
    return np.stack([among[..., side, :].sum(axis=-2) for side in (~hit, hit)], axis=-2)


def _known(sums: np.ndarray, rate: str) -> np.ndarray:
    outcomes = slice(None) if Share.of(rate).outcome is None else slice(-1)
    return sums[..., :-1, outcomes, :, :]


def _stands_for(everyone: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """(batches, decisions): the inverse of how often a decision's rows are known, around 1.

    A batch with next to no answers leans on the batches before. While some decision's rows have
    never been known, nothing can stand for them, and the result is 0.
    """

    def spread(shares: np.ndarray) -> np.ndarray:
        total = answered.sum(axis=-1, keepdims=True)
        return np.nan_to_num(total * ratio(shares, shares.sum(axis=-1, keepdims=True)))

    usual = np.nan_to_num(ratio(answered.cumsum(axis=0), spread(everyone).cumsum(axis=0)))
    response = usual * (answered + _PRIOR_ROWS) / (spread(everyone * usual) + _PRIOR_ROWS)
    is_whole = ((usual > 0) | (everyone == 0)).all(axis=-1, keepdims=True)
    return np.nan_to_num(ratio(is_whole, response))
