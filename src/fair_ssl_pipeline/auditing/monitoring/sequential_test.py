"""Bets against a claim about two groups' rates, and the detector and the limits made of them.

A row with the decision d multiplies a stake by 1 + κ (d − c) in the higher group, and by
1 − κ (d − c) in the lower. The two centres c meet the claim exactly, and the two κ are sized so
that a batch's base rate cancels. As 1 + x ≤ exp(x), the batch's product then has a mean of at most
1 whenever the claim holds, at any base rate and any size. By Ville's inequality such a stake ever
grows to 1/α with probability at most α, however often one looks.

That is exact for plain counts. With weights it is an approximation: sums cannot give each row's
factor, so the rows enter as some equal heavy rows and many weightless ones that have the same Σw,
Σw² and Σw³. Without the cubes, rare heavy rows would cost a bet too little.

Arrays have the batches first. Any axes between those and the groups, such as simulated years, are
carried along.
"""

from typing import Any, NamedTuple, Self

import numpy as np

# The false alarms that the confidence allows are spread over this many batches.
HORIZON = 365
# Nobody knows how large a breach will be, and each size has its best bet. So all are placed.
BET_SIZES = 0.8 / 2 ** np.arange(9)
_RECENT = 10  # batches that place the centres; a poor centre costs speed, never the promise
_RUIN = 1e-9  # what is left of a stake that a very heavy row has wiped out


class NullHypothesis(NamedTuple):
    """`high` × the higher group's rate − `low` × the lower group's ≤ `limit`."""

    high: Any = 1.0
    low: Any = 1.0
    limit: float = 0.0

    @property
    def opposite(self) -> "NullHypothesis":
        """The claim that this one is broken or just met, for the pair the other way round."""
        return NullHypothesis(self.low, self.high, -self.limit)


class RateStream(NamedTuple):
    """One rate's evidence in each batch and group. The last three are by decision: miss, hit."""

    rows: np.ndarray
    weight: np.ndarray  # in a unit in which a heavy row weighs about 1
    recent_hits: np.ndarray  # in the batches before this one
    recent_weight: np.ndarray
    heavy_rows: np.ndarray
    heavy_weight: np.ndarray  # of each
    light_weight: np.ndarray  # of all the others

    @classmethod
    def of(cls, cells: np.ndarray) -> Self:
        """From (batches, groups, 2, 4): the moments of each group's misses and hits."""
        rows, weight, squares, cubes = np.moveaxis(cells, -1, 0)
        unit = _over(cubes.cumsum(axis=0), squares.cumsum(axis=0)).max(axis=-1, keepdims=True)
        heavy = _over(cubes, squares)
        recent = weight.cumsum(axis=0) - weight
        recent[_RECENT:] -= recent[:-_RECENT].copy()
        recent = _over(recent, unit)
        return cls(
            rows.sum(axis=-1),
            _over(weight, unit).sum(axis=-1),
            recent[..., 1],
            recent.sum(axis=-1),
            _over(squares, heavy**2),
            _over(heavy, unit),
            _over(weight - _over(squares, heavy), unit),
        )

    def during(self, batches: slice) -> Self:
        """Keep these batches."""
        return type(self)(*(each[batches] for each in self))


class EValues(NamedTuple):
    """What each batch did to the bets against a claim, for each pair of groups."""

    log: np.ndarray  # (batches, pairs, bets): the logarithm of the factor
    stake: np.ndarray  # (batches, pairs): how much the batch counts; the smaller group's rows


def e_values(
    stream: RateStream, higher: np.ndarray, lower: np.ndarray, claim: NullHypothesis
) -> EValues:
    """Bet that the rates of the groups at `higher` exceed those at `lower` by more than claimed."""
    a, b, limit = claim
    hits, weight = stream.recent_hits, stream.recent_weight
    base = (hits[..., higher] + hits[..., lower] + 0.5) / (
        weight[..., higher] + weight[..., lower] + 1
    )
    centre = np.clip(
        (2 * base * b + limit) / (a + b), np.maximum(limit / a, 0), np.minimum((b + limit) / a, 1)
    )
    # Dividing by rows, not by weight, keeps a small batch unbiased when weights follow decisions.
    size = np.maximum(np.maximum(stream.rows, stream.weight), 1)
    size = np.maximum(size[..., higher], size[..., lower])
    above, below = stream.weight[..., higher], stream.weight[..., lower]
    log = _log_factor(stream, higher, a * below / size, centre)
    log += _log_factor(stream, lower, -b * above / size, (a * centre - limit) / b)
    return EValues(log, above * below / size)


def _log_factor(stream: RateStream, groups: np.ndarray, kappa: Any, centre: Any) -> np.ndarray:
    rows, heavy, light = (each[..., groups, :] for each in stream[-3:])
    move = kappa[..., None] * ([0, 1] - centre[..., None])
    each = np.log1p(np.maximum((move * heavy)[..., None] * BET_SIZES, _RUIN - 1))
    return (
        np.einsum("...d,...db->...b", rows, each)
        + (move * light).sum(-1, keepdims=True) * BET_SIZES
    )


def shiryaev_roberts(won: EValues) -> np.ndarray:
    """(batches, pairs): the logarithm of Shiryaev and Roberts's statistic.

    Every batch with evidence opens a fresh stake, and the statistic is the sum of all stakes. So
    a good past is never held against the news. Under the claim it reaches A within n batches
    with probability at most n / A.
    """
    total = won.log.cumsum(axis=0)
    opened = np.where(won.stake[..., None] > 0, won.log - total, -np.inf)
    stakes = total + np.logaddexp.accumulate(opened, axis=0)
    return np.logaddexp.reduce(stakes, axis=-1) - np.log(len(BET_SIZES))


def threshold(confidence: float, comparisons: int, batches: int = HORIZON) -> float:
    """The level that any of so many detectors reaches by chance as rarely as allowed."""
    return float(np.log(max(comparisons, 1) * batches / (1 - confidence)))


def change_point(won: EValues) -> int:
    """The batch whose stake has grown most by the end, for a single pair."""
    since = np.logaddexp.reduce(won.log[::-1].cumsum(axis=0)[::-1], axis=-1)
    return int(np.argmax(np.where(won.stake > 0, since, -np.inf)))


def excess_lower_bound(won: EValues, level: float) -> np.ndarray:
    """(pairs,): a lower limit on how far these batches broke the claim, on average by stake.

    At a detector's `threshold`, it holds for every run of batches at once.
    """
    spare, staked = won.log.sum(axis=0) - level - np.log(len(BET_SIZES)), won.stake.sum(axis=0)
    return np.where(staked > 0, _over((spare / BET_SIZES).max(axis=-1), staked), -np.inf)


def _over(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """part / whole, where the part of no whole is nothing."""
    return part / np.where(whole > 0, whole, np.inf)
